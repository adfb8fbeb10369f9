package debezium

import (
	"errors"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/jsonrecord"
)

func FuzzEnvelope(f *testing.F) {
	d := decoder{jsonrecord.NewDecoder[message]()}
	f.Add(`{"schema":{},"payload":{"op":"u","source":{"table":"t"},"before":{"id":1},"after":{"name":"__debezium_unavailable_value"}}}`)
	f.Add(`{"payload":null}`)
	f.Fuzz(func(t *testing.T, text string) {
		err := d.decode(t.Context(), text, func(e Envelope) {
			if err := check(e.Op, &e.Source); err != nil {
				t.Fatalf("%+v has passed: %v", e, err)
			}
			_ = checkAvailable(e.After, &struct{ Name string }{}) // It must not panic.
		})
		if err != nil && !errors.Is(err, batch.ErrBadRecord) {
			t.Fatalf("an error of another kind: %v", err)
		}
	})
}
