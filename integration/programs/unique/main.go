// Unique is the benchmark's job for a table that keeps growing. It counts the lines that it has not seen before.
package main

import (
	"context"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

func main() {
	t := trident.New("unique")
	ids := trident.MapValues(trident.GroupBy(trident.From(t, "lines", app.Input()), ops.Self), func(string) struct{} { return struct{}{} })
	firsts, _ := trident.EachWithState(ids, "seen", func(_ context.Context, seen trident.State[string, bool], _ struct{}, emit func(struct{})) error {
		if _, known := seen.Get(); !known {
			seen.Set(true)
			emit(struct{}{})
		}
		return nil
	})
	trident.PersistentAggregate(trident.GroupBy(trident.Values(firsts), func(struct{}) string { return "ids" }), "count", ops.Count[struct{}]())
	app.Main(t)
}
