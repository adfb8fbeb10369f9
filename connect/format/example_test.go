package format_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/connect/format"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
)

func ExampleJSON() {
	t := trident.New("ads")
	type View struct {
		Ad   string `json:"ad_id"`
		Time int64  `json:"event_time,string"`
	}
	views := trident.From(t, "views", format.JSON[View](file.Lines("testdata/*.jsonl")))

	byAd := trident.GroupBy(views, func(v View) string { return v.Ad })
	drainAndPrint(t, trident.PersistentAggregate(byAd, "counts", ops.Count[View]()))
	// Output:
	// a1 2
	// a3 1
}

func ExampleCSV() {
	t := trident.New("shop")
	type Order struct {
		Customer string
		Euros    float64 `csv:"price"`
		Coupon   string  `csv:"coupon,optional"`
	}
	orders := trident.From(t, "orders", format.CSV[Order](file.Lines("testdata/orders*.csv")))

	euros := trident.Map(orders, func(o Order) trident.Pair[string, float64] {
		return trident.Pair[string, float64]{Key: o.Customer, Value: o.Euros}
	})
	drainAndPrint(t, trident.PersistentAggregate(euros, "totals", ops.Sum[float64]()))
	// Output:
	// Ada 1210.5
	// Bo 3.25
}

func ExampleLoadCSVMap() {
	type Ad struct{ AdID, CampaignID string }
	campaigns, err := format.LoadCSVMap("testdata/campaigns.csv", func(a Ad) (string, string) {
		return a.AdID, a.CampaignID
	})
	check(err)
	fmt.Println(campaigns)
	// Output: map[a1:spring a2:spring a3:winter]
}

func drainAndPrint[V any](t *trident.Topology, table trident.Table[string, V]) {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "format")
	check(err)
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "state"))
	check(err)
	defer store.Close()
	h, err := trident.Start(ctx, t, store, trident.WithDrain())
	check(err)
	check(h.Wait())
	_, err = table.Scan(ctx, h, func(key string, value V) error {
		_, err := fmt.Println(key, value)
		return err
	})
	check(err)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
