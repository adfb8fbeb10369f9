package kafka_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/connect/kafka/registry"
	"github.com/tine/tine/ops"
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

// A table's changes go to a topic as Avro, and a pattern finds them there.
func Example_changes() {
	cluster := kfake.MustCluster(kfake.SeedTopics(1, "shop.latest"))
	defer cluster.Close()
	server := srfake.New()
	defer server.Close()
	broker := "kafka://" + cluster.ListenAddrs()[0]

	client, err := registry.New(server.URL())
	check(err)
	encode, err := registry.AvroEncoder[Order](client, "shop.latest-value", `{"type": "record", "name": "Order", "fields": [
		{"name": "Customer", "type": "string"}, {"name": "Cents", "type": "long"}]}`)
	check(err)

	type row = trident.Pair[string, ops.Change[Order]]
	t := trident.New("shop")
	changes := trident.From(t, "changes", tridenttest.NewFeed(
		row{Key: "ada", Value: ops.Upsert(Order{"ada", 4200})}, row{Key: "ada", Value: ops.Deletion[Order]()}))
	key := func(customer string) ([]byte, error) { return []byte(customer), nil }
	changes.To("latest", kafka.ChangeSink(broker+"/shop.latest", key, encode))
	run(t)

	decode := registry.AvroDecoder[Order](client)
	t = trident.New("audit")
	lines := trident.From(t, "shop", kafka.Source(broker+"/shop.*", func(r kafka.Record) (string, error) {
		if r.Value == nil {
			return fmt.Sprintf("%s: %s is removed", r.Topic, r.Key), nil
		}
		o, err := decode(r.Value)
		return fmt.Sprintf("%s: %s has %d", r.Topic, r.Key, o.Cents), err
	}))
	lines.ToFunc("print", func(_ context.Context, _ string, line string) error {
		_, err := fmt.Println(line)
		return err
	})
	run(t)
	// Output:
	// shop.latest: ada has 4200
	// shop.latest: ada is removed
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
