package kafka_test

import (
	"encoding/binary"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/kafka/registry"
)

// The messages are spelt out, so that the library does not check itself.

func record(fields string) string {
	return `{"type": "record", "name": "R", "fields": [` + fields + `]}`
}

func TestReadsAvroOfOlderAndNewerWriters(t *testing.T) {
	t.Parallel()
	type order struct {
		ID   int    `avro:"id"`
		Name string `avro:"name"`
	}
	s := newSchemas(t)
	decode := registry.AvroDecoder[order](s.client)
	const id, name = `{"name": "id", "type": "long"}`, `{"name": "name", "type": "string"}`
	const added = `{"name": "tags", "type": {"type": "map", "values": ["null", {"type": "array", "items": "double"}]}}`
	same(t, []order{
		decoded(t, decode, s.avro(record(id+","+name), "\x02\x02a")),
		decoded(t, decode, s.avro(record(`{"name": "id", "type": "int"}`), "\x04")),
		decoded(t, decode, s.avro(record(name+","+added+","+id), "\x02c"+"\x02\x02k\x02\x02eight...\x00\x00"+"\x06")),
		decoded(t, decode, s.avro(record(`{"name": "title", "aliases": ["name"], "type": "string"}`), "\x02d")),
	}, order{1, "a"}, order{ID: 2}, order{3, "c"}, order{Name: "d"})
	wantKind(t, decode, s.avro(record(`{"name": "id", "type": "string"}`), "\x02a"), batch.ErrBadRecord, "ID")
}

const envelope = `{"type": "record", "name": "Envelope", "namespace": "shop.public.customers", "fields": [
	{"name": "before", "default": null, "type": ["null", {"type": "record", "name": "Value", "fields": [
		{"name": "id", "type": {"type": "int", "connect.default": 0}, "default": 0},
		{"name": "email", "type": ["null", "string"], "default": null},
		{"name": "seen", "default": null, "type": ["null", {"type": "long", "connect.version": 1,
			"connect.name": "org.apache.kafka.connect.data.Timestamp", "logicalType": "timestamp-millis"}]}],
		"connect.name": "shop.public.customers.Value"}]},
	{"name": "after", "type": ["null", "Value"], "default": null},
	{"name": "source", "type": {"type": "record", "name": "Source", "namespace": "io.debezium.connector.postgresql", "fields": [
		{"name": "snapshot", "default": "false", "type": [{"type": "string", "connect.version": 1, "connect.default": "false",
			"connect.parameters": {"allowed": "true,last,false,incremental"}, "connect.name": "io.debezium.data.Enum"}, "null"]},
		{"name": "table", "type": "string"},
		{"name": "lsn", "type": ["null", "long"], "default": null}]}},
	{"name": "op", "type": "string"},
	{"name": "ts_ms", "type": ["null", "long"], "default": null},
	{"name": "transaction", "default": null, "type": ["null", {"type": "record", "name": "block", "namespace": "event", "fields": [
		{"name": "id", "type": "string"}]}]}],
	"connect.version": 1, "connect.name": "shop.public.customers.Envelope"}`

func TestReadsDebeziumEnvelopes(t *testing.T) {
	t.Parallel()
	type customer struct {
		ID    int        `avro:"id"`
		Email *string    `avro:"email"`
		Seen  *time.Time `avro:"seen"`
	}
	type event struct {
		Before *customer `avro:"before"`
		After  *customer `avro:"after"`
		Source struct {
			Table string `avro:"table"`
		} `avro:"source"`
		Op string `avro:"op"`
	}
	s := newSchemas(t)
	decode := registry.AvroDecoder[event](s.client)
	const null, bare, full = "\x00", "\x02\x0e\x00\x00", "\x02\x0e\x02\x06a@b\x02\x54"
	message := func(before, after, op string) []byte {
		return s.avro(envelope, before+after+"\x00\x0afalse\x12customers\x02\x10"+"\x02"+op+"\x02\x54"+"\x02\x02x")
	}
	created, updated := decoded(t, decode, message(null, bare, "c")), decoded(t, decode, message(bare, full, "u"))
	deleted := decoded(t, decode, message(full, null, "d"))
	same(t, []string{created.Op, created.Source.Table, *updated.After.Email, *deleted.Before.Email}, "c", "customers", "a@b", "a@b")
	same(t, []*customer{created.Before, deleted.After}, nil, nil)
	same(t, []customer{*created.After, *updated.Before}, customer{ID: 7}, customer{ID: 7})
	same(t, []int64{updated.After.Seen.UnixMilli()}, 42)

	whole := message(bare, full, "u")
	for length := range whole {
		wantKind(t, decode, whole[:length], batch.ErrBadRecord)
	}
	wantKind(t, decode, append(whole, 0), batch.ErrBadRecord)

	type noPointer struct {
		After *struct {
			Seen time.Time `avro:"seen"`
		} `avro:"after"`
	}
	wantKind(t, registry.AvroDecoder[noPointer](s.client), whole, batch.ErrBadRecord, "field after: field seen", "pointer to time.Time")
}

