package worker

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/programtest"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/state"
)

var (
	must   = programtest.Must
	counts = state.TableID{Kind: state.Values, Name: "counts"}
	key    = []byte("k")
)

// newWorker returns a worker of a program that also has a table.
func newWorker(t *testing.T, c *programtest.Copy) *Worker {
	p := c.Program(t)
	p.Catalog.Tables = map[string]state.TableSchema{counts.Name: {}}
	settings := programtest.Settings(1)
	self := cluster.Member{ID: "w", Tasks: 2}
	w := New(Config{
		Settings: settings, Program: p, Self: self, Ledger: programtest.Ledger(t),
		Monitor: monitor.New(p.Topology, settings, self), LastCommit: reads.NewLastCommit(nil),
		Life: t.Context(), Leaving: t.Context(), Following: func() {},
	})
	t.Cleanup(func() {
		if s := w.Session(); s != nil {
			s.Wait()
		}
	})
	return w
}

// newEpoch fences the store as the leader with a token does, and returns the setup of a lone worker.
func newEpoch(t *testing.T, w *Worker, token uint64) Setup {
	head, err := w.cfg.Ledger.(state.Ledger).Fence(t.Context(), token)
	must(t, err)
	none := make([]map[string][]byte, 1)
	layout := cluster.NewLayout([]cluster.Member{w.cfg.Self}, nil, 0)
	return Setup{Head: head, Era: history.Era{First: 1, Seed: token}, Layout: layout, Positions: none, Reached: none}
}

// unfolded gives the key a value, unless that is empty.
func unfolded(value string) iter.Seq2[state.Change, error] {
	return func(yield func(state.Change, error) bool) {
		if value != "" {
			change := state.Change{Table: counts, Shard: batch.ShardOf(key)}
			change.Rows.Put(key, []byte(value))
			yield(change, nil)
		}
	}
}

func valueIn(t *testing.T, s *Session) (string, error) {
	values, err := s.Read(t.Context(), counts, s.Cache.Committed(), [][]byte{key})
	return string(bytes.Join(values, nil)), err
}

func TestOnlyTheStoresEpochIsObeyed(t *testing.T) {
	w := newWorker(t, &programtest.Copy{})
	if err := w.Confirm(t.Context(), batch.Epoch{}); err == nil {
		t.Error("an empty store confirms the zero epoch")
	}
	old := newEpoch(t, w, 1)
	s, err := w.Join(t.Context(), newEpoch(t, w, 2), unfolded(""), &Host{})
	must(t, err)

	if _, err := w.Join(t.Context(), old, unfolded(""), &Host{}); !errors.Is(err, batch.ErrFenced) {
		t.Errorf("a join under a replaced epoch got %v", err)
	}
	if err := w.Dismiss(t.Context(), old.Head.Epoch, Dismissal{}); !errors.Is(err, batch.ErrFenced) || len(w.Dismissed()) > 0 {
		t.Errorf("a dismissal under a replaced epoch got %v", err)
	}
	if _, err := w.In(old.Head.Epoch); !errors.Is(err, state.ErrOvertaken) {
		t.Errorf("a call under a replaced epoch got %v", err)
	}
	if w.Session() != s || wait.Closed(s.Done()) {
		t.Error("the running session has been disturbed")
	}
}

// The store lacks the value, so the second session can have it only from the cache of the first.
func TestASessionInheritsACacheOnlyWhenItMay(t *testing.T) {
	era := history.History{{First: 1, Seed: 1}}
	for name, c := range map[string]struct {
		base              batch.Commit
		epochsBetween     int
		inherits, retires bool
	}{
		"at the last commit":        {base: era.Commit(2), inherits: true},
		"at a commit never shown":   {base: era.Commit(3), inherits: true},
		"after an epoch in between": {base: era.Commit(2), epochsBetween: 1},
		"the store has gone back":   {base: era.Commit(1), retires: true},
		"another history":           {base: batch.Commit{TxID: 2, ID: 99}, retires: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorker(t, &programtest.Copy{})
			first, err := w.Join(t.Context(), newEpoch(t, w, 1), unfolded("v"), &Host{})
			must(t, err)
			first.Apply(Update{Commit: era.Commit(2)})
			for range c.epochsBetween {
				newEpoch(t, w, 1)
			}
			setup := newEpoch(t, w, 1)
			setup.Head.Commit = c.base
			second, err := w.Join(t.Context(), setup, unfolded(""), &Host{})
			must(t, err)

			if value, err := valueIn(t, second); err != nil || (value == "v") != c.inherits {
				t.Errorf("the new session reads %q, %v", value, err)
			}
			if _, err := valueIn(t, first); errors.Is(err, state.ErrOvertaken) != c.retires || !wait.Closed(first.Done()) {
				t.Errorf("a read of the old session got %v; it has ended: %t", err, wait.Closed(first.Done()))
			}
			first.Apply(Update{Commit: era.Commit(9)})
			if last, _ := w.cfg.LastCommit.Get(); last != c.base {
				t.Errorf("the last commit is %s, not the new session's", last)
			}
		})
	}
}

func TestTasksPrepareBatchesInOrderAndSourcesHearOfCommits(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		committed := 0
		w := newWorker(t, &programtest.Copy{Lines: []string{"a", "b"}, Committed: func() { committed++ }})
		orders := make(chan Order)
		reports := make(chan Report, 10)
		host := &Host{Orders: orders, Reports: reports, NoteCut: func(batch.TxID, string, batch.Cut) {}}
		s, err := w.Join(t.Context(), newEpoch(t, w, 1), unfolded(""), host)
		must(t, err)
		order := func(o Order, want ...string) {
			t.Helper()
			orders <- o
			synctest.Wait()
			var got []string
			for len(reports) > 0 {
				r := <-reports
				got = append(got, fmt.Sprint(map[bool]string{true: "read ", false: "prepared "}[r.Read != nil], r.TxID))
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Errorf("%+v: got %q, want %q", o, got, want)
			}
		}
		one := []batch.Limit{{Records: 1, Bytes: 1}}
		order(Order{TxID: 1, Limits: one}, "read 1")
		order(Order{TxID: 2, Limits: one}, "read 2")
		order(Order{TxID: 2})
		order(Order{TxID: 1}, "prepared 1", "prepared 1", "prepared 2", "prepared 2")

		for txid := range 3 {
			s.Apply(Update{Commit: batch.Commit{TxID: batch.TxID(txid)}})
			if committed != txid {
				t.Errorf("at txid %d the source has heard of %d commits", txid, committed)
			}
		}
	})
}

func TestABrokenLinkIsNeverBlamedOnTheLeader(t *testing.T) {
	s := &Session{View: reads.View{Self: 2}}
	for home, want := range []int{2, 1} {
		if got := s.Culprit(&tasks.LinkError{Home: home}); got != want {
			t.Errorf("a link from worker 2 to worker %d is blamed on %d", home, got)
		}
	}
}
