package trident_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// inTurn runs some topologies on one temporary store, one after another, and calls use while the last is running.
func inTurn(use func(context.Context, *trident.Handle), topologies ...*trident.Topology) {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "state.db"))
	check(err)
	defer store.Close()
	for i, t := range topologies {
		h, err := trident.Start(ctx, t, store, trident.WithLogger(slog.New(slog.DiscardHandler)))
		check(err)
		check(h.CatchUp(ctx))
		if i == len(topologies)-1 {
			use(ctx, h)
		}
		check(h.Close())
	}
}

func ExampleErase() {
	t := trident.New("visits")
	names := trident.GroupBy(trident.From(t, "names", tridenttest.NewFeed("ada", "bob", "ada")), ops.Self)
	counts := trident.PersistentAggregate(names, "counts", ops.Count[string]())

	inTurn(func(ctx context.Context, h *trident.Handle) {
		erased, err := trident.Erase(ctx, h, "counts", "ada")
		fmt.Println(erased.Rows, err)
		fmt.Println(counts.Get(ctx, h, "ada"))
	}, t)
	// Output:
	// 1 <nil>
	// 0 false <nil>
}

func ExampleMigrateValues() {
	payments := tridenttest.NewFeed(trident.Pair[string, int64]{Key: "ada", Value: 250})
	old := trident.New("spend")
	trident.PersistentAggregate(trident.From(old, "payments", payments), "spent", ops.Sum[int64]())

	t := trident.New("spend")
	euros := trident.MapValues(trident.From(t, "payments", payments), func(cents int64) float64 { return float64(cents) / 100 })
	spent := trident.PersistentAggregate(euros, "spent", ops.Sum[float64]())
	trident.MigrateValues(spent, 1, func(_ string, cents int64) (float64, error) { return float64(cents) / 100, nil })

	inTurn(func(ctx context.Context, h *trident.Handle) { fmt.Println(spent.Get(ctx, h, "ada")) }, old, t)
	// Output: 2.5 true <nil>
}

func ExampleTopology_KeepDeadLetters() {
	billing := func(prices map[string]int) *trident.Topology {
		t := trident.New("billing")
		items := trident.From(t, "items", tridenttest.NewFeed("tea", "cake"))
		trident.Each(items, func(_ context.Context, item string, emit func(int)) error {
			if _, ok := prices[item]; !ok {
				return trident.BadRecord(errors.New("it has no price"))
			}
			emit(prices[item])
			return nil
		}).Named("price").ToFunc("print", show)
		t.KeepDeadLetters()
		return t
	}

	inTurn(func(ctx context.Context, h *trident.Handle) {
		_, err := h.Redrive(ctx, query.Redrive{Step: "price"})
		check(err)
	}, billing(map[string]int{"tea": 2}), billing(map[string]int{"tea": 2, "cake": 5}))
	// Output:
	// 2
	// 5
}
