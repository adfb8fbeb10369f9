package jsonrecord_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/tine/tine/internal/jsonrecord"
)

type fuzzed struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	Share *float64
	Items []struct{ Cents int32 }
	Tags  map[string]int
	Pair  *[2]uint8 `json:",omitzero"`
}

// What the decoder takes, it reads as encoding/json does.
func FuzzDecoder(f *testing.F) {
	records := jsonrecord.NewDecoder[fuzzed]()
	keyed, err := jsonrecord.NewKeyedDecoder(func(r *fuzzed) *int64 { return &r.ID })
	if err != nil {
		f.Fatal(err)
	}
	f.Add(`{"id":0,"name":"é\n","share":1e3,"items":[{"cents":0}],"tags":{"a":1},"pair":[1,2],"other":[null]}`)
	f.Add(`{"id":null,"items":[{}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		text = jsonrecord.Trim(text)
		var got, key, want fuzzed
		keyErr := keyed.DecodeKey(text, &key)
		if records.Decode(text, &got) != nil {
			return
		}
		if err := json.Unmarshal([]byte(text), &want); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, and encoding/json gives %+v, %v", got, want, err)
		}
		if keyErr != nil || key.ID != got.ID {
			t.Fatalf("its id is %d, and by itself %d, %v", got.ID, key.ID, keyErr)
		}
	})
}
