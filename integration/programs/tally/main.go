// Tally sums lines of the form "USER,AMOUNT", and keeps its dead letters. An amount that is no number is a bad record
// until there is a file named "mended", and then counts as 1. Only the table "lines" has a step that follows it.
package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

func add(_ context.Context, sum trident.State[string, int64], line string, _ func(struct{})) error {
	_, text, _ := strings.Cut(line, ",")
	amount, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		if _, err := os.Stat("mended"); err != nil {
			return trident.BadRecord(fmt.Errorf("%s is no amount", text))
		}
		amount = 1
	}
	before, _ := sum.Get()
	sum.Set(before + amount)
	return nil
}

func main() {
	t := trident.New("tally")
	t.KeepDeadLetters()
	byUser := trident.GroupBy(trident.From(t, "input", app.Input()), func(line string) string {
		user, _, _ := strings.Cut(line, ",")
		return user
	})
	trident.EachWithState(byUser, "sums", add)
	lines := trident.PersistentAggregate(byUser, "lines", ops.Count[string]())
	trident.Values(trident.Changes(lines)).ToFunc("ignore", func(context.Context, string, ops.Change[int64]) error { return nil })
	app.Main(t)
}
