package delivery

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Refused is the source through which a record that a sink has refused becomes a
// dead letter, exactly once. Each output with refusals is a partition, whose position
// lists the records set aside from it. So one commit both adds the letters and takes
// the records out of that output. A buffer may get it again until its mark has passed.
type Refused struct {
	journal Journal
	wake    atomic.Pointer[func()]

	mu        sync.Mutex
	committed map[string]setAside
	waiting   []*refusal
}

// NewRefused returns the source, starting from its committed positions.
func NewRefused(j Journal, positions map[string][]byte) (*Refused, error) {
	r := &Refused{journal: j, committed: map[string]setAside{}}
	return r, r.note(positions)
}

type setAside struct {
	Commit  batch.Commit `json:"commit"`
	Numbers []int        `json:"numbers"`
}

type refusal struct {
	sink    string
	letters map[int]batch.KeptLetter
	read    setAside
	unread  []int
}

func partitionOf(sink string, commit batch.Commit) string {
	return fmt.Sprintf("%s/%d", sink, commit.TxID)
}

// note records committed positions.
func (r *Refused) note(positions map[string][]byte) error {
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

// Committed records the positions that a commit has changed.
func (r *Refused) Committed(moved []state.Change) error {
	positions := map[string][]byte{}
	for _, c := range moved {
		if c.Table.Name == state.RefusedSource {
			for partition, position := range c.Rows.All() {
				positions[string(partition)] = position
			}
		}
	}
	return r.note(positions)
}

// numbers returns, in order, the records that are set aside from a commit's output.
func (r *Refused) numbers(sink string, commit batch.Commit) []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if aside := r.committed[partitionOf(sink, commit)]; aside.Commit == commit {
		return slices.Sorted(slices.Values(aside.Numbers))
	}
	return nil
}

// add queues letters to be read, and returns the number of the last. The sink
// must add no more until that is committed.
func (r *Refused) add(sink string, commit batch.Commit, letters map[int]batch.KeptLetter) (last int) {
	numbers := slices.Sorted(maps.Keys(letters))
	before := r.numbers(sink, commit)
	r.mu.Lock()
	r.waiting = append(r.waiting, &refusal{sink: sink, letters: letters, read: setAside{commit, before}, unread: numbers})
	r.mu.Unlock()
	if wake := r.wake.Load(); wake != nil { // Else its first read is yet to come.
		(*wake)()
	}
	return numbers[len(numbers)-1]
}

// Open implements [batch.Source].
func (r *Refused) Open(_ context.Context, from batch.Resume) (batch.Reader[batch.KeptLetter], error) {
	r.wake.Store(&from.Wake)
	return r, nil
}

// Read implements [batch.Reader]. It emits the waiting letters of one output.
func (r *Refused) Read(_ context.Context, limit batch.Limit, emit func(batch.Block[batch.KeptLetter]) error) (batch.Cut, error) {
	letters, cut := r.take(limit.Records)
	decode := func(into []batch.KeptLetter) ([]batch.KeptLetter, error) { return append(into, letters...), nil }
	return cut, emit(batch.Block[batch.KeptLetter]{Partition: "refused records", First: 1, Len: len(letters), Decode: decode})
}

func (r *Refused) take(most int) (letters []batch.KeptLetter, cut batch.Cut) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) == 0 {
		return nil, cut
	}
	next := r.waiting[0]
	for len(next.unread) > 0 && len(letters) < most {
		number := next.unread[0]
		next.unread = next.unread[1:]
		letters = append(letters, next.letters[number])
		next.read.Numbers = append(next.read.Numbers, number)
	}
	if len(next.unread) == 0 {
		r.waiting = r.waiting[1:]
	}
	position, _ := json.Marshal(next.read) // Numbers always encode.
	positions := map[string][]byte{partitionOf(next.sink, next.read.Commit): position}
	delivered := r.journal.Head().Marks[next.sink]
	for partition, aside := range r.committed {
		if aside.Commit.TxID <= delivered.TxID && strings.HasPrefix(partition, next.sink+"/") {
			positions[partition] = nil
		}
	}
	return letters, batch.Cut{Positions: positions, More: len(r.waiting) > 0}
}

// Close implements [batch.Reader].
func (*Refused) Close() error { return nil }
