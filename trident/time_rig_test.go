package trident_test

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// hit is a record of a key at a time, in Unix seconds.
type hit struct {
	Key string
	At  int64
	N   int
}

func at(key string, seconds int64) hit { return hit{Key: key, At: seconds} }

func second(n int64) time.Time { return time.Unix(n, 0).UTC() }

func span(start, end int64) ops.Window { return ops.Window{Start: second(start), End: second(end)} }

var hitTime = trident.EventTime(func(h hit) time.Time { return second(h.At) })

func byKey(s trident.Stream[hit]) trident.Grouped[string, hit] {
	return trident.GroupBy(s, func(h hit) string { return h.Key })
}

// tens counts in tumbling windows of 10 s, and collects their results and the late records.
type tens struct {
	trident.Windowed[string, hit, int64]
	results *tridenttest.Sink[string]
	late    *tridenttest.Sink[hit]
}

func countTens(s trident.Stream[hit], clock trident.Clock[hit], keep trident.Keep) tens {
	w := trident.Window(byKey(s), "tens", clock, ops.Tumbling(10*time.Second), keep, ops.Count[hit]())
	return tens{w, described(w.Results), collect(trident.Values(w.Late), "late")}
}

// described collects results as "a [0,10)=2", followed by " for [0,10)=1" for each that they replace.
func described[A any](s trident.Grouped[string, ops.Result[A]]) *tridenttest.Sink[string] {
	return collect(trident.Map(s, func(p trident.Pair[string, ops.Result[A]]) string {
		text := fmt.Sprintf("%s [%d,%d)=%v", p.Key, p.Value.Window.Start.Unix(), p.Value.Window.End.Unix(), p.Value.Value)
		for _, old := range p.Value.Replaces {
			text += fmt.Sprintf(" for [%d,%d)=%v", old.Window.Start.Unix(), old.Window.End.Unix(), old.Value)
		}
		return text
	}), "results")
}

func has[T any](t *testing.T, sink *tridenttest.Sink[T], want ...T) {
	t.Helper()
	equal(t, sink.Records(), want)
}

// twoPartitions is a source whose second partition can be stuck with records unread.
type twoPartitions struct {
	mu      sync.Mutex
	records [2][]hit
	stuck   bool
	next    [2]int
}

func (s *twoPartitions) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *twoPartitions) Open(_ context.Context, from batch.Resume) (batch.Reader[hit], error) {
	s.change(func() {
		for p := range s.next {
			s.next[p], _ = strconv.Atoi(string(from.Positions[fmt.Sprint(p)]))
		}
	})
	return s, nil
}

func (s *twoPartitions) Read(_ context.Context, _ batch.Limit, emit func(batch.Block[hit]) error) (cut batch.Cut, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cut = batch.Cut{Positions: map[string][]byte{}, Unread: map[string]bool{}}
	for p, all := range s.records {
		name, rest := fmt.Sprint(p), all[s.next[p]:]
		if cut.Unread[name] = len(rest) > 0 && p == 1 && s.stuck; len(rest) > 0 && !cut.Unread[name] && err == nil {
			err = emit(batch.Block[hit]{Partition: name, First: int64(s.next[p]) + 1, Len: len(rest), Decode: func(into []hit) ([]hit, error) { return append(into, rest...), nil }})
			s.next[p], cut.Positions[name] = len(all), []byte(fmt.Sprint(len(all)))
		}
	}
	return cut, err
}

func (*twoPartitions) Close() error { return nil }

// stored counts the rows that a store has of a step's table and its timers.
func stored(t *testing.T, store state.Store, table string) int {
	t.Helper()
	return len(storedRows(t, store, state.Values, table)) + len(storedRows(t, store, state.Timers, table))
}

func storedRows(t *testing.T, store state.Store, kind state.Kind, table string) map[string][]byte {
	t.Helper()
	ledger, all := store.Ledger("test"), map[string][]byte{}
	head := succeeds[state.Head](t)(ledger.Head(t.Context()))
	must(t, state.Scan(t.Context(), ledger, head, state.TableID{Kind: kind, Name: table}, func(key, value []byte) error {
		all[string(key)] = bytes.Clone(value)
		return nil
	}))
	return all
}
