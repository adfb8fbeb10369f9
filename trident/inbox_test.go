package trident_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

type summing struct {
	topology *trident.Topology
	inbox    trident.Inbox[int]
	sum      trident.Table[trident.All, int]
}

func newSumming(name string) summing {
	s := summing{topology: trident.New("test")}
	s.inbox = trident.NewInbox[int](s.topology, name)
	s.sum = total(s.inbox.Events())
	return s
}

func (s summing) add(t *testing.T, h *trident.Handle, id string, n int) query.Receipt {
	t.Helper()
	return succeeds[query.Receipt](t)(s.inbox.Append(t.Context(), h, id, n))
}

// after returns the sum, once it includes a receipt.
func (s summing) after(t *testing.T, h *trident.Handle, receipt query.Receipt) int {
	t.Helper()
	must(t, h.AwaitReceipt(t.Context(), receipt))
	sum, _, err := s.sum.Get(t.Context(), h, trident.All{})
	must(t, err)
	return sum
}

func inboxRows(t *testing.T, store state.Store) (n int) {
	page, err := store.Ledger("test").Scan(t.Context(), state.TableID{Kind: state.Events, Name: "in"}, nil, 100_000)
	must(t, err)
	for range page.Rows.All() {
		n++
	}
	return n
}

func TestRepeatedIDAddsNothingForADayAndThenAllIsGone(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		s, store := newSumming("in"), newStore(t)
		h := start(t.Context(), t, s.topology, store)
		first := s.add(t, h, "a", 1)
		var many []trident.Pair[string, int]
		for i := range 5000 {
			many = append(many, pair(fmt.Sprint(i%2500), 0))
		}
		_, _, era, err := first.Parse()
		must(t, err)
		posted := succeeds[query.Posted](t)(s.inbox.AppendAll(t.Context(), h, many))
		equal(t, posted, query.Posted{Receipt: query.NewReceipt("in", 2501, era), Added: 2500, Repeated: 2500})
		must(t, h.Close())

		time.Sleep(23 * time.Hour)
		h = start(t.Context(), t, s.topology, store)
		equal(t, s.add(t, h, "a", 10), first)
		equal(t, s.after(t, h, s.add(t, h, "b", 100)), 101)
		must(t, h.Close())

		time.Sleep(2 * time.Hour)
		h = start(t.Context(), t, s.topology, store)
		equal(t, s.after(t, h, s.add(t, h, "a", 1000)), 1101)
		time.Sleep(time.Minute)
		equal(t, s.after(t, h, s.add(t, h, "a", 1)), 1101)
		equal(t, inboxRows(t, store), 6) // The end, the eras, and for a and b the event and the hash of its id.
		must(t, h.Close())

		time.Sleep(24*time.Hour - 2*time.Minute)
		start(t.Context(), t, s.topology, store)
		time.Sleep(2 * time.Minute)
		equal(t, inboxRows(t, store), 2)
	})
}

func TestConcurrentAppendsShareAWrite(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		var writes atomic.Int64
		s := newSumming("in")
		h := start(t.Context(), t, s.topology, hooked{newStore(t), func(op string, write func() error) error {
			if op == "put" {
				writes.Add(1)
				time.Sleep(time.Millisecond)
			}
			return write()
		}})
		var all sync.WaitGroup
		for n := range 200 {
			all.Go(func() { s.add(t, h, fmt.Sprint(n), 1) })
		}
		if all.Wait(); writes.Load() > 10 {
			t.Errorf("200 appends took %d writes", writes.Load())
		}
		equal(t, s.after(t, h, "in:200"), 200)
	})
}

func TestAppendsCountOnceWhateverBecomesOfTheirWrites(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		var mu sync.Mutex
		r := rand.New(rand.NewPCG(1, 1))
		s := newSumming("in")
		h := start(t.Context(), t, s.topology, hooked{newStore(t), func(_ string, write func() error) error {
			mu.Lock()
			roll := r.IntN(12)
			mu.Unlock()
			if roll == 0 {
				return errOutage
			} else if err := write(); err != nil || roll > 1 {
				return err
			}
			return errOutage
		}}, trident.WithBatchSize(3), trident.WithBatchTimeout(time.Hour))
		var all sync.WaitGroup
		for sender := range 4 {
			all.Go(func() {
				for n := range 40 {
					if receipt := s.add(t, h, fmt.Sprint(sender, "/", n), 1); n%10 == 0 && s.after(t, h, receipt) <= n {
						t.Errorf("a read after %s lacks its sender's events", receipt)
					}
				}
			})
		}
		all.Wait()
		must(t, h.CatchUp(t.Context()))
		equal(t, s.after(t, h, "in:160"), 160)
	})
}

func TestInboxTakesEventsWhileAStepFailsUntilItIsFull(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		var down atomic.Bool
		down.Store(true)
		topology := trident.New("test")
		inbox := trident.NewInbox[string](topology, "in").Limit(1000)
		sink := collect(trident.Each(inbox.Events(), func(_ context.Context, s string, emit func(string)) error {
			if emit(s[:1]); down.Load() {
				return errOutage
			}
			return nil
		}), "out")
		h := start(t.Context(), t, topology, newStore(t))
		add := func(id string) error {
			time.Sleep(time.Minute)
			before := time.Now()
			_, err := inbox.Append(t.Context(), h, id, strings.Repeat(id, 400))
			equal(t, time.Since(before) < time.Second, true)
			return err
		}
		must(t, errors.Join(add("a"), add("b"), add("c")))
		failsWith(t, add("d"), query.ErrFull, "inbox in is full")
		must(t, add("a"))
		down.Store(false)
		must(t, add("d"))
		must(t, h.CatchUp(t.Context()))
		equal(t, sink.Records(), []string{"a", "b", "c", "d"})

		_, err := inbox.Append(t.Context(), h, "", "x")
		failsWith(t, err, query.ErrArgument, "id")
		_, err = inbox.Append(t.Context(), h, "e", strings.Repeat("x", 1<<20+1))
		failsWith(t, err, batch.ErrTooLarge, "1 MiB")
	})
}

