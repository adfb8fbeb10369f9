package debezium_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tine/tine/connect/kafka/registry"
	"github.com/tine/tine/trident/debezium"
)

func TestTypedTakesAnAvroEnvelope(t *testing.T) {
	const schema = `{"type":"record","name":"Envelope","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"long"}]}]},
		{"name":"after","type":["null","Value"]},
		{"name":"source","type":{"type":"record","name":"Source","fields":[
			{"name":"db","type":"string"},{"name":"schema","type":"string"},{"name":"table","type":"string"},
			{"name":"lsn","type":["null","long"]}]}},
		{"name":"op","type":"string"}]}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"schema": schema})
	}))
	defer server.Close()
	client, err := registry.New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	message := strings.Join([]string{"\x00\x00\x00\x00\x01", "\x00", "\x02\x0e", "\x02d\x02s\x02t\x00", "\x02c"}, "")
	e, err := registry.AvroDecoder[debezium.Typed[Order]](client)([]byte(message))
	if err != nil || e.Op != "c" || e.Source != (debezium.Source{DB: "d", Schema: "s", Table: "t"}) || e.Before != nil || e.After.ID != 7 {
		t.Errorf("got %+v, %v", e, err)
	}
}
