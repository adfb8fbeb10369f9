package jsonrecord_test

import (
	"encoding/json"
	"testing"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/tine/tine/internal/jsonrecord"
)

// BenchmarkLibraries decodes a line of the ads workload with this package, and with the libraries that could replace goccy's.
func BenchmarkLibraries(b *testing.B) {
	type event struct {
		Ad   string `json:"ad_id"`
		Type string `json:"event_type"`
		Time string `json:"event_time"`
	}
	const id = `"0b7e5c1a-3f0d-4c55-9a41-7d2f6e8b9c10"`
	const line = `{"user_id":` + id + `,"page_id":` + id + `,"ad_id":` + id +
		`,"ad_type":"banner","event_type":"view","event_time":"1700000000000","ip_address":"1.2.3.4"}`
	data, decoder := []byte(line), jsonrecord.NewDecoder[event]()
	for _, library := range []struct {
		name   string
		decode func(*event) error
	}{
		{"goccy", func(e *event) error { return decoder.Decode(line, e) }},
		{"v2", func(e *event) error { return jsonv2.Unmarshal(data, e) }},
		{"standard", func(e *event) error { return json.Unmarshal(data, e) }},
	} {
		b.Run(library.name, func(b *testing.B) {
			var e event
			for b.Loop() {
				e = event{}
				if err := library.decode(&e); err != nil || e.Type != "view" {
					b.Fatalf("got %+v, %v", e, err)
				}
			}
		})
	}
}
