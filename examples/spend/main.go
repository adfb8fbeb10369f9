// Spend sums lines of the form "user,cents" by user, exactly once.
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
	"encoding/csv"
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
		slog.Warn("set aside a malformed line", "place", letter.Place, "error", letter.Error)
		malformed.Add(1)
		return nil
	})

	app.Main(t, func(_ context.Context, h *trident.Handle) error {
		_, err := fmt.Printf("lines read in this run: %d\ndead letters in this run: %d\n", h.Health().Records, malformed.Load())
		return err
	})
}

// parse emits a line's cents, with the user for a key. It skips empty rows.
func parse(_ context.Context, line string, emit func(trident.Pair[string, int64])) error {
	user, amount, ok := strings.Cut(line, ",")
	if strings.Contains(line, `"`) {
		fields, err := csv.NewReader(strings.NewReader(line)).Read()
		if ok = err == nil && len(fields) == 2; ok {
			user, amount = fields[0], fields[1]
		}
	}
	user, amount = strings.TrimSpace(user), strings.TrimSpace(amount)
	switch {
	case user == "" && amount == "":
		return nil
	case !ok || user == "":
		return trident.BadRecord(errors.New("the line is not of the form user,cents"))
	}
	cents, err := strconv.ParseInt(amount, 10, 64)
	if err != nil {
		return trident.BadRecord(fmt.Errorf("%.40q is not a whole number of cents", amount))
	}
	emit(trident.Pair[string, int64]{Key: user, Value: cents})
	return nil
}
