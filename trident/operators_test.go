package trident_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

type keyed = trident.Pair[string, int]

func TestStreamGroupedTwiceAndMergedHasEachCountTwice(t *testing.T) {
	topology, _, in := fed("a", "b", "a")
	count := func() trident.Grouped[string, int64] {
		return trident.AggregateByKey(trident.GroupBy(in, ops.Self), ops.Count[string]())
	}
	out := collect(trident.Merge(count(), count()), "out")
	tridenttest.Start(t, topology)
	sameRows(t, out.Records(), []trident.Pair[string, int64]{{Key: "a", Value: 2}, {Key: "a", Value: 2}, {Key: "b", Value: 1}, {Key: "b", Value: 1}})
}

func TestTwoShufflesCountEachRowOnce(t *testing.T) {
	topology, _, in := fed(upTo(1000)...)
	out := collect(trident.Aggregate(in.Shuffle().Shuffle(), ops.Count[int]()), "out")
	tridenttest.Start(t, topology)
	equal(t, out.Records(), []int64{1000})
}

func TestPlacement(t *testing.T) {
	for name, c := range map[string]struct {
		move  func(trident.Stream[int]) trident.Stream[int]
		sizes []int64
	}{
		"shuffle":     {func(s trident.Stream[int]) trident.Stream[int] { return s.Global().Peek(func(int) {}).Shuffle() }, []int64{12, 12, 12}},
		"global":      {trident.Stream[int].Global, []int64{36}},
		"broadcast":   {trident.Stream[int].Broadcast, []int64{36, 36, 36}},
		"parallelism": {func(s trident.Stream[int]) trident.Stream[int] { return s.Shuffle().Parallelism(6) }, []int64{6, 6, 6, 6, 6, 6}},
		"custom": {func(s trident.Stream[int]) trident.Stream[int] {
			return s.Partition(func(n int) int { return -min(n, 2) })
		}, []int64{1, 35}},
		"by key": {func(s trident.Stream[int]) trident.Stream[int] {
			return trident.Values(trident.PartitionBy(s, func(int) string { return "one" }))
		}, []int64{36}},
	} {
		t.Run(name, func(t *testing.T) {
			topology, _, in := fed(upTo(36)...)
			out := collect(trident.PartitionAggregate(c.move(in), ops.Count[int]()), "out")
			tridenttest.Start(t, topology)
			sameRows(t, out.Records(), c.sizes)
		})
	}
}

func TestJoins(t *testing.T) {
	type row = trident.Pair[string, ops.Joined[int, string]]
	both := func(l int, r string) row {
		return pair("b", ops.Joined[int, string]{Left: l, Right: r, HasLeft: true, HasRight: true})
	}
	inner := []row{both(2, "x"), both(2, "y"), both(3, "x"), both(3, "y")}
	onlyLeft, onlyRight := pair("a", ops.Joined[int, string]{Left: 1, HasLeft: true}), pair("c", ops.Joined[int, string]{Right: "z", HasRight: true})

	topology, _, left := fed(pair("a", 1), pair("b", 2), pair("b", 3))
	right := trident.From(topology, "right", tridenttest.NewFeed(pair("b", "x"), pair("c", "z"), pair("b", "y")))
	joins := map[*tridenttest.Sink[row]][]row{
		collect(trident.Join(left, right), "inner"):      inner,
		collect(trident.LeftJoin(left, right), "left"):   append([]row{onlyLeft}, inner...),
		collect(trident.RightJoin(left, right), "right"): append([]row{onlyRight}, inner...),
		collect(trident.FullJoin(left, right), "full"):   append([]row{onlyLeft, onlyRight}, inner...),
	}
	groups := collect(trident.Values(trident.CoGroup(left, right)), "groups")
	tridenttest.Start(t, topology)

	for out, want := range joins {
		sameRows(t, out.Records(), want)
	}
	sameRows(t, groups.Records(), []ops.Groups[int, string]{{Left: []int{1}}, {Left: []int{2, 3}, Right: []string{"x", "y"}}, {Right: []string{"z"}}})
}

func TestJoinOfNewValuesWithAPlainStream(t *testing.T) {
	topology, feed, in := fed(pair("a", 1))
	sums := trident.PersistentAggregate(in, "sums", ops.Sum[int]())
	out := collect(trident.MapValues(trident.Join(sums.NewValues(), in), func(j ops.Joined[int, int]) int { return 10*j.Left + j.Right }), "out")
	kit := tridenttest.Start(t, topology)
	feed.Add(pair("a", 2))
	kit.Commit()
	equal(t, out.Records(), []keyed{pair("a", 11), pair("a", 32)})
}

