package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/state"
)

const refusedName = state.RefusedSource

// Refused stands in a program for the source of the records that sinks refuse.
// Each epoch supplies the real one.
func Refused() operator.Source { return operator.NewSource[batch.DeadLetter](refusedName, nil) }

// refused is the source through which a record that a sink has refused becomes a
// dead letter, exactly once. Each output with refusals is a partition, whose position
// lists the records set aside from it. So one commit both adds the letters and takes
// the records out of that output. A buffer may get it again until its mark has passed.
type refused struct {
	epoch  *epoch
	reader int

	mu        sync.Mutex
	committed map[string]setAside
	waiting   []*refusal
}

type setAside struct {
	Commit  batch.Commit `json:"commit"`
	Numbers []int        `json:"numbers"`
}

type refusal struct {
	sink    string
	letters map[int]batch.DeadLetter
	read    setAside
	unread  []int
}

func partitionOf(sink string, commit batch.Commit) string {
	return fmt.Sprintf("%s/%d", sink, commit.TxID)
}

// note takes in committed positions.
func (r *refused) note(positions map[string][]byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for partition, position := range positions {
		if position == nil {
			delete(r.committed, partition)
			continue
		}
		sink, _, _ := strings.Cut(partition, "/")
		var aside setAside
		if err := json.Unmarshal(position, &aside); err != nil {
			return batch.Errorf(batch.ErrCorrupt, "the store is damaged: the list of what sink %s refused does not parse: %w", sink, err)
		}
		r.committed[partition] = aside
	}
	return nil
}

// observe takes in the changes of a commit.
func (r *refused) observe(changes []operator.Change) error {
	positions := map[string][]byte{}
	for _, c := range changes {
		if c.Table == positionsOf(refusedName) {
			for sink, position := range c.Rows.All() {
				positions[string(sink)] = position
			}
		}
	}
	return r.note(positions)
}

// numbers returns, in order, the records that are set aside from a commit's output.
func (r *refused) numbers(sink string, commit batch.Commit) []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if aside := r.committed[partitionOf(sink, commit)]; aside.Commit == commit {
		return slices.Sorted(slices.Values(aside.Numbers))
	}
	return nil
}

// add queues letters to be read, and returns the number of the last. The sink
// must add no more until that is committed.
func (r *refused) add(sink string, commit batch.Commit, letters map[int]batch.DeadLetter) (last int) {
	numbers, before := slices.Sorted(maps.Keys(letters)), r.numbers(sink, commit)
	r.mu.Lock()
	r.waiting = append(r.waiting, &refusal{sink: sink, letters: letters, read: setAside{commit, before}, unread: numbers})
	r.mu.Unlock()
	r.epoch.tell(func(l *leader) { l.machine.Woke(r.reader) })
	return numbers[len(numbers)-1]
}

func (r *refused) Open(context.Context, batch.Resume) (batch.Reader[batch.DeadLetter], error) {
	return r, nil
}

func (r *refused) Read(_ context.Context, limit batch.Limit, emit func(batch.Block[batch.DeadLetter]) error) (batch.Cut, error) {
	letters, cut := r.take(limit.Records)
	decode := func(into []batch.DeadLetter) ([]batch.DeadLetter, error) { return append(into, letters...), nil }
	return cut, emit(batch.Block[batch.DeadLetter]{Partition: "refused records", First: 1, Len: len(letters), Decode: decode})
}

func (r *refused) take(most int) (letters []batch.DeadLetter, cut batch.Cut) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) == 0 {
		return nil, cut
	}
	next := r.waiting[0]
	for ; len(next.unread) > 0 && len(letters) < most; next.unread = next.unread[1:] {
		letters, next.read.Numbers = append(letters, next.letters[next.unread[0]]), append(next.read.Numbers, next.unread[0])
	}
	if len(next.unread) == 0 {
		r.waiting = r.waiting[1:]
	}
	position, _ := json.Marshal(next.read) // Numbers always encode.
	positions, delivered := map[string][]byte{partitionOf(next.sink, next.read.Commit): position}, r.epoch.journal.Head().Marks[next.sink]
	for partition, aside := range r.committed {
		if aside.Commit.TxID <= delivered.TxID && strings.HasPrefix(partition, next.sink+"/") {
			positions[partition] = nil
		}
	}
	return letters, batch.Cut{Positions: positions, More: len(r.waiting) > 0}
}

func (*refused) Close() error { return nil }
