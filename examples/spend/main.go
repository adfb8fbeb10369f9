// Spend sums lines of the form "user,cents" by user, exactly once. A semicolon or a tab may stand for the comma.
//
//	go run ./examples/spend --input payments.csv --drain
//	go run ./cmd/tine state dump --topology spend --table totals
//
// Without --drain it follows the file, and answers the query "total" with a user's sum:
//
//	curl localhost:3774/drpc/total/ada
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

func main() {
	t := trident.New("spend")
	lines := trident.From(t, "lines", app.Input())
	payments := trident.Each(lines, parse).Named("parse")
	totals := trident.PersistentAggregate(payments, "totals", ops.Sum[int64]())

	trident.NewQuery(t, "total", func(user trident.Stream[string]) trident.Stream[int64] {
		found := trident.StateQuery(trident.GroupBy(user, strings.TrimSpace), totals)
		return trident.Aggregate(trident.FoundValues(found), ops.Sum[int64]())
	})

	var malformed atomic.Int64
	t.DeadLetters().ToFunc("log", func(_ context.Context, _ string, letter trident.DeadLetter) error {
		slog.Warn("set aside a line", "place", letter.Place, "error", letter.Error)
		malformed.Add(1)
		return nil
	})

	app.Main(t, func(_ context.Context, h *trident.Handle) error {
		if malformed.Load() > 0 && !sawPayment.Load() {
			return errors.New("no line of this run was a payment: each must be a user, a comma, a semicolon or a tab, and whole cents")
		}
		_, err := fmt.Printf("lines read in this run: %d\ndead letters in this run: %d\n", h.Health().Records, malformed.Load())
		return err
	})
}

// sawPayment tells input in another format from input with some bad lines.
var sawPayment atomic.Bool

// parse emits a line's cents, with the user for a key. It skips empty rows.
func parse(_ context.Context, line string, emit func(trident.Pair[string, int64])) error {
	user, amount, ok := split(line)
	user = strings.TrimSpace(user)
	amount = strings.TrimSpace(amount)
	switch {
	case user == "" && amount == "":
		return nil
	case !ok || user == "":
		return trident.BadRecord(errors.New("the line is not of the form user,cents"))
	case user == "Total" || user == "TOTAL":
		return trident.BadRecord(errors.New("the line is a spreadsheet's total, and no payment"))
	}
	cents, err := strconv.ParseInt(amount, 10, 64)
	if err != nil {
		return trident.BadRecord(fmt.Errorf("%.40q is not a whole number of cents", amount))
	}
	if !sawPayment.Load() { // Writing it for every line would slow the other tasks.
		sawPayment.Store(true)
	}
	emit(trident.Pair[string, int64]{Key: user, Value: cents})
	return nil
}
