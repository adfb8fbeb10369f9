package trident_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func sumOfCounts(topology *trident.Topology, counts trident.Table[string, int64]) trident.Query[string, int64] {
	return trident.NewQuery(topology, "words", func(args trident.Stream[string]) trident.Stream[int64] {
		found := trident.StateQuery(trident.GroupBy(trident.FlatMap(args, strings.FieldsSeq), ops.Self), counts)
		return trident.Aggregate(trident.FoundValues(found), ops.Sum[int64]())
	})
}

func call[A, R any](t *testing.T, h *trident.Handle, q trident.Query[A, R], arg A) []R {
	t.Helper()
	reply, err := q.Call(t.Context(), h, arg)
	must(t, err)
	return reply.Result
}

func TestQueryMatchesTheBatchesCommittedSoFar(t *testing.T) {
	topology, feed, in := fed[string]()
	words := sumOfCounts(topology, wordCount(in))
	kit := tridenttest.Start(t, topology, trident.WithParallelism(6))
	for _, step := range []struct {
		lines []string
		want  query.Reply[int64]
	}{
		{nil, query.Reply[int64]{}},
		{[]string{"the sea the sky"}, query.Reply[int64]{TxID: 1, Result: 5}},
		{nil, query.Reply[int64]{TxID: 1, Result: 5}},
		{[]string{"", "a sea"}, query.Reply[int64]{TxID: 2, Result: 6}},
	} {
		feed.Add(step.lines...)
		kit.Commit()
		got, err := words.CallOne(t.Context(), kit.Handle(), "the sea unknown the")
		must(t, err)
		equal(t, got, step.want)
	}
}

func TestQueryAggregatesNoRecordsToZeroOrNothing(t *testing.T) {
	topology := trident.New("test")
	split := func(args trident.Stream[string]) trident.Stream[string] {
		return trident.FlatMap(args, strings.FieldsSeq).Shuffle().Peek(func(string) {}).Parallelism(2)
	}
	count := trident.NewQuery(topology, "count", func(args trident.Stream[string]) trident.Stream[int64] {
		return trident.Aggregate(split(args), ops.Count[string]())
	})
	least := trident.NewQuery(topology, "least", func(args trident.Stream[string]) trident.Stream[string] {
		return trident.Aggregate(split(args), ops.Min[string]())
	})
	h := tridenttest.Start(t, topology).Handle()

	equal(t, call(t, h, count, ""), []int64{0})
	equal(t, call(t, h, count, "a b c"), []int64{3})
	equal(t, call(t, h, least, ""), []string{})
	_, err := least.CallOne(t.Context(), h, "")
	failsWith(t, err, nil, "has 0 rows")
}

func TestQueriesUseTheOperatorsOfStreams(t *testing.T) {
	type words = trident.Stream[string]
	grouped := func(s words) trident.Grouped[string, string] {
		return trident.GroupBy(trident.FlatMap(s, strings.FieldsSeq), ops.Self)
	}
	count := func(s words) trident.Grouped[string, int64] {
		return trident.AggregateByKey(grouped(s), ops.Count[string]())
	}
	show := func(p trident.Pair[string, int64]) string { return fmt.Sprint(p.Key, p.Value) }
	for name, c := range map[string]struct {
		build func(words) words
		want  []string
	}{
		"the argument": {func(s words) words { return s }, []string{"a b a"}},
		"fork and merge": {func(s words) words {
			return trident.Merge(trident.FlatMap(s, strings.FieldsSeq), trident.Map(s, func(s string) string { return strconv.Itoa(len(s)) }))
		}, []string{"a", "b", "a", "5"}},
		"grouped twice": {func(s words) words { return trident.Map(trident.Merge(count(s), count(s)), show) }, []string{"a2", "a2", "b1", "b1"}},
		"two shuffles": {func(s words) words {
			n := trident.Aggregate(trident.FlatMap(s, strings.FieldsSeq).Shuffle().Shuffle(), ops.Count[string]())
			return trident.Map(n, func(n int64) string { return fmt.Sprint(n) })
		}, []string{"3"}},
		"join": {func(s words) words {
			return trident.Map(trident.MapValues(trident.Join(grouped(s.Shuffle()), count(s)), func(j ops.Joined[string, int64]) int64 { return j.Right }), show)
		}, []string{"a2", "a2", "b1"}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, tasks := range []int{1, 4} {
				topology := trident.New("test")
				q := trident.NewQuery(topology, "q", c.build)
				sameRows(t, call(t, tridenttest.Start(t, topology, trident.WithParallelism(tasks)).Handle(), q, "a b a"), c.want)
			}
		})
	}
}

