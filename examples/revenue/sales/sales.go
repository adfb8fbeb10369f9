// Package sales has the graph of the revenue example. A program with a database driver can import it, and send its
// results to a database.
package sales

import (
	"cmp"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/debezium"
)

type order struct {
	ID       int64 `json:"id"`
	Customer int64 `json:"customer"`
	Cents    int64 `json:"cents"`
}

type customer struct {
	ID     int64  `json:"id"`
	Region string `json:"region"`
}

// Revenue returns the table "revenue", which has the cents of each region that has orders. Its input is Debezium's
// envelopes for the tables orders and customers.
func Revenue(lines trident.Stream[string]) trident.Table[string, int64] {
	envelopes := debezium.Decode(lines)
	orders := trident.TableOf(debezium.Changes(envelopes, "orders", func(o *order) *int64 { return &o.ID }), "orders")
	customers := trident.TableOf(debezium.Changes(envelopes, "customers", func(c *customer) *int64 { return &c.ID }), "customers")

	sales := trident.JoinRowsOn(orders, customers, "sales", func(_ int64, o order) (int64, bool) { return o.Customer, true })
	byRegion := func(_ int64, sale ops.Joined[order, customer]) (string, int64) {
		return sale.Right.Region, sale.Left.Cents
	}
	return trident.AggregateRows(sales, "revenue", byRegion, ops.Sum[int64]())
}

// Region is a region's name and its cents.
type Region = trident.Pair[string, int64]

// Top returns the table "top", whose one row has the n regions with the most revenue, the highest first.
func Top(revenue trident.Table[string, int64], n int) trident.Table[trident.All, []Region] {
	return trident.TopRows(revenue, "top", n, func(string, int64) trident.All { return trident.All{} }, cmp.Compare[int64])
}
