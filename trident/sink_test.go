package trident_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestCrashAfterASinkHasWrittenLeavesItsOutputOnce(t *testing.T) {
	topology, _, in := fed(upTo(6)...)
	out, store := collect(in, "out"), newStore(t)
	ctx, kill := context.WithCancel(t.Context())
	h := start(ctx, t, topology, hooked{store, func(op string, write func() error) error {
		if op == "mark" {
			kill()
			return context.Canceled
		}
		return write()
	}}, trident.WithBatchSize(2))
	failsWith(t, h.Wait(), context.Canceled)
	equal(t, out.Records(), upTo(2))

	drain(t, topology, store)
	equal(t, out.Records(), upTo(6))
}

func TestSinkThatFailsGetsTheSameOutputAgain(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		var tries []batch.Output[int]
		out := tridenttest.NewSink[int]()
		topology, _, in := fed(upTo(100)...)
		in.Shuffle().To("out", hookedSink[int]{out, func(o batch.Output[int], write func() error) error {
			o.InHistory = nil // Functions do not compare.
			switch tries = append(tries, o); len(tries) {
			case 1:
				return errors.New("the flush failed")
			case 2:
				return errors.Join(write(), errors.New("the reply was lost"))
			}
			return write()
		}})
		drain(t, topology, newStore(t))
		equal(t, out.Records(), upTo(100))
		equal(t, tries, []batch.Output[int]{tries[0], tries[0]})
	})
}

func TestSinkThatIsDownHoldsTheSourcesOnceTheJournalIsFull(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		var up atomic.Bool
		out := tridenttest.NewSink[int]()
		topology, _, in := fed(upTo(5000)...)
		in.To("out", hookedSink[int]{out, func(_ batch.Output[int], write func() error) error {
			if !up.Load() {
				return errOutage
			}
			return write()
		}})
		h := start(t.Context(), t, topology, newStore(t), trident.WithDrain(), trident.WithBatchSize(100), trident.WithJournalSize(4000))
		time.Sleep(time.Hour)
		health := h.Health()
		if !health.Held || !health.Undelivered || health.Records == 0 || health.Records > 1500 {
			t.Errorf("got %+v", health)
		}
		failsWith(t, health.Trouble, batch.ErrTransient, "sink out")

		up.Store(true)
		must(t, h.Wait())
		equal(t, out.Records(), upTo(5000))
	})
}

func TestSinkOfAnotherHistoryStopsTheTopology(t *testing.T) {
	feed := tridenttest.NewFeed(1)
	into := func(sink batch.Sink[int]) *trident.Topology {
		topology := trident.New("test")
		trident.From(topology, "in", feed).To("out", sink)
		return topology
	}
	used, store := tridenttest.NewSink[int](), newStore(t)
	drain(t, into(used), store)

	_, err := trident.Start(t.Context(), into(used), newStore(t), quiet)
	failsWith(t, err, batch.ErrMismatch, "sink out")
	_, err = trident.Start(t.Context(), into(tridenttest.NewSink[int]()), store, quiet)
	failsWith(t, err, batch.ErrMismatch, "lost output")
	equal(t, used.Records(), []int{1})
}

func TestFunctionSinkRepeatsARecordOnlyUnderItsID(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		ctx, kill := context.WithCancel(t.Context())
		var calls []int
		byID := map[string]int{}
		hook := func(_ context.Context, id string, n int) error {
			switch calls = append(calls, n); len(calls) {
			case 2:
				return errOutage
			case 4:
				kill()
			}
			if before, ok := byID[id]; ok && before != n {
				t.Errorf("id %s was %d, and is now %d", id, before, n)
			}
			byID[id] = n
			return nil
		}
		process := func() *trident.Topology {
			topology, _, in := fed(upTo(5)...)
			in.ToFunc("hook", hook)
			return topology
		}
		store := newStore(t)
		failsWith(t, start(ctx, t, process(), store).Wait(), context.Canceled)
		drain(t, process(), store)
		equal(t, calls, []int{1, 2, 2, 3, 1, 2, 3, 4, 5})
		equal(t, slices.Sorted(maps.Values(byID)), upTo(5))
	})
}

func TestFunctionSinkWithoutDeadLettersNeverSkipsARecord(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed(1, 2, 3)
		var calls []int
		in.ToFunc("hook", func(_ context.Context, _ string, n int) error {
			switch calls = append(calls, n); len(calls) {
			case 2:
				panic("once")
			case 3:
				return trident.BadRecord(errors.New("no"))
			}
			return nil
		})
		store := newStore(t)
		failsWith(t, start(t.Context(), t, topology, store).Wait(), batch.ErrBadRecord)
		drain(t, topology, store)
		equal(t, calls, []int{1, 2, 2, 2, 3})
	})
}

func TestStepThatKeepsFailingDoesNotStarveASink(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed(1, 2)
		var delivered atomic.Int64
		trident.Each(in, func(_ context.Context, n int, emit func(int)) error {
			if emit(n); n == 2 {
				return errOutage
			}
			return nil
		}).ToFunc("hook", func(ctx context.Context, _ string, _ int) error {
			if time.Sleep(3 * time.Second); ctx.Err() == nil {
				delivered.Add(1)
			}
			return ctx.Err()
		})
		start(t.Context(), t, topology, newStore(t), trident.WithBatchSize(1), trident.WithInFlight(1))
		time.Sleep(time.Minute)
		equal(t, delivered.Load(), 1)
	})
}

