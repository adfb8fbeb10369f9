package registry_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/kafka/registry"
)

// The tests that need a whole registry are in integration/kafka.

func FuzzAvro(f *testing.F) {
	const schema = `{"type": "record", "name": "Node", "fields": [
		{"name": "Name", "type": "string"}, {"name": "Next", "type": ["null", "Node"]},
		{"name": "Counts", "type": {"type": "map", "values": {"type": "array", "items": "long"}}},
		{"name": "Kind", "type": {"type": "enum", "name": "Kind", "symbols": ["a", "b"]}},
		{"name": "skipped", "type": {"type": "array", "items": ["null", "int", "double", "bytes"]}}]}`
	type node struct {
		Name, Kind string
		Next       *node
		Counts     map[string][]int64
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"schema": schema}) // The client reports a failure.
	}))
	defer server.Close()
	client, err := registry.New(server.URL)
	if err != nil {
		f.Fatal(err)
	}
	decode := registry.AvroDecoder[node](client)
	f.Add([]byte("\x02a\x00\x02\x02k\x02\x06\x00\x00\x02\x02\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		message := append([]byte{0, 0, 0, 0, 1}, data...)
		_, err := decode(message)
		if err != nil && !errors.Is(err, batch.ErrBadRecord) {
			t.Fatalf("an error of another kind: %v", err)
		}
		if _, short := decode(message[:len(message)-1]); err == nil && short == nil {
			t.Fatal("it is also read without its last byte")
		}
	})
}

// The registry answers with the fuzzed schema, from which the decoder takes the names of messages.
func FuzzProtobuf(f *testing.F) {
	var schema atomic.Pointer[string]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"schemaType": "PROTOBUF", "schema": *schema.Load()}) // The client reports a failure.
	}))
	defer server.Close()
	client, err := registry.New(server.URL)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(`syntax = "proto3"; package google.protobuf; /* } */ message Duration { int64 seconds = 1; }`, []byte{0, 8, 5})
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		schema.Store(&text)
		_, err := registry.ProtobufDecoder[*durationpb.Duration](client)(append([]byte{0, 0, 0, 0, 1}, data...))
		if err != nil && !errors.Is(err, batch.ErrBadRecord) && !errors.Is(err, batch.ErrTransient) {
			t.Fatalf("an error of another kind: %v", err)
		}
	})
}
