package kafka_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

type Order struct {
	Customer string
	Cents    int64
}

// One topology writes orders to a topic, and another reads them.
func Example() {
	cluster := kfake.MustCluster(kfake.SeedTopics(1, "orders"))
	defer cluster.Close()
	url := "kafka://" + cluster.ListenAddrs()[0] + "/orders"

	t := trident.New("shop")
	placed := trident.From(t, "placed", tridenttest.NewFeed(Order{"ada", 4200}))
	placed.To("orders", kafka.Sink(url, func(o Order) (kafka.Record, error) {
		value, err := json.Marshal(o)
		return kafka.Record{Key: []byte(o.Customer), Value: value}, err
	}))
	run(t)

	t = trident.New("billing")
	orders := trident.From(t, "orders", kafka.Source(url, func(r kafka.Record) (o Order, err error) {
		err = json.Unmarshal(r.Value, &o)
		return o, err
	}))
	orders.ToFunc("print", func(_ context.Context, _ string, o Order) error {
		_, err := fmt.Println(o.Customer, o.Cents)
		return err
	})
	run(t)
	// Output: ada 4200
}

func run(t *trident.Topology) {
	dir, err := os.MkdirTemp("", "orders")
	check(err)
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "state"))
	check(err)
	defer store.Close()
	h, err := trident.Start(context.Background(), t, store, trident.WithDrain())
	check(err)
	check(h.Wait())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