func TestSinkThatHangsIsReported(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed(1)
		in.ToFunc("hook", func(context.Context, string, int) error {
			time.Sleep(2 * time.Minute)
			return nil
		})
		h := start(t.Context(), t, topology, newStore(t))
		time.Sleep(time.Minute)
		failsWith(t, h.Health().Trouble, nil, "sink hook has been busy")
		time.Sleep(2 * time.Minute)
		equal(t, h.Health().Trouble, nil)
	})
}

func TestDatabaseReducerSeesSourceOrderAfterAMove(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed(upTo(3000)...)
		db, want := &database{rows: map[string]trident.Row[int]{}}, 0
		moved := trident.Values(trident.PartitionBy(in, ops.Self))
		trident.AggregateInto(trident.GroupBy(moved, func(int) string { return "k" }), "db", db, ops.Reducer(chain))
		drain(t, topology, newStore(t))
		for _, n := range upTo(3000) {
			want = chain(want, n)
		}
		equal(t, db.rows["k"].Value, want)

		trident.AggregateInto(trident.GroupBy(in, func(int) string { return "k" }), "again", db, ops.Sum[int]())
		_, err := topology.Plan()
		failsWith(t, err, batch.ErrInvalid, "only one writer")
	})
}

func refuseEven(out batch.Output[int], write func() error) error {
	refusals := batch.Refusals{}
	for i, n := range out.Records {
		if n%2 == 0 {
			refusals[i] = errors.New("it is even")
			break // As a database does, it names only the first.
		}
	}
	if len(refusals) > 0 {
		return refusals
	}
	return write()
}

func TestRefusedRowsAreSetAsideOnceWhereverItCrashes(t *testing.T) {
	for step, more := 0, true; more; step++ {
		topology, _, in := fed(upTo(7)...)
		out, store := tridenttest.NewSink[int](), newStore(t)
		in.To("out", hookedSink[int]{out, refuseEven})
		dead := collect(topology.DeadLetters(), "dead")
		more = crashAt(t, step, topology, store)
		drain(t, topology, store)

		equal(t, out.Records(), []int{1, 3, 5, 7})
		letter := func(record string) trident.DeadLetter {
			return trident.DeadLetter{Step: "sink out", Record: record, Error: "it is even"}
		}
		equal(t, dead.Records(), []trident.DeadLetter{letter("2"), letter("4"), letter("6")})
	}
}

func TestRefusedRowWithoutDeadLettersStopsTheTopology(t *testing.T) {
	topology, _, in := fed(1, 2)
	in.To("out", hookedSink[int]{tridenttest.NewSink[int](), refuseEven})
	failsWith(t, start(t.Context(), t, topology, newStore(t)).Wait(), batch.ErrBadRecord, "sink out", "it is even")
}

// database fails every third put, after one row.
type database struct {
	mu   sync.Mutex
	rows map[string]trident.Row[int]
	puts int
}

func (d *database) MultiGet(_ context.Context, keys []string) (map[string]trident.Row[int], error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	found := maps.Clone(d.rows)
	maps.DeleteFunc(found, func(key string, _ trident.Row[int]) bool { return !slices.Contains(keys, key) })
	return found, nil
}

func (d *database) MultiPut(_ context.Context, rows map[string]trident.Row[int]) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.puts++
	for key, row := range rows {
		if d.rows[key].Commit.TxID < row.Commit.TxID {
			d.rows[key] = row
		}
		if d.puts%3 == 1 {
			return errOutage
		}
	}
	return nil
}

func TestAggregateIntoADatabaseThatFailsPartWay(t *testing.T) {
	for name, agg := range map[string]ops.Aggregator[int, int]{"combiner": ops.Sum[int](), "reducer": ops.Reducer(func(a, b int) int { return a + b })} {
		t.Run(name, func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				db := &database{rows: map[string]trident.Row[int]{"a": {Value: 100}}}
				topology, feed, in := fed[trident.Pair[string, int]]()
				sums := trident.AggregateInto(in, "sums", db, agg)
				asks := tridenttest.NewFeed[string]()
				answers := collect(trident.Values(trident.StateQuery(trident.GroupBy(trident.From(topology, "asks", asks), ops.Self), sums)), "answers")
				kit := tridenttest.Start(t, topology)
				for range 4 {
					feed.Add(pair("a", 1), pair("b", 2), pair("a", 3), pair("c", 4))
					kit.FailCommit()
					kit.Restart()
				}
				asks.Add("a", "b", "c", "d")
				kit.Commit()
				equal(t, answers.Records(), []ops.Found[string, int]{
					{Record: "a", Value: 116, OK: true}, {Record: "b", Value: 8, OK: true}, {Record: "c", Value: 16, OK: true}, {Record: "d"},
				})

				stranger, _, in := fed(pair("a", 1))
				trident.AggregateInto(in, "sums", db, agg)
				failsWith(t, start(t.Context(), t, stranger, newStore(t)).Wait(), batch.ErrMismatch, "never delivered")
			})
		})
	}
}
