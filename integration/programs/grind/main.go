// Grind is the benchmark's job that is bound by its own function. It hashes each line many
// times over, and counts the lines by the first byte of the result.
package main

import (
	"github.com/tine/tine/integration/programs/grind/digest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

func main() {
	t := trident.New("grind")
	digests := trident.Map(trident.From(t, "lines", app.Input()), digest.Of)
	trident.PersistentAggregate(trident.GroupBy(digests, ops.Self), "counts", ops.Count[string]())
	app.Main(t)
}
