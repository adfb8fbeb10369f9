package debezium

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tine/tine/internal/jsonrecord"
	"github.com/tine/tine/trident"
)

// Envelope is a change event whose rows are still JSON.
type Envelope struct {
	// Op is "c" for an insert, "r" for a row of a snapshot, "u" for an update, "d" for a deletion or "t" for a truncate.
	Op     string `json:"op"`
	Source Source `json:"source"`
	Before Row    `json:"before"`
	After  Row    `json:"after"`
}

// The values of [Envelope.Op], and that of a message in PostgreSQL's log, which is about no table.
const (
	opCreate   = "c"
	opRead     = "r"
	opUpdate   = "u"
	opDelete   = "d"
	opTruncate = "t"
	opMessage  = "m"
)

// Source names the table that has changed. MySQL and MariaDB give no schema.
type Source struct {
	DB     string `json:"db,omitempty" avro:"db"`
	Schema string `json:"schema,omitempty" avro:"schema"`
	Table  string `json:"table" avro:"table"`
}

// is reports whether a name is the table's, alone or after its schema. With no schema, the database stands for that.
func (s *Source) is(name string) bool {
	before, ok := strings.CutSuffix(name, s.Table)
	if !ok || before == "" {
		return ok
	}
	qualifier, ok := strings.CutSuffix(before, ".")
	return ok && (qualifier == s.Schema || s.Schema == "" && qualifier == s.DB)
}

// Row is the JSON text of a row. It is empty for null.
type Row string

// MarshalJSON returns the text.
func (r Row) MarshalJSON() ([]byte, error) {
	if r == "" {
		return []byte("null"), nil
	}
	return []byte(r), nil
}

// UnmarshalJSON keeps the text.
func (r *Row) UnmarshalJSON(text []byte) error {
	if string(text) != "null" {
		*r = Row(text)
	}
	return nil
}

// Decode reads an envelope from each line or message, with or without the schema and payload that Kafka Connect's JSON
// converter wraps it in. It drops tombstones, blank lines, and the messages of PostgreSQL's log.
// Text that is no envelope, or has an unknown op or no table, is a bad record.
func Decode(texts trident.Stream[string]) trident.Stream[Envelope] {
	d := decoder{jsonrecord.NewDecoder[message]()}
	return trident.Each(texts, d.decode).Named("debezium")
}

// message takes either form of an envelope in one pass.
type message struct {
	Envelope
	Payload *Envelope `json:"payload"`
}

type decoder struct{ messages *jsonrecord.Decoder[message] }

func (d decoder) decode(_ context.Context, text string, emit func(Envelope)) error {
	text = jsonrecord.Trim(text)
	if text == "" || text == "null" {
		return nil
	}
	var m message
	if err := d.messages.Decode(text, &m); err != nil {
		return trident.BadRecord(fmt.Errorf("it is no envelope: %w", err))
	}
	e := &m.Envelope
	switch {
	case m.Payload != nil:
		e = m.Payload
	case *e == Envelope{} && hasNullPayload(text):
		return nil
	}
	if e.Op == opMessage {
		return nil
	}
	if err := check(e.Op, &e.Source); err != nil {
		return err
	}
	emit(*e)
	return nil
}

// hasNullPayload reports whether an object is a tombstone in its wrapper.
func hasNullPayload(text string) bool {
	var wrapper struct {
		Payload json.RawMessage `json:"payload"`
	}
	return json.Unmarshal([]byte(text), &wrapper) == nil && string(wrapper.Payload) == "null"
}

// check returns the error of an envelope that no table can take.
func check(op string, source *Source) error {
	switch op {
	case opCreate, opRead, opUpdate, opDelete, opTruncate:
	case "":
		return trident.BadRecord(errors.New("it has no op: send whole envelopes, with no transform such as ExtractNewRecordState"))
	default:
		return trident.BadRecord(fmt.Errorf("its op %.20q is unknown", op))
	}
	if source.Table == "" {
		return trident.BadRecord(errors.New("it has no source.table"))
	}
	return nil
}
