package debezium_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/connect/kafka/registry"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/debezium"
	"github.com/tine/tine/trident/tridenttest"
)

type Order struct {
	ID    int64 `json:"id" avro:"id"`
	Cents int64 `json:"cents" avro:"cents"`
}

func Example() {
	t := trident.New("shop")
	envelopes := debezium.Decode(trident.From(t, "changes", tridenttest.NewFeed(
		`{"op":"c","source":{"table":"orders"},"after":{"id":1,"cents":500}}`,
		`{"op":"u","source":{"table":"orders"},"before":{"id":1},"after":{"id":2,"cents":700}}`,
	)))
	orders := trident.TableOf(debezium.Changes(envelopes, "orders", func(o *Order) *int64 { return &o.ID }), "orders")

	dir, err := os.MkdirTemp("", "shop")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "shop.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	ctx := context.Background()
	h, err := trident.Start(ctx, t, store, trident.WithDrain())
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()
	if err := h.Wait(); err != nil {
		log.Fatal(err)
	}
	reply, err := orders.MultiGet(ctx, h, []int64{1, 2})
	fmt.Println(reply.Result, err)
	// Output: map[2:{2 700}] <nil>
}

func ExampleChanges_compositeKey() {
	var envelopes trident.Stream[debezium.Envelope]
	type ItemKey struct {
		Order int64  `json:"order_id"`
		SKU   string `json:"sku"`
	}
	type Item struct {
		ItemKey
		Quantity int `json:"quantity"`
	}
	items := debezium.Changes(envelopes, "public.items", func(i *Item) *ItemKey { return &i.ItemKey })
	trident.TableOf(items, "items")
}

func ExampleTypedChanges() {
	client, err := registry.New("http://localhost:8081")
	if err != nil {
		log.Fatal(err)
	}
	t := trident.New("shop")
	decode := registry.AvroDecoder[debezium.Typed[Order]](client)
	topic := kafka.Source("kafka://localhost:9092/shop.public.orders", func(r kafka.Record) (debezium.Typed[Order], error) {
		if r.Value == nil {
			return debezium.Typed[Order]{}, nil
		}
		return decode(r.Value)
	})
	changes := debezium.TypedChanges(trident.From(t, "changes", topic), "orders", func(o *Order) *int64 { return &o.ID })
	trident.TableOf(changes, "orders")
}