func TestQueryRowsKeepTheirOrder(t *testing.T) {
	topology, _, in := fed(upTo(3000)...)
	counts := countBySelf(in, "counts")
	lookUp := func(args trident.Stream[[]int]) trident.Stream[int] {
		found := trident.StateQuery(trident.GroupBy(trident.FlatMap(args, slices.Values[[]int]), ops.Self), counts)
		return trident.Map(trident.Values(found), func(f ops.Found[int, int64]) int { return f.Record * int(f.Value) })
	}
	asked := trident.NewQuery(topology, "asked", lookUp)
	top := trident.NewQuery(topology, "top", func(args trident.Stream[[]int]) trident.Stream[int] {
		return trident.FlatMap(trident.Aggregate(lookUp(args), ops.Top(3, cmp.Compare[int])), slices.Values[[]int]).Shuffle().Peek(func(int) {})
	})
	gathered := trident.NewQuery(topology, "gathered", func(args trident.Stream[[]int]) trident.Stream[int] {
		return lookUp(args).Global().Filter(func(int) bool { return true })
	})
	h := tridenttest.Start(t, topology, trident.WithParallelism(5)).Handle()
	keys := rand.New(rand.NewPCG(1, 1)).Perm(3000)
	equal(t, call(t, h, asked, keys), keys)
	equal(t, call(t, h, gathered, keys), keys)
	equal(t, call(t, h, top, keys), []int{2999, 2998, 2997})
}

type transfer struct{ From, To, Cents int }

func TestTotalNeverMovesUnderTransfersAndFailures(t *testing.T) {
	const accounts = 300
	for name, cache := range map[string]int{"roomy cache": 64 << 20, "tiny cache": 1} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(13, 13))
			transfers := make([]transfer, 3000)
			for i := range transfers {
				transfers[i] = transfer{random.IntN(accounts), random.IntN(accounts), 1 + random.IntN(1000)}
			}
			topology, _, in := fed(transfers...)
			// The two sides are in two tables, so the total also needs both at one txid.
			side := func(name string, of func(transfer) record) trident.Table[int, int] {
				return trident.PersistentAggregate(trident.Map(in, of), name, ops.Sum[int]())
			}
			debits := side("debits", func(x transfer) record { return pair(x.From, -x.Cents) })
			credits := side("credits", func(x transfer) record { return pair(x.To, x.Cents) })
			balances := trident.PersistentAggregate(trident.FlatMap(in, func(x transfer) iter.Seq[record] {
				return slices.Values([]record{pair(x.From, -x.Cents), pair(x.To, x.Cents)})
			}), "balances", ops.Sum[int]())
			sum := trident.NewQuery(topology, "total", func(pause trident.Stream[time.Duration]) trident.Stream[int] {
				all := trident.FlatMap(pause.Peek(time.Sleep), func(time.Duration) iter.Seq[int] { return slices.Values(rand.Perm(accounts)) })
				read := func(table trident.Table[int, int]) trident.Stream[int] {
					return trident.FoundValues(trident.StateQuery(trident.GroupBy(all, ops.Self), table))
				}
				return trident.Aggregate(trident.Merge(read(debits), read(balances), read(credits)), ops.Sum[int]())
			})
			var writes atomic.Int64
			store := flaky(newStore(t), func() int { return int(writes.Add(1) % 31) })
			h := start(t.Context(), t, topology, store, trident.WithDrain(), trident.WithBatchSize(40), trident.WithCacheSize(cache))

			var readers sync.WaitGroup
			var seen sync.Map
			for _, pause := range []time.Duration{0, time.Millisecond, 20 * time.Millisecond} {
				readers.Go(func() {
					for last := batch.TxID(0); !h.Health().Stopped; {
						reply, err := sum.CallOne(t.Context(), h, pause)
						if err != nil || reply.Result != 0 || reply.TxID < last {
							t.Errorf("after txid %d: %+v, %v", last, reply, err)
							return
						}
						last = reply.TxID
						seen.Store(last, true)
					}
				})
			}
			readers.Wait()
			must(t, h.Wait())
			txids := 0
			for range seen.Range {
				txids++
			}
			if txids < 3 {
				t.Errorf("the queries saw only %d txids", txids)
			}
		})
	}
}

func TestQueriesAndBatchesNeverWaitForEachOther(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		batchGate, queryGate := make(chan struct{}), make(chan struct{})
		topology, feed, in := fed("a")
		counts := countBySelf(in, "counts")
		counts.NewValues().Peek(func(p trident.Pair[string, int64]) {
			if p.Value == 2 {
				<-batchGate
			}
		})
		words := sumOfCounts(topology, counts)
		slow := trident.NewQuery(topology, "slow", func(args trident.Stream[string]) trident.Stream[int64] {
			return trident.FoundValues(trident.StateQuery(trident.GroupBy(args.Peek(func(string) { <-queryGate }), ops.Self), counts))
		})
		kit := tridenttest.Start(t, topology, trident.WithCacheSize(1))
		h := kit.Handle()
		var waiting sync.WaitGroup
		waiting.Go(func() {
			reply, err := slow.CallOne(t.Context(), h, "a")
			equal(t, err, nil)
			equal(t, reply, query.Reply[int64]{TxID: 1, Result: 1})
		})

		feed.Add("a")
		go func() { _ = h.CatchUp(t.Context()) }()
		synctest.Wait()
		equal(t, call(t, h, words, "a"), []int64{1})

		close(batchGate)
		for range 5 {
			kit.Commit()
			feed.Add("a")
			time.Sleep(time.Minute)
		}
		equal(t, call(t, h, words, "a"), []int64{6})
		close(queryGate)
		waiting.Wait()
	})
}

