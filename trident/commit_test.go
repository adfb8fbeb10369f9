package trident_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestBatchThatFailsAmongTenInFlightLeavesNoGap(t *testing.T) {
	topology, _, in := fed(upTo(1000)...)
	var failed atomic.Bool
	checked := trident.Each(in, func(_ context.Context, n int, emit func(int)) error {
		if emit(n); n == 250 && !failed.Swap(true) {
			return errors.New("once")
		}
		return nil
	})
	stats := trident.PersistentAggregate(trident.GroupAll(checked), "stats", ops.Both(ops.Count[int](), ops.Sum[int]()))
	ranges := collect(trident.Aggregate(checked, ops.Both(ops.Min[int](), ops.Max[int]())), "ranges")

	h := drain(t, topology, newStore(t), trident.WithBatchSize(100), trident.WithInFlight(10))

	equal(t, failed.Load(), true)
	equal(t, rows(t, h, stats)[trident.All{}], ops.Two[int64, int]{First: 1000, Second: 500500})
	equal(t, h.Health().TxID, 10)
	for i, r := range ranges.Records() {
		equal(t, r, ops.Two[int, int]{First: 100*i + 1, Second: 100*i + 100})
	}
}

// crashAt runs a drain whose process dies at a write: before it if step is even,
// and after it if odd. It reports whether the drain got that far.
func crashAt(t *testing.T, step int, topology *trident.Topology, store state.Store) (crashed bool) {
	t.Helper()
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	var mu sync.Mutex
	dying := hooked{store, func(_ string, write func() error) (err error) {
		mu.Lock()
		defer mu.Unlock()
		if step > 0 {
			err = write()
		}
		if step -= 2; step < 0 {
			kill()
			return context.Canceled
		}
		return err
	}}
	h, err := trident.Start(ctx, topology, dying, quiet, trident.WithDrain(), trident.WithBatchSize(3))
	if err == nil {
		err = h.Wait()
	}
	if ctx.Err() == nil {
		must(t, err)
	}
	return ctx.Err() != nil
}

func TestCrashAtEveryWriteAndAgainAfterTheRecovery(t *testing.T) {
	words := []string{"a", "b", "a", "c", "a"}
	for first, more := 0, true; more; first++ {
		for second := range 8 {
			t.Run(fmt.Sprint(first, "-", second), func(t *testing.T) {
				topology, _, in := fed(words...)
				counts, out, store := countBySelf(in, "counts"), collect(in, "out"), newStore(t)
				more = crashAt(t, first, topology, store)
				crashAt(t, second, topology, store)
				equal(t, rows(t, drain(t, topology, store), counts), map[string]int64{"a": 3, "b": 1, "c": 1})
				equal(t, out.Records(), words)
			})
		}
	}
}

func TestShorterRetryLeavesNothingOfTheFailedAttempt(t *testing.T) {
	var shorten atomic.Bool
	topology, feed := trident.New("test"), tridenttest.NewFeed(pair("k", 10))
	source := watched[trident.Pair[string, int]]{feed, func(limit batch.Limit) batch.Limit {
		if shorten.Swap(false) {
			limit.Records = 1
		}
		return limit
	}}
	sums := trident.PersistentAggregate(trident.From(topology, "in", source), "sums", ops.Sum[int]())
	news, commits := collect(sums.NewValues(), "news"), 0
	h := start(t.Context(), t, topology, hooked{newStore(t), func(op string, write func() error) error {
		if op == "commit" {
			if commits++; commits == 2 {
				shorten.Store(true)
				return errOutage
			}
		}
		return write()
	}})
	must(t, h.CatchUp(t.Context()))

	feed.Add(pair("other", 1), pair("k", 3))
	must(t, h.CatchUp(t.Context()))

	equal(t, news.Records(), []trident.Pair[string, int]{pair("k", 10), pair("other", 1), pair("k", 13)})
	equal(t, h.Health().TxID, 3)
}

func TestRandomKeysAndRandomFailuresCountEachRowOnce(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(4, 4))
		roll := func(n int) int {
			mu.Lock()
			defer mu.Unlock()
			return random.IntN(n)
		}
		topology, _, in := fed(upTo(3000)...)
		keys := trident.Each(in, func(_ context.Context, _ int, emit func(int)) error {
			if emit(roll(50)); roll(300) == 0 {
				return errOutage
			}
			return nil
		})
		counts := countBySelf(keys, "counts")
		h := drain(t, topology, flaky(newStore(t), func() int { return roll(12) }), trident.WithBatchSize(50))
		var sum int64
		for _, n := range rows(t, h, counts) {
			sum += n
		}
		equal(t, sum, 3000)
	})
}

// flaky fails a write before it happens when roll gives 0, and after it when 1.
func flaky(store state.Store, roll func() int) state.Store {
	return hooked{store, func(_ string, write func() error) error {
		switch roll() {
		case 0:
			return errOutage
		case 1:
			return errors.Join(write(), errOutage)
		}
		return write()
	}}
}

