package registry_test

import (
	"fmt"
	"log"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/connect/kafka/registry"
	"github.com/tine/tine/trident"
)

type Customer struct {
	ID    int     `avro:"id"`
	Email *string `avro:"email"`
}

// Envelope is what Debezium writes for a change of a row.
type Envelope struct {
	Before *Customer `avro:"before"`
	After  *Customer `avro:"after"`
	Op     string    `avro:"op"`
}

// A topology reads Debezium's changes. This needs a broker and a registry, so it has no output to check.
func ExampleAvroDecoder() {
	t := trident.New("customers")
	client, err := registry.New("http://localhost:8081")
	if err != nil {
		log.Fatal(err)
	}
	decode := registry.AvroDecoder[Envelope](client)
	changes := trident.From(t, "changes", kafka.Source("kafka://localhost:9092/shop.customers", func(r kafka.Record) (Envelope, error) {
		if r.Value == nil { // The tombstone that follows a deletion.
			return Envelope{}, nil
		}
		return decode(r.Value)
	}))
	changes.Filter(func(e Envelope) bool { return e.Op != "" })
}

func ExampleAvroEncoder() {
	client, err := registry.New("http://localhost:8081")
	if err != nil {
		log.Fatal(err)
	}
	key, err := registry.AvroEncoder[int](client, "customers-key", `"long"`)
	if err != nil {
		log.Fatal(err)
	}
	value, err := registry.AvroEncoder[Customer](client, "customers-value", `{"type": "record", "name": "Customer", "fields": [
		{"name": "id", "type": "long"}, {"name": "email", "type": ["null", "string"], "default": null}]}`)
	if err != nil {
		log.Fatal(err)
	}
	_ = kafka.ChangeSink("kafka://localhost:9092/customers", key, value)
}

func ExampleProtobufEncoder() {
	client, err := registry.New("http://localhost:8081")
	if err != nil {
		log.Fatal(err)
	}
	encode := registry.ProtobufEncoder[*timestamppb.Timestamp](client, "ticks-value")
	_ = kafka.Sink("kafka://localhost:9092/ticks", func(tick *timestamppb.Timestamp) (kafka.Record, error) {
		value, err := encode(tick)
		return kafka.Record{Value: value}, err
	})
}

// The framing is checked before the registry is asked.
func ExampleProtobufDecoder() {
	client, err := registry.New("http://localhost:8081")
	if err != nil {
		log.Fatal(err)
	}
	decode := registry.ProtobufDecoder[*timestamppb.Timestamp](client)
	_, err = decode([]byte(`{"seconds": 1}`))
	fmt.Println(err)
	// Output: it does not start with a zero byte and a schema ID
}
