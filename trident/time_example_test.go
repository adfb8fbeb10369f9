package trident_test

import (
	"context"
	"fmt"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// action is something that a user did, some minutes after noon.
type action struct {
	User   string
	Minute int
}

func (a action) user() string  { return a.User }
func (a action) at() time.Time { return time.Date(2020, 3, 1, 12, a.Minute, 0, 0, time.UTC) }

func showWindow(_ context.Context, _ string, p trident.Pair[string, ops.Result[int64]]) error {
	w := p.Value.Window
	_, err := fmt.Println(p.Key, w.Start.Format("15:04"), w.End.Format("15:04"), p.Value.Value)
	return err
}

func ExampleWindow() {
	t := trident.New("clicks")
	clicks := trident.From(t, "clicks", tridenttest.NewFeed(action{"ada", 1}, action{"ada", 11}, action{"ada", 9}))
	clock := trident.EventTime(action.at).Lag(5 * time.Minute)
	counts := trident.Window(trident.GroupBy(clicks, action.user), "counts", clock,
		ops.Tumbling(10*time.Minute), trident.KeepFor(time.Hour), ops.Count[action]())
	counts.Results.ToFunc("show", showWindow)
	run(t)
	// Unordered output:
	// ada 12:00 12:10 2
	// ada 12:10 12:20 1
}

func ExampleSessionWindow() {
	t := trident.New("clicks")
	clicks := trident.From(t, "clicks", tridenttest.NewFeed(action{"ada", 0}, action{"ada", 8}, action{"ada", 30}))
	visits := trident.SessionWindow(trident.GroupBy(clicks, action.user), "visits", trident.EventTime(action.at),
		10*time.Minute, trident.KeepFor(time.Hour), ops.Count[action]())
	visits.Results.ToFunc("show", showWindow)
	run(t)
	// Unordered output:
	// ada 12:00 12:18 2
	// ada 12:30 12:40 1
}

// Bob's timer is not due when the input ends, so it waits for a later run.
func ExampleEachWithTimer() {
	type state = trident.TimedState[string, action]
	t := trident.New("clicks")
	clicks := trident.From(t, "clicks", tridenttest.NewFeed(action{"ada", 0}, action{"ada", 5}, action{"bob", 20}))
	silent, _ := trident.EachWithTimer(trident.GroupBy(clicks, action.user), "last", trident.EventTime(action.at),
		func(_ context.Context, s state, _ action, _ func(string)) error {
			s.SetTimer(s.Time().Add(10 * time.Minute))
			return nil
		},
		func(_ context.Context, s state, emit func(string)) error {
			emit(s.Key() + " timed out at " + s.Time().Format("15:04"))
			return nil
		})
	trident.Values(silent).ToFunc("show", show)
	run(t)
	// Output: ada timed out at 12:15
}

func ExampleIntervalJoin() {
	t := trident.New("shop")
	orders := trident.From(t, "orders", tridenttest.NewFeed(action{"ada", 0}, action{"bob", 1}))
	payments := trident.From(t, "payments", tridenttest.NewFeed(action{"ada", 4}, action{"bob", 30}))
	clock := trident.EventTime(action.at).Lag(time.Minute)
	paid := trident.IntervalJoin(
		trident.By(trident.GroupBy(orders, action.user), clock).Outer(),
		trident.By(trident.GroupBy(payments, action.user), clock),
		"waiting", 0, 10*time.Minute)
	trident.Map(trident.Values(paid.Results), func(j ops.Joined[action, action]) string {
		return fmt.Sprintf("%s paid in time: %t", j.Left.User, j.HasRight)
	}).ToFunc("show", show)
	run(t)
	// Unordered output:
	// ada paid in time: true
	// bob paid in time: false
}