func TestLateFailureOfAnAbandonedAttemptIsIgnored(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, feed, in := fed(1, 2)
		var hung atomic.Bool
		release := make(chan struct{})
		sum := total(trident.Each(in, func(_ context.Context, n int, emit func(int)) error {
			if emit(n); !hung.Swap(true) {
				<-release
				return trident.BadRecord(errors.New("this would stop the topology"))
			}
			return nil
		}))
		h := start(t.Context(), t, topology, newStore(t))
		must(t, h.CatchUp(t.Context()))

		close(release)
		synctest.Wait()
		feed.Add(4)
		must(t, h.CatchUp(t.Context()))

		equal(t, rows(t, h, sum)[trident.All{}], 7)
		must(t, h.Close())
	})
}

func TestPausedProcessIsRefusedOnceAnotherHasTakenOver(t *testing.T) {
	t.Run("bbolt", func(t *testing.T) { pauseAtEachWrite(t, newStore) })
	t.Run("redis", func(t *testing.T) { pauseAtEachWrite(t, newRedis) })
}

func pauseAtEachWrite(t *testing.T, open func(*testing.T) state.Store) {
	for _, pausedAt := range []string{"commit", "sink", "mark", "fold", "trim"} {
		t.Run(pausedAt, func(t *testing.T) {
			var once sync.Once
			paused, resume, outcome := make(chan struct{}), make(chan struct{}), make(chan error, 1)
			pause := func(op string, write func() error) (err error) {
				first := false
				if op == pausedAt {
					once.Do(func() { first = true })
				}
				if !first {
					return write()
				}
				close(paused)
				<-resume
				err = write()
				outcome <- err
				return err
			}
			feed, out, store := tridenttest.NewFeed(1, 2), tridenttest.NewSink[int](), open(t)
			build := func(sink batch.Sink[int]) (*trident.Topology, trident.Table[trident.All, int]) {
				topology := trident.New("test")
				in := trident.From(topology, "in", feed)
				in.To("out", sink)
				return topology, total(in)
			}
			old, _ := build(hookedSink[int]{out, func(_ batch.Output[int], write func() error) error { return pause("sink", write) }})
			a := start(t.Context(), t, old, hooked{store, pause}, trident.WithDrain())
			<-paused

			feed.Add(4)
			topology, sum := build(out)
			b := drain(t, topology, store)
			close(resume)

			if <-outcome == nil {
				t.Error("the stale write went through")
			}
			failsWith(t, a.Wait(), batch.ErrFenced, "another process has taken over")
			equal(t, rows(t, b, sum)[trident.All{}], 7)
			equal(t, out.Records(), []int{1, 2, 4})
		})
	}
}

func TestIdleProcessNoticesATakeOver(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed(1)
		total(in)
		store := newStore(t)
		a := start(t.Context(), t, topology, store)
		must(t, a.CatchUp(t.Context()))
		b := start(t.Context(), t, topology, store)
		failsWith(t, a.Wait(), batch.ErrFenced)
		must(t, b.Close())
	})
}

func TestCommitThatSucceedsButTimesOutIsAppliedOnce(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed(upTo(10)...)
		sum, out := total(in), collect(in, "out")
		h := drain(t, topology, hooked{newStore(t), func(op string, write func() error) error {
			if err := write(); err != nil || op != "commit" {
				return err
			}
			return context.DeadlineExceeded
		}}, trident.WithBatchSize(1))
		equal(t, rows(t, h, sum)[trident.All{}], 55)
		equal(t, out.Records(), upTo(10))
	})
}

// endless is a backlog that takes no memory.
type endless struct {
	rows int
	read *atomic.Int64
}

func (e endless) Open(context.Context, batch.Resume) (batch.Reader[int], error) { return e, nil }
func (endless) Close() error                                                    { return nil }

func (e endless) Read(_ context.Context, limit batch.Limit, emit func(batch.Block[int]) error) (batch.Cut, error) {
	first := e.read.Load()
	n := min(limit.Records, e.rows-int(first))
	decode := func(into []int) ([]int, error) { return append(into, slices.Repeat([]int{1}, n)...), nil }
	return batch.Cut{Positions: map[string][]byte{"rows": {}}, More: e.read.Add(int64(n)) < int64(e.rows)}, emit(batch.Block[int]{Partition: "rows", First: first + 1, Len: n, Decode: decode})
}

func TestBacklogIsReadNoFasterThanItCommits(t *testing.T) {
	const limit, inFlight = 1000, 4
	var read, commits atomic.Int64
	topology := trident.New("test")
	in := trident.From(topology, "in", endless{10_000_000, &read})
	sizes := trident.Aggregate(in, ops.Count[int]())
	largest := trident.PersistentAggregate(trident.GroupAll(sizes), "largest", ops.Max[int64]())
	enough := make(chan struct{})
	h := start(t.Context(), t, topology, hooked{newStore(t), func(op string, write func() error) error {
		if op == "commit" {
			if ahead := read.Load() - commits.Load()*limit; ahead > inFlight*limit {
				t.Errorf("%d rows are read and not committed", ahead)
			}
			if commits.Add(1) == 300 {
				close(enough)
			}
		}
		return write()
	}}, trident.WithBatchSize(limit), trident.WithInFlight(inFlight))
	<-enough
	must(t, h.Close())
	equal(t, rows(t, h, largest)[trident.All{}], limit)
	equal(t, h.Health().Records, read.Load())
}