func TestFailureOfAQueryIsItsCallersAlone(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, feed, in := fed(1)
		sum, dead := total(in), collect(topology.DeadLetters(), "dead")
		risky := trident.NewQuery(topology, "risky", func(args trident.Stream[string]) trident.Stream[string] {
			return trident.Each(args.Broadcast(), func(_ context.Context, arg string, emit func(string)) error {
				switch emit(arg); arg {
				case "panic":
					panic("boom")
				case "exit":
					runtime.Goexit()
				case "bad":
					return trident.BadRecord(errors.New("no such thing"))
				case "outage":
					return errOutage
				case "hang":
					time.Sleep(time.Hour)
				}
				return nil
			})
		})
		kit := tridenttest.Start(t, topology, trident.WithBatchTimeout(time.Minute))
		for arg, kind := range map[string]error{"panic": nil, "exit": nil, "bad": query.ErrArgument, "outage": batch.ErrTransient, "hang": context.DeadlineExceeded} {
			_, err := risky.Call(t.Context(), kit.Handle(), arg)
			failsWith(t, err, kind, "query risky")
		}
		equal(t, call(t, kit.Handle(), risky, "ok"), []string{"ok", "ok", "ok"})
		feed.Add(2)
		kit.Commit()
		equal(t, tridenttest.Rows(kit, sum)[trident.All{}], 3)
		equal(t, len(dead.Records()), 0)
		time.Sleep(time.Hour)
	})
}

func TestQueriesShareTheirPerTaskValuesInTurn(t *testing.T) {
	var opened, closed atomic.Int64
	client := trident.PerTask(func(ctx context.Context) (context.Context, error) { opened.Add(1); return ctx, nil }, func(context.Context) error { closed.Add(1); return nil })
	topology := trident.New("test")
	q := trident.NewQuery(topology, "q", func(args trident.Stream[int]) trident.Stream[int] {
		return trident.Each(args, func(ctx context.Context, _ int, _ func(int)) error {
			lifetime, err := client.Get(ctx)
			return cmp.Or(err, lifetime.Err())
		})
	})
	h := start(t.Context(), t, topology, newStore(t))
	for range 10 {
		call(t, h, q, 0)
	}
	must(t, h.Close())
	equal(t, []int64{opened.Load(), closed.Load()}, []int64{1, 1})
	call(t, h, q, 0)
	equal(t, closed.Load(), 2)
}

func TestMistakesInQueriesAreReported(t *testing.T) {
	topology, _, in := fed(1)
	same := func(args trident.Stream[int]) trident.Stream[int] { return args }
	trident.NewQuery(topology, "twice", same)
	trident.NewQuery(topology, "twice", same)
	trident.NewQuery(topology, "mixes", func(args trident.Stream[int]) trident.Stream[int] { return trident.Merge(args, in) })
	trident.NewQuery(topology, "writes", func(args trident.Stream[int]) trident.Stream[int] {
		total(args)
		collect(args, "out")
		return args
	})
	_, err := topology.Plan()
	failsWith(t, err, batch.ErrInvalid, `query "twice" already`, `joins query "mixes"`, "cannot have a table", "cannot have a sink", "query_test.go:")
}

func TestAwaitEndsAtTheCommitOrTheEnd(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, feed, in := fed(1)
		total(in)
		kit, ended := tridenttest.Start(t, topology), make(chan error, 2)
		for _, txid := range []batch.TxID{2, 3} {
			go func() { ended <- kit.Handle().Await(t.Context(), txid) }()
		}
		synctest.Wait()
		equal(t, len(ended), 0)
		feed.Add(1)
		kit.Commit()
		must(t, <-ended)
		must(t, kit.Handle().Close())
		failsWith(t, <-ended, batch.ErrTransient, "txid 3", "stopped")
	})
}

func TestSetUpThatBlocksEndsWithItsQuery(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		var ended atomic.Bool
		client := trident.PerTask(func(ctx context.Context) (int, error) {
			<-ctx.Done()
			ended.Store(true)
			return 0, ctx.Err()
		}, nil)
		topology := trident.New("test")
		q := trident.NewQuery(topology, "q", func(args trident.Stream[int]) trident.Stream[int] {
			return trident.Each(args, func(ctx context.Context, _ int, _ func(int)) error {
				_, err := client.Get(ctx)
				return err
			})
		})
		_, err := q.Call(t.Context(), start(t.Context(), t, topology, newStore(t)), 0)
		failsWith(t, err, context.DeadlineExceeded)
		synctest.Wait()
		equal(t, ended.Load(), true)
	})
}
