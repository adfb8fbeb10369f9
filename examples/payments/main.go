// Payments is the program of the tutorial. It reads lines of the form
// "id user cents", drops repeated ids, sums by user, and reports large totals.
//
//	go run ./examples/payments --input payments.txt --drain
package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

func main() {
	t, _ := build(app.Input())
	app.Main(t)
}

type payment struct {
	ID, User string
	Cents    int64
}

func build(input batch.Source[string]) (*trident.Topology, trident.Table[string, int64]) {
	t := trident.New("payments")
	lines := trident.From(t, "lines", input)
	payments := trident.Each(lines, parse).Named("parse")

	byID := trident.GroupBy(payments, func(p payment) string { return p.ID })
	unique, _ := trident.EachWithState(byID, "seen", firstOnly)

	byUser := trident.GroupBy(trident.Values(unique), func(p payment) string { return p.User })
	cents := func(p payment) int64 { return p.Cents }
	totals := trident.PersistentAggregate(byUser, "totals", ops.On(cents, ops.Sum[int64]()))

	large := totals.NewValues().Filter(func(p trident.Pair[string, int64]) bool { return p.Value >= 10_000 })
	large.ToFunc("alerts", func(_ context.Context, _ string, p trident.Pair[string, int64]) error {
		_, err := fmt.Printf("%q has spent %d cents\n", p.Key, p.Value)
		return err
	})

	t.DeadLetters().ToFunc("rejects", func(_ context.Context, _ string, letter trident.DeadLetter) error {
		_, err := fmt.Printf("rejected %s: %s\n", letter.Place, letter.Error)
		return err
	})
	return t, totals
}

func parse(_ context.Context, line string, emit func(payment)) error {
	fields := strings.Fields(line)
	if len(fields) == 0 {
		return nil
	}
	if len(fields) != 3 {
		return trident.BadRecord(fmt.Errorf("want 3 fields, got %d", len(fields)))
	}
	cents, err := strconv.ParseInt(fields[2], 10, 64)
	if err != nil {
		return trident.BadRecord(err)
	}
	emit(payment{ID: fields[0], User: fields[1], Cents: cents})
	return nil
}

func firstOnly(_ context.Context, seen trident.State[string, bool], p payment, emit func(payment)) error {
	if _, ok := seen.Get(); !ok {
		seen.Set(true)
		emit(p)
	}
	return nil
}
