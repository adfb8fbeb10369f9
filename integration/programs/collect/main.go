// Collect is the benchmark's job for many rows under one key. The line "append ann 12" adds a payment
// of 12 cents to ann's list, and "set ann 12" puts one in her map, with 12 for its key.
package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

type order struct {
	Append bool
	User   string
	Cents  int64
}

type payment struct {
	Cents    int64
	Merchant string
	At       time.Time
}

func parse(_ context.Context, line string, emit func(order)) error {
	verb, rest, _ := strings.Cut(line, " ")
	user, number, _ := strings.Cut(rest, " ")
	cents, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return trident.BadRecord(fmt.Errorf("the cents: %w", err))
	}
	emit(order{verb == "append", user, cents})
	return nil
}

func main() {
	t := trident.New("collect")
	orders := trident.GroupBy(trident.Each(trident.From(t, "lines", app.Input()), parse), func(o order) string { return o.User })

	lists := trident.NewListTable[string, payment](t, "lists")
	maps := trident.NewMapTable[string, int64, int64](t, "maps")
	trident.EachWithState(orders, "rows", func(_ context.Context, rows trident.State[string, int], o order, _ func(int)) error {
		if o.Append {
			lists.Of(rows).Append(payment{o.Cents, "the corner shop", time.Unix(o.Cents, 0).UTC()})
		} else {
			maps.Of(rows).Set(o.Cents, o.Cents%100)
		}
		rows.Set(lists.Of(rows).Len() + maps.Of(rows).Len())
		return nil
	}, lists, maps)
	app.Main(t)
}
