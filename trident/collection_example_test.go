package trident_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func ExampleNewListTable() {
	t := trident.New("clicks")
	clicks := trident.From(t, "clicks", tridenttest.NewFeed(action{"ada", 1}, action{"ada", 2}, action{"ada", 3}))
	byUser := trident.GroupBy(clicks, action.user)

	recent := trident.NewListTable[string, action](t, "recent")
	trident.EachWithState(byUser, "users", func(_ context.Context, user trident.State[string, int], a action, _ func(int)) error {
		list := recent.Of(user)
		list.Append(a)
		list.DropFirst(list.Len() - 2)
		return nil
	}, recent)

	run(t, func(h *trident.Handle) {
		page, err := recent.Page(context.Background(), h, "ada", query.Entries[int64]{Backward: true})
		fmt.Println(page.Rows, err)
	})
	// Output: [{2 {ada 3}} {1 {ada 2}}] <nil>
}

// Each click is told how many others its user has had in the ten minutes before.
func ExampleNewMapTable() {
	t := trident.New("clicks")
	clicks := trident.From(t, "clicks", tridenttest.NewFeed(action{"ada", 1}, action{"ada", 5}, action{"ada", 12}, action{"ada", 30}))

	times := trident.NewMapTable[string, time.Time, bool](t, "times")
	others, _ := trident.EachWithState(trident.GroupBy(clicks, action.user), "users",
		func(_ context.Context, user trident.State[string, int], a action, emit func(int)) error {
			seen := times.Of(user)
			seen.DeleteBefore(a.at().Add(-10 * time.Minute))
			emit(seen.Len())
			seen.Set(a.at(), true)
			return nil
		}, times)
	trident.Values(others).ToFunc("show", show)
	run(t)
	// Output:
	// 0
	// 1
	// 1
	// 0
}

func ExampleCountDistinct() {
	t := trident.New("clicks")
	clicks := trident.From(t, "clicks", tridenttest.NewFeed(action{"ada", 1}, action{"bob", 2}, action{"ada", 3}))
	visitors := trident.CountDistinct(trident.GroupAll(trident.Map(clicks, action.user)), "visitors")
	run(t, func(h *trident.Handle) {
		fmt.Println(visitors.Get(context.Background(), h, trident.All{}))
	})
	// Output: 2 true <nil>
}

func ExampleJoinStreams() {
	t := trident.New("shop")
	orders := trident.GroupBy(trident.From(t, "orders", tridenttest.NewFeed(action{"ada", 0}, action{"bob", 1})), action.user)
	refunds := trident.GroupBy(trident.From(t, "refunds", tridenttest.NewFeed(action{"ada", 40_000})), action.user)
	trident.Values(trident.JoinStreams(orders, refunds, "refunded", trident.KeepForever())).ToFunc("show", show)
	run(t)
	// Output: {Left:{User:ada Minute:0} Right:{User:ada Minute:40000} HasLeft:true HasRight:true}
}

func ExampleWindowRecords() {
	t := trident.New("clicks")
	clicks := trident.From(t, "clicks", tridenttest.NewFeed(action{"ada", 9}, action{"ada", 1}, action{"ada", 2}))
	middle := trident.WindowRecords(trident.GroupBy(clicks, action.user), "middle", trident.EventTime(action.at).Lag(time.Hour),
		ops.Tumbling(10*time.Minute), trident.KeepFor(0),
		func(_ string, _ ops.Window, clicks iter.Seq[action]) (int64, error) {
			all := slices.Collect(clicks)
			return int64(all[len(all)/2].Minute), nil
		})
	middle.Results.ToFunc("show", showWindow)
	run(t)
	// Output: ada 12:00 12:10 2
}

// It is noon on the first of March in UTC. Each user's day is shown in UTC too.
func ExampleZonedWindow() {
	zones := map[string]*time.Location{"ada": time.FixedZone("", -5*60*60), "bob": time.FixedZone("", 9*60*60)}
	t := trident.New("clicks")
	clicks := trident.From(t, "clicks", tridenttest.NewFeed(action{"ada", 0}, action{"bob", 0}, action{"ada", 200}, action{"bob", 200}))
	days := trident.ZonedWindow(trident.GroupBy(clicks, action.user), "days", trident.EventTime(action.at),
		ops.Days, func(user string) (*time.Location, error) { return zones[user], nil }, trident.KeepFor(time.Hour), ops.Count[action]())
	days.Results.ToFunc("show", showWindow)
	run(t)
	// Unordered output:
	// ada 05:00 05:00 2
	// bob 15:00 15:00 1
	// bob 15:00 15:00 1
}

func ExampleEachInOrder() {
	t := trident.New("clicks")
	clicks := trident.From(t, "clicks", tridenttest.NewFeed(action{"ada", 3}, action{"ada", 1}, action{"ada", 2}))
	sorted := trident.EachInOrder(trident.GroupBy(clicks, action.user), "minutes", trident.EventTime(action.at).Lag(5*time.Minute),
		func(_ context.Context, s trident.TimedState[string, []int], a action, _ func(int)) error {
			minutes, _ := s.Get()
			s.Set(append(minutes, a.Minute))
			return nil
		}, nil)
	run(t, func(h *trident.Handle) {
		fmt.Println(sorted.Table.Get(context.Background(), h, "ada"))
	})
	// Output: [1 2 3] true <nil>
}
