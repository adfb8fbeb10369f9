package trident_test

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

type purchase struct {
	Customer int
	Cents    int64
}

// One order is amended, one is cancelled, and a customer moves.
func ExampleAggregateRows() {
	t := trident.New("shop")
	orderChanges := trident.From(t, "orders", tridenttest.NewFeed(
		pair(1, ops.Upsert(purchase{7, 100})),
		pair(2, ops.Upsert(purchase{8, 50})),
		pair(3, ops.Upsert(purchase{8, 900})),
		pair(1, ops.Upsert(purchase{7, 30})),
		pair(3, ops.Deletion[purchase]()),
	))
	customerChanges := trident.From(t, "customers", tridenttest.NewFeed(
		pair(7, ops.Upsert("north")),
		pair(8, ops.Upsert("south")),
		pair(8, ops.Upsert("north")),
	))

	orders := trident.TableOf(orderChanges, "orders")
	regions := trident.TableOf(customerChanges, "regions")
	located := trident.JoinRowsOn(orders, regions, "located", func(_ int, p purchase) (int, bool) { return p.Customer, true })
	revenue := trident.AggregateRows(located, "revenue", func(_ int, j ops.Joined[purchase, string]) (string, int64) {
		return j.Right, j.Left.Cents
	}, ops.Sum[int64]())

	run(t, func(h *trident.Handle) {
		_, err := revenue.Scan(context.Background(), h, func(region string, cents int64) error {
			fmt.Println(region, cents)
			return nil
		})
		fmt.Println(err)
	})
	// Output:
	// north 80
	// <nil>
}

// A leaderboard lists each user once, however often the count changes.
func ExampleTopRows() {
	t := trident.New("clicks")
	users := trident.From(t, "clicks", tridenttest.NewFeed("ada", "bo", "ada", "cy", "cy", "ada"))
	counts := trident.PersistentAggregate(trident.GroupBy(users, ops.Self), "counts", ops.Count[string]())

	everyone := func(string, int64) trident.All { return trident.All{} }
	leaders := trident.TopRows(counts, "leaders", 2, everyone, cmp.Compare[int64])

	run(t, func(h *trident.Handle) { fmt.Println(leaders.Get(context.Background(), h, trident.All{})) })
	// Output: [{ada 3} {cy 2}] true <nil>
}
