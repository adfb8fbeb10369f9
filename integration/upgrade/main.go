// Upgrade is a program that both the first release and today's code can build. It reads lines "second user kind", and
// keeps windows, sessions and joins of them. It also sums the events of an inbox. All output goes to the directory out.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tine/tine/connect/filesink"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

type event struct {
	Second int64
	User   string
	Kind   string
}

func main() {
	t := trident.New("upgrade")
	events := trident.Each(trident.From(t, "lines", app.Input()), func(_ context.Context, line string, emit func(event)) error {
		var e event
		_, err := fmt.Sscan(line, &e.Second, &e.User, &e.Kind)
		emit(e)
		return trident.BadRecord(err)
	})
	user := func(e event) string { return e.User }
	seconds := ops.On(func(e event) int64 { return e.Second }, ops.Sum[int64]())
	trident.PersistentAggregate(trident.GroupBy(events, user), "totals", seconds)
	trident.PersistentAggregate(trident.GroupBy(trident.NewInbox[event](t, "notes").Events(), user), "noted", seconds)

	clock := trident.EventTime(func(e event) time.Time { return time.Unix(1_700_000_000+e.Second, 0) }).Lag(10 * time.Second)
	users, keep := trident.GroupBy(events, user), trident.KeepFor(time.Minute)
	of := func(kind string) trident.Side[string, event] {
		return trident.By(users.Filter(func(p trident.Pair[string, event]) bool { return p.Value.Kind == kind }), clock)
	}
	trident.Merge(
		shown("tumbling", trident.Window(users, "tumbling", clock, ops.Tumbling(time.Minute), keep, seconds).Results),
		shown("sliding", trident.Window(users, "sliding", clock, ops.Sliding(time.Minute, 20*time.Second), keep, seconds).Results),
		shown("sessions", trident.SessionWindow(users, "sessions", clock, 15*time.Second, keep, seconds).Results),
		shown("interval", trident.IntervalJoin(of("view").Outer(), of("click"), "interval", 0, 30*time.Second).Results),
		shown("as-of", trident.AsOfJoin(of("click"), of("view"), "as-of").Results),
	).To("out", filesink.Lines("out"))
	app.Main(t)
}

func shown[T any](step string, s trident.Stream[T]) trident.Stream[string] {
	return trident.Map(s, func(record T) string { return fmt.Sprint(step, " ", record) })
}