func TestWaitingEventsSurviveABackupARenameAndASeek(t *testing.T) {
	for _, committed := range []int{0, 1} {
		s, store := newSumming("in"), newStore(t)
		h := start(t.Context(), t, s.topology, store)
		if committed == 1 {
			s.after(t, h, s.add(t, h, "first", 1))
		}
		succeeds[query.Status](t)(h.Pause(t.Context()))
		for _, n := range []int{10, 100, 1000} {
			s.add(t, h, fmt.Sprint(n), n)
		}
		var backup bytes.Buffer
		succeeds[state.BackupInfo](t)(h.Backup(t.Context(), &backup))

		store = newStore(t)
		succeeds[state.BackupInfo](t)(state.Restore(t.Context(), store, "test", bytes.NewReader(backup.Bytes()), state.RestoreOptions{}))
		s = newSumming("renamed")
		_, err := trident.Start(t.Context(), s.topology, store)
		failsWith(t, err, batch.ErrMismatch, `inbox "in"`, "tine state rename --source in")
		must(t, journal.Alter(t.Context(), store.Ledger("test"), 1, state.Move{From: state.TableID{Kind: state.Positions, Name: "in"}, To: "renamed"}))
		skip := func(events uint64) {
			must(t, state.Reposition(t.Context(), store.Ledger("test"), 1, "renamed", func(positions map[string][]byte) (map[string][]byte, error) {
				place, err := inboxrow.PlaceOf(positions)
				place.Passed, place.Era = place.Passed+events, 0
				return map[string][]byte{inboxrow.Partition: place.Encode()}, err
			}))
		}
		skip(1)
		h = start(t.Context(), t, s.topology, store)
		s.add(t, h, "100", 100)
		equal(t, s.after(t, h, s.add(t, h, "new", 20_000)), 21_100+committed)
		must(t, h.Close())

		skip(50)
		h = start(t.Context(), t, s.topology, store)
		equal(t, s.after(t, h, s.add(t, h, "last", 300_000)), 321_100+committed)
	}
}

func TestAnyWorkerAppendsAndReadsItsOwnWrite(t *testing.T) {
	t.Parallel()
	s := newSumming("in")
	workers := newSite(t).gather(t, 3, s.topology, "test", defaults)
	resume(t, workers[0])
	for n := 1; n <= 60; n++ {
		if n == 30 {
			workers[0].crash()
			workers = workers[1:]
		}
		receipt := s.add(t, workers[n%len(workers)].Handle, fmt.Sprint(n), 1)
		s.add(t, workers[0].Handle, fmt.Sprint(n), 1)
		equal(t, s.after(t, workers[(n+1)%len(workers)].Handle, receipt), n)
	}
}

func TestStoreThatLosesAcknowledgedEventsStopsTheTopology(t *testing.T) {
	t.Parallel()
	s, site := newSumming("in"), newSite(t)
	h := start(t.Context(), t, s.topology, site.store)
	s.after(t, h, s.add(t, h, "a", 1))
	succeeds[query.Status](t)(h.Pause(t.Context()))
	site.redis.Do(t, "SAVE")
	s.add(t, h, "b", 10)
	site.redis.Kill()
	must(t, site.redis.Restart())
	_, err := s.inbox.Append(t.Context(), h, "c", 100)
	failsWith(t, err, batch.ErrTransient)
	failsWith(t, h.Wait(), batch.ErrLostInput, "inbox in", "events 2 to 2", "append them again")

	h = start(t.Context(), t, s.topology, site.store)
	succeeds[query.Status](t)(h.Resume(t.Context()))
	s.add(t, h, "a", 1)
	equal(t, s.after(t, h, s.add(t, h, "b", 10)), 11)
}

func TestBatchIntervalCutsSlicesOfTime(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology := trident.New("test")
		inbox := trident.NewInbox[int](topology, "in")
		slices := collect(trident.Aggregate(inbox.Events(), ops.Count[int]()), "out")
		h := start(t.Context(), t, topology, newStore(t), trident.WithBatchInterval(10*time.Second), trident.WithBatchSize(2000))
		began, id := time.Now(), 0
		for _, arrival := range [][2]int{{1, 1}, {9, 1500}, {11, 1}, {43, 2}, {49, 2}, {51, 2500}} {
			time.Sleep(time.Until(began.Add(time.Duration(arrival[0]) * time.Second)))
			var events []trident.Pair[string, int]
			for range arrival[1] {
				events, id = append(events, pair(fmt.Sprint(id), 0)), id+1
			}
			succeeds[query.Posted](t)(inbox.AppendAll(t.Context(), h, events))
		}
		time.Sleep(8 * time.Second)
		equal(t, slices.Records(), []int64{1501, 1, 4})
		time.Sleep(2 * time.Second)
		equal(t, slices.Records(), []int64{1501, 1, 4, 2000, 500})
	})
}
