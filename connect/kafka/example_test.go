package kafka_test

import (
	"context"
	"encoding/json"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/ops"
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

// A topic becomes a table's changes, in which a tombstone is a deletion, and those go to another topic.
func ExampleChangeSink() {
	type row = trident.Pair[string, ops.Change[Order]]
	t := trident.New("mirror")
	changes := trident.From(t, "orders", kafka.Source("kafka://localhost:9092/orders", func(r kafka.Record) (row, error) {
		if r.Value == nil {
			return row{Key: string(r.Key), Value: ops.Deletion[Order]()}, nil
		}
		var o Order
		err := json.Unmarshal(r.Value, &o)
		return row{Key: string(r.Key), Value: ops.Upsert(o)}, err
	}))
	changes.To("latest", kafka.ChangeSink("kafka://localhost:9092/latest-orders",
		func(customer string) ([]byte, error) { return []byte(customer), nil },
		func(o Order) ([]byte, error) { return json.Marshal(o) }))
}

// One source reads the topic audit, and each whose name starts with "shop.", also if it is made later.
func ExampleSource_pattern() {
	t := trident.New("traffic")
	topics := trident.From(t, "all", kafka.Source("kafka://localhost:9092/audit,shop.*", func(r kafka.Record) (string, error) {
		return r.Topic, nil
	}))
	trident.PersistentAggregate(trident.GroupBy(topics, ops.Self), "records", ops.Count[string]())
}

// The function is called for each login, so the token may change.
func ExampleValues_oauth() {
	t := trident.New("lines")
	login := kgo.SASL(oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		token, err := os.ReadFile("kafka.token")
		return oauth.Auth{Token: strings.TrimSpace(string(token))}, err
	}))
	lines := trident.From(t, "lines", kafka.Values("kafkas://localhost:9093/lines", login))
	lines.To("copy", kafka.ValueSink("kafkas://localhost:9093/copy", login))
}
