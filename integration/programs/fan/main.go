// Fan is the benchmark's job for what the leader pays for the keys of other workers. The line "500" counts
// 500 keys once each. As the leader of three workers, a process neither makes nor owns any of them.
package main

import (
	"context"
	"slices"
	"strconv"

	"github.com/tine/tine/integration/programs/fan/far"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

func main() {
	t := trident.New("fan")
	// A step with state runs where its key is, whichever worker has read the line.
	home := slices.Collect(far.Keys(1))[0]
	lines := trident.GroupBy(trident.From(t, "lines", app.Input()), func(string) string { return home })
	keys, _ := trident.EachWithState(lines, "home", fanOut)
	trident.PersistentAggregate(trident.GroupBy(trident.Values(keys), ops.Self), "counts", ops.Count[string]())
	app.Main(t)
}

func fanOut(_ context.Context, _ trident.State[string, int], line string, emit func(string)) error {
	n, err := strconv.Atoi(line)
	if err != nil {
		return trident.BadRecord(err)
	}
	for key := range far.Keys(n) {
		emit(key)
	}
	return nil
}
