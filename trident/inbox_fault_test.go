package trident_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// failingOver returns a store whose Redis goes back to its last snapshot just before the first Put after arm.
func failingOver(t *testing.T, site *site) (_ state.Store, arm func(), happened chan struct{}) {
	var armed atomic.Bool
	happened = make(chan struct{})
	return hooked{site.store, func(op string, write func() error) error {
		if op == "put" && armed.Swap(false) {
			defer close(happened)
			site.redis.Kill()
			if err := site.redis.Restart(); err != nil {
				t.Error(err)
			}
		}
		return write()
	}}, func() { armed.Store(true) }, happened
}

func TestSweepSparesTheEventsOfALostCommit(t *testing.T) {
	site := newSite(t)
	store, arm, happened := failingOver(t, site)
	topology := trident.New("test")
	s := summing{topology: topology, inbox: trident.NewInbox[int](topology, "in").Keep(0)}
	saved := make(chan struct{})
	s.sum = total(trident.Map(s.inbox.Events(), func(n int) int { <-saved; return n }))
	h := start(t.Context(), t, topology, store)
	receipt := s.add(t, h, "a", 1)
	site.redis.Do(t, "SAVE") // It has the event, and not the commit.
	arm()
	close(saved)
	<-happened
	time.Sleep(2 * time.Second)
	must(t, h.Health().Trouble)
	equal(t, s.after(t, h, receipt), 1)
}

func TestEventsLostDuringAnAppendAreNamed(t *testing.T) {
	s, site := newSumming("in"), newSite(t)
	store, arm, _ := failingOver(t, site)
	h := start(t.Context(), t, s.topology, store)
	succeeds[query.Status](t)(h.Pause(t.Context()))
	s.add(t, h, "a", 1)
	site.redis.Do(t, "SAVE")
	s.add(t, h, "b", 10)
	arm()
	if _, err := s.inbox.Append(t.Context(), h, "c", 100); err == nil {
		_, _ = h.Resume(t.Context())
	}
	_ = h.Wait()
	if h := start(t.Context(), t, s.topology, site.store); true {
		_, _ = h.Resume(t.Context())
		if err := h.CatchUp(t.Context()); err != nil {
			t.Errorf("starting again does not go on: %v", h.Wait())
		}
	}
	failsWith(t, h.Wait(), batch.ErrLostInput, "events 2 to 2")
}

// scanned calls a function before each scan.
type scanned struct {
	state.Store
	before func(state.TableID, []byte)
}

func (s scanned) Ledger(name string) state.Ledger {
	return scannedLedger{s.Store.Ledger(name), s.before}
}

type scannedLedger struct {
	state.Ledger
	before func(state.TableID, []byte)
}

func (l scannedLedger) Scan(ctx context.Context, id state.TableID, from []byte, limit int) (state.Page, error) {
	l.before(id, from)
	return l.Ledger.Scan(ctx, id, from, limit)
}

func TestBackupHasTheIDOfEachEvent(t *testing.T) {
	for _, paused := range []bool{false, true} {
		t.Run(fmt.Sprint("paused=", paused), func(t *testing.T) {
			s, store := newSumming("in"), newStore(t)
			h := start(t.Context(), t, s.topology, store, trident.WithCacheSize(1<<20))
			var old []trident.Pair[string, int]
			for i := range 50_000 { // Several pages of the index.
				old = append(old, pair(fmt.Sprint("old", i), 0))
			}
			s.after(t, h, succeeds[query.Posted](t)(s.inbox.AppendAll(t.Context(), h, old)).Receipt)
			if paused {
				succeeds[query.Status](t)(h.Pause(t.Context()))
			}
			var backup bytes.Buffer
			sent := 0
			succeeds[state.BackupInfo](t)(state.Backup(t.Context(), scanned{store, func(id state.TableID, from []byte) {
				if (id.Kind == state.Events || id.Kind == state.IDs) && sent < 100 {
					sent++
					if receipt := s.add(t, h, fmt.Sprint("new", sent), 1); !paused {
						s.after(t, h, receipt)
					}
				}
			}}, "test", io.Writer(&backup)))

			store = newStore(t)
			succeeds[state.BackupInfo](t)(state.Restore(t.Context(), store, "test", bytes.NewReader(backup.Bytes()), state.RestoreOptions{}))
			h = start(t.Context(), t, s.topology, store)
			for n := range sent {
				s.add(t, h, fmt.Sprint("new", n+1), 1)
			}
			equal(t, s.after(t, h, s.add(t, h, "last", 0)), sent)
			equal(t, succeeds[query.Posted](t)(s.inbox.AppendAll(t.Context(), h, old)).Added, 0)
		})
	}
}

