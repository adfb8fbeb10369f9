package text

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"unicode/utf8"
)

var bodies = []string{
	`{"id":"a"}`, ` { "n" : [1, {"id": 2}] , "id" : -1.50e3 } {"id":"b"}{}`, `[{"id":1} , {"id":2}] [] {"id":3}`, `[[{"id":1}]]`,
	`{"id":"a","id":"b"}`, `{"id":"a","id":null}`, `{"ID":"a"}`, `{"\u0069d":"\u00e9\n"}`, `{"id":"\ud800"}`, "{\"id\":\"\xff\xfea\"}",
	`1 "two" null`, "{\"id\":1}\r\n{\"id\":2} x\nplain\n\n", `{"id":`, `{"id"}`, `{"id":1,}`, `{1:2}`, `{"id":1]`, `[1,]`, `[1 2]`,
	`[1`, `{},{}`, `{}]`, `{"id":01}`,
}

// standardID finds an id with encoding/json. It is empty if there is none.
func standardID(text []byte) (id string) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(text, &members)
	value := members["id"]
	if len(value) > 0 && bytes.ContainsAny(value[:1], "-0123456789") {
		return string(value)
	}
	_ = json.Unmarshal(value, &id)
	return id
}

// standardSplit splits a body with encoding/json.
func standardSplit(body []byte) (texts []json.RawMessage, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	for len(bytes.TrimLeft(body[decoder.InputOffset():], " \t\r\n")) > 0 {
		list := make([]json.RawMessage, 1)
		if decoder.Decode(&list[0]) != nil {
			return nil, false
		}
		if list[0][0] == '[' {
			_ = json.Unmarshal(bytes.Clone(list[0]), &list)
		}
		texts = append(texts, list...)
	}
	return texts, utf8.Valid(body)
}

func FuzzSplitAgreesWithEncodingJSON(f *testing.F) {
	for _, body := range bodies {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var got []json.RawMessage
		visit := func(e rawEvent) error {
			got = append(got, e.text)
			if id, _ := idOf(e.id, "id"); id != standardID(e.text) {
				t.Errorf("%q has the id %q, want %q", e.text, id, standardID(e.text))
			}
			return nil
		}
		if err := split(body, reflect.String, "id", visit); err != nil {
			t.Errorf("lines give %v", err)
		}
		got = nil
		err := split(body, reflect.Struct, "id", visit)
		want, ok := standardSplit(body)
		if ok != (err == nil) || ok && !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got %q and %v, want %q and %t", got, err, want, ok)
		}
	})
}