func TestIdleTopologyWritesNothing(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed(1)
		total(in)
		var writes atomic.Int64
		h := start(t.Context(), t, topology, hooked{newStore(t), func(_ string, write func() error) error {
			writes.Add(1)
			return write()
		}})
		time.Sleep(time.Minute)
		settled := writes.Load()
		for range 10 {
			must(t, h.CatchUp(t.Context()))
			time.Sleep(time.Minute)
		}
		equal(t, writes.Load(), settled)
		equal(t, h.Health().TxID, 1)
	})
}

func TestStuckBatchNamesItsStage(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed(1, 2, 3, 4)
		trident.Each(in.Shuffle(), func(ctx context.Context, n int, _ func(int)) error {
			if n == 3 {
				<-ctx.Done()
			}
			return nil
		}).Named("lookup")
		h := start(t.Context(), t, topology, newStore(t))
		failsWith(t, h.Wait(), nil, "stuck in stage 2", "lookup", "30s")
		equal(t, h.Health().Records, 2)
	})
}

func TestSlowFunctionGetsBatchesThatFitTheTimeout(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed(upTo(2000)...)
		sum := total(in.Peek(func(int) { time.Sleep(time.Second) }))
		equal(t, rows(t, drain(t, topology, newStore(t)), sum)[trident.All{}], 2001000)
	})
}

func TestTablesMayOutgrowTheCacheAndTheJournal(t *testing.T) {
	const keys = 20_000
	topology, _, in := fed(upTo(3 * keys)...)
	counts := countBySelf(trident.Map(in, func(n int) int { return n % keys }), "counts")
	h := drain(t, topology, newStore(t), trident.WithBatchSize(2000), trident.WithCacheSize(64<<10), trident.WithJournalSize(32<<10))
	got := rows(t, h, counts)
	equal(t, len(got), keys)
	for key, n := range got {
		if n != 3 {
			t.Fatalf("key %d has %d, want 3", key, n)
		}
	}
}

func TestCloseCommitsWhatIsUnderWay(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed(upTo(100)...)
		sum, store := total(in.Peek(func(int) { time.Sleep(time.Second) })), newStore(t)
		h := start(t.Context(), t, topology, store, trident.WithBatchSize(10), trident.WithInFlight(2))
		synctest.Wait()
		must(t, h.Close())
		equal(t, h.Health(), trident.Health{TxID: 2, Records: 20, Stopped: true})
		got, _, err := sum.Get(t.Context(), h, trident.All{})
		must(t, err)
		equal(t, got, 210)
		equal(t, rows(t, drain(t, topology, store), sum)[trident.All{}], 5050)
	})
}

func TestBatchesKeepTheirSizeUnderAFixedLatency(t *testing.T) {
	for _, latency := range []time.Duration{2 * time.Second, 10 * time.Second} {
		bubbletest.Run(t, func(t *testing.T) {
			topology, _, in := fed(upTo(20_000)...)
			total(trident.MapChunk(in, func(_ context.Context, all []int) ([]int, error) {
				time.Sleep(latency)
				return all, nil
			}))
			h := start(t.Context(), t, topology, newStore(t), trident.WithDrain(), trident.WithParallelism(2))
			time.Sleep(100 * latency)
			equal(t, h.Health().Records, 20_000)
		})
	}
}

func TestScanOutlastsARetryAndItsFolds(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, feed, in := fed(upTo(20_000)...)
		counts := countBySelf(in, "counts")
		kit := tridenttest.Start(t, topology)
		time.Sleep(5 * time.Second)
		seen := 0
		_, err := counts.Scan(t.Context(), kit.Handle(), func(int, int64) error {
			if seen++; seen == 1 {
				feed.Add(99_999)
				kit.FailCommit()
				kit.Commit()
				time.Sleep(5 * time.Second)
			}
			return nil
		})
		must(t, err)
		equal(t, seen, 20_000)
	})
}

func TestCancellingDuringAnOutageIsNotTakenForAStop(t *testing.T) {
	store := hooked{newStore(t), func(op string, write func() error) error {
		if op == "commit" {
			return errOutage
		}
		return write()
	}}
	for range 50 {
		bubbletest.Run(t, func(t *testing.T) {
			topology, _, in := fed(1, 2)
			total(in)
			ctx, cancel := context.WithCancel(t.Context())
			h := start(ctx, t, topology, store)
			synctest.Wait()
			cancel()
			equal(t, h.Wait(), context.Canceled)
		})
	}
}
