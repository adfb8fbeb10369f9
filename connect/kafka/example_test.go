package kafka_test

import (
	"encoding/json"

	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/trident"
)

type Order struct {
	Customer string
	Cents    int64
}

// A topology copies the large orders of one topic to another. This needs a broker, so it has no output to check.
func Example() {
	t := trident.New("review")
	orders := trident.From(t, "orders", kafka.Source("kafka://localhost:9092/orders", func(r kafka.Record) (o Order, err error) {
		err = json.Unmarshal(r.Value, &o)
		return o, err
	}))
	large := orders.Filter(func(o Order) bool { return o.Cents > 100_000 })
	large.To("large", kafka.Sink("kafka://localhost:9092/large-orders", func(o Order) (kafka.Record, error) {
		value, err := json.Marshal(o)
		return kafka.Record{Key: []byte(o.Customer), Value: value}, err
	}))
}