func TestSurvivesAvroThatWouldEndTheProcess(t *testing.T) {
	t.Parallel()
	type node struct {
		Next     *node
		Children []node
		Numbers  []int64
	}
	s := newSchemas(t)
	decode := registry.AvroDecoder[node](s.client)
	huge := string(binary.AppendVarint(nil, 1<<40))
	const children = `{"name": "Children", "type": {"type": "array", "items": "R"}}`
	for _, c := range [][2]string{
		{`{"name": "Numbers", "type": {"type": "array", "items": "long"}}`, huge},
		{`{"name": "skipped", "type": {"type": "array", "items": "null"}}`, huge + "\x00"},
		{`{"name": "skipped", "type": "string"}`, huge},
		{`{"name": "Next", "type": ["null", "R"]}`, strings.Repeat("\x02", 1<<20) + "\x00"},
		{strings.Replace(children, "Children", "skipped", 1), "\x00"},
	} {
		wantKind(t, decode, s.avro(record(c[0]), c[1]), batch.ErrBadRecord)
	}
	same(t, []int{len(decoded(t, decode, s.avro(record(children), "\x04\x00\x00\x00")).Children)}, 2)
	decoded(t, decode, s.avro(record(`{"name": "skipped", "type": ["null", "R"]}`), "\x02\x02\x00"))
}

func TestFollowsAvroReferences(t *testing.T) {
	t.Parallel()
	s := newSchemas(t)
	_, _, err := s.RegisterSchema("money", sr.Schema{Schema: `{"type": "record", "name": "Money", "fields": [
		{"name": "Cents", "type": "long"}]}`})
	must(t, err)
	header := s.add(sr.Schema{
		Schema:     record(`{"name": "Price", "type": "Money"}`),
		References: []sr.SchemaReference{{Name: "Money", Subject: "money", Version: 1}},
	})
	decode := registry.AvroDecoder[struct{ Price Order }](s.client)
	same(t, []Order{decoded(t, decode, append(header, 6)).Price}, Order{Cents: 3})
}

func TestWritesAvro(t *testing.T) {
	t.Parallel()
	s := newSchemas(t)
	schema := record(`{"name": "Customer", "type": "string"}, {"name": "Cents", "type": "long"}`)
	encode, err := registry.AvroEncoder[Order](s.client, "orders-value", schema)
	must(t, err)
	message, err := encode(Order{"ada", 3})
	must(t, err)
	same(t, []string{string(message)}, "\x00\x00\x00\x00\x01\x06ada\x06")
	registered, _ := s.GetSchema("orders-value", 1)
	same(t, []int{registered.ID}, 1)

	large := Order{Customer: strings.Repeat("a", 2<<20)}
	message, err = encode(large)
	must(t, err)
	same(t, []Order{decoded(t, registry.AvroDecoder[Order](s.client), message)}, large)

	raw, err := registry.AvroEncoder[[]byte](s.client, "raw-value", `"bytes"`)
	must(t, err)
	message, err = raw([]byte("abc"))
	must(t, err)
	same(t, []string{string(message[5:]), string(decoded(t, registry.AvroDecoder[[]byte](s.client), message))}, "abc", "abc")

	unfit, err := registry.AvroEncoder[int](s.client, "unfit-value", schema)
	must(t, err)
	_, err = unfit(1)
	wantError(t, err, batch.ErrBadRecord)
	_, err = registry.AvroEncoder[Order](s.client, "orders-value", `{"type": "nothing"}`)
	wantError(t, err, batch.ErrInvalid, "orders-value")
}