func TestStateQuerySeesItsOwnBatchAndNoLaterOne(t *testing.T) {
	topology, _, updates := fed(upTo(300)...)
	asks := trident.From(topology, "asks", tridenttest.NewFeed(upTo(300)...))
	found := trident.StateQuery(trident.GroupAll(asks), total(updates))
	out := collect(trident.Values(found), "out")
	drain(t, topology, newStore(t), trident.WithBatchSize(6), trident.WithInFlight(10))

	equal(t, len(out.Records()), 300)
	for _, f := range out.Records() {
		last := (f.Record + 2) / 3 * 3
		equal(t, f.Value, last*(last+1)/2)
	}
}

func TestStaticTablesAreReadInBulk(t *testing.T) {
	var calls atomic.Int64
	topology, _, in := fed(upTo(3000)...)
	byRest := trident.GroupBy(in, func(n int) int { return n % 3 })
	value := func(f ops.Found[int, string]) string { return f.Value }
	static := countBySelf(trident.Map(trident.Values(trident.StateQuery(byRest, trident.Static(map[int]string{1: "one"}))), value), "static")
	lookup := trident.Lookup[int, string](func(_ context.Context, keys []int) (map[int]string, error) {
		if calls.Add(1); len(keys) != 3 {
			t.Errorf("got the keys %v", keys)
		}
		return map[int]string{2: "two"}, nil
	})
	looked := countBySelf(trident.Map(trident.Values(trident.StateQuery(byRest, lookup)), value), "looked")
	kit := tridenttest.Start(t, topology)

	equal(t, tridenttest.Rows(kit, static), map[string]int64{"": 2000, "one": 1000})
	equal(t, tridenttest.Rows(kit, looked), map[string]int64{"": 2000, "two": 1000})
	equal(t, calls.Load(), 6)
}

func TestDeletesAndUpdatesApplyInSourceOrder(t *testing.T) {
	topology, feed, in := fed(pair("a", 1), pair("b", 1), pair("c", 1))
	sums := trident.PersistentAggregate(in.Filter(func(p keyed) bool { return p.Value != 0 }), "sums", ops.Sum[int]())
	trident.Delete(sums, in.Filter(func(p keyed) bool { return p.Value == 0 }))
	news := collect(sums.NewValues(), "news")
	kit := tridenttest.Start(t, topology)

	feed.Add(pair("a", 0), pair("a", 5), pair("b", 5), pair("b", 0), pair("unknown", 0))
	kit.Commit()
	kit.Restart()

	equal(t, tridenttest.Rows(kit, sums), map[string]int{"a": 5, "c": 1})
	equal(t, news.Records()[3:], []keyed{pair("a", 5)})
}

func TestKeyedFunctionReadsUpdatesAndDeletes(t *testing.T) {
	topology, feed, in := fed(pair("a", "x"), pair("a", "y"))
	trails, table := trident.EachWithState(in, "trails", func(_ context.Context, state trident.State[string, []string], page string, emit func(string)) error {
		trail, _ := state.Get()
		if page == "exit" {
			emit(state.Key() + ":" + strings.Join(trail, ">"))
			state.Delete()
		} else {
			state.Set(append(trail, page))
		}
		return nil
	})
	out := collect(trident.Values(trails), "out")
	kit := tridenttest.Start(t, topology)
	feed.Add(pair("b", "z"), pair("a", "exit"), pair("a", "w"), pair("b", "exit"))
	kit.Commit()

	equal(t, out.Records(), []string{"a:x>y", "b:z"})
	equal(t, tridenttest.Rows(kit, table), map[string][]string{"a": {"w"}})
}

func TestReducerSeesSourceOrderAfterAShuffle(t *testing.T) {
	topology, _, in := fed(upTo(20_000)...)
	last := trident.PersistentAggregate(trident.GroupBy(in.Shuffle().Peek(func(int) {}), func(n int) int { return n % 7 }), "last", ops.Reducer(func(last, n int) int {
		if n != last+7 && last != 0 {
			t.Errorf("%d follows %d", n, last)
		}
		return n
	}))
	equal(t, rows(t, drain(t, topology, newStore(t), trident.WithParallelism(5)), last)[1], 20_000)
}

func TestAccumulatorChangedInPlaceLeavesTheCommittedValueAlone(t *testing.T) {
	topology, feed, in := fed("a")
	sets := trident.PersistentAggregate(trident.GroupAll(in), "sets", ops.Distinct[string]())
	prepared, release := make(chan struct{}), make(chan struct{})
	var once sync.Once
	sets.NewValues().Peek(func(p trident.Pair[trident.All, ops.Set[string]]) {
		if len(p.Value) == 2 {
			once.Do(func() { close(prepared) })
			<-release
		}
	})
	kit := tridenttest.Start(t, topology)
	feed.Add("b")
	done := make(chan error)
	go func() { done <- kit.TryCommit() }()
	<-prepared
	got, _, err := sets.Get(t.Context(), kit.Handle(), trident.All{})
	close(release)
	must(t, err)
	must(t, <-done)
	equal(t, got, ops.Set[string]{"a": {}})
}
