// Revenue keeps the sum of orders by their customers' regions, while both change. Each line is an envelope of Debezium:
//
//	{"op":"c","source":{"table":"customers"},"after":{"id":7,"region":"north"}}
//	{"op":"c","source":{"table":"orders"},"after":{"id":1,"customer":7,"cents":500}}
//
//	go run ./examples/revenue --input changes.jsonl --drain
//	go run ./cmd/tine state dump --topology revenue --table revenue
//
// Without --drain it follows its input, and answers the query "top" with the ten best regions:
//
//	curl localhost:3774/drpc/top
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/examples/revenue/sales"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

func main() {
	t := trident.New("revenue")
	_, top := build(t, app.Input())

	var malformed atomic.Int64
	t.DeadLetters().ToFunc("log", func(_ context.Context, _ string, letter trident.DeadLetter) error {
		slog.Warn("set aside a line", "place", letter.Place, "error", letter.Error)
		malformed.Add(1)
		return nil
	})

	app.Main(t, func(ctx context.Context, h *trident.Handle) error {
		if n := malformed.Load(); n > 0 {
			fmt.Fprintf(os.Stderr, "dead letters in this run: %d\n", n)
		}
		regions, _, err := top.Get(ctx, h, trident.All{})
		for _, region := range regions {
			fmt.Printf("%12d  %q\n", region.Value, region.Key)
		}
		return err
	})
}

func build(t *trident.Topology, input batch.Source[string]) (trident.Table[string, int64], trident.Table[trident.All, []sales.Region]) {
	revenue := sales.Revenue(trident.From(t, "changes", input))
	top := sales.Top(revenue, 10)
	trident.NewQuery(t, "top", func(call trident.Stream[struct{}]) trident.Stream[sales.Region] {
		return trident.FlatMap(trident.FoundValues(trident.StateQuery(trident.GroupAll(call), top)), slices.Values)
	})
	return revenue, top
}