func TestInboxUnderTheNameOfASourceChangesNothing(t *testing.T) {
	topology, _, in := fed(1, 2)
	total(in)
	store := newStore(t)
	drain(t, topology, store)
	h, err := trident.Start(t.Context(), newSumming("in").topology, store, quiet)
	if err == nil {
		err = h.Wait()
	}
	failsWith(t, err, batch.ErrMismatch)
	drain(t, topology, store)
}

func TestAppendDoesNotOutlastItsID(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		s := newSumming("in")
		s.inbox.Remember(time.Minute)
		var back atomic.Int64
		h := start(t.Context(), t, s.topology, hooked{newStore(t), func(op string, write func() error) error {
			if time.Now().UnixNano() < back.Load() {
				return errOutage
			}
			if err := write(); op != "put" || !back.CompareAndSwap(0, time.Now().Add(2*time.Minute).UnixNano()) {
				return err
			}
			return errOutage
		}}, trident.WithBatchTimeout(5*time.Minute))
		_, _ = s.inbox.Append(t.Context(), h, "a", 1) // It may give up.
		time.Sleep(5 * time.Minute)
		equal(t, s.after(t, h, s.add(t, h, "b", 0)), 1)
	})
}

func TestReplacedLeaderDoesNotRefuseAGoodReceipt(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		s, store := newSumming("in"), newStore(t)
		old := start(t.Context(), t, s.topology, store)
		receipt := s.add(t, start(t.Context(), t, s.topology, store), "a", 1)
		failsWith(t, old.AwaitReceipt(t.Context(), receipt), batch.ErrTransient)
	})
}

func TestBatchIntervalHoldsUnderSteadyAppends(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology := trident.New("test")
		inbox := trident.NewInbox[int](topology, "in")
		slices := collect(trident.Aggregate(inbox.Events(), ops.Count[int]()), "out")
		slow := scanned{newStore(t), func(state.TableID, []byte) { time.Sleep(30 * time.Millisecond) }}
		h := start(t.Context(), t, topology, slow, trident.WithBatchInterval(2*time.Second))
		var all sync.WaitGroup
		all.Go(func() {
			for n := range 300 {
				time.Sleep(20 * time.Millisecond)
				succeeds[query.Receipt](t)(inbox.Append(t.Context(), h, fmt.Sprint(n), 0))
			}
		})
		all.Wait()
		time.Sleep(3 * time.Second)
		if got := slices.Records(); len(got) > 5 {
			t.Errorf("4 intervals gave %d batches", len(got))
		}
	})
}

func TestBatchIntervalDoesNotHoldUpARetry(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed(1)
		var failed atomic.Bool
		out := collect(trident.Each(in, func(_ context.Context, n int, emit func(int)) error {
			if emit(n); !failed.Swap(true) {
				return errOutage
			}
			return nil
		}), "out")
		start(t.Context(), t, topology, newStore(t), trident.WithBatchInterval(10*time.Minute))
		time.Sleep(11 * time.Minute)
		equal(t, failed.Load(), true)
		equal(t, out.Records(), []int{1})
	})
}
