package drpc

import (
	"testing"

	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
)

func TestAnAnswerOverHTTPIsItsJSONOnOneLine(t *testing.T) {
	for _, a := range []query.Answer{
		{},
		{TxID: 7, Result: []byte(`["<a>"]`)},
		{TxID: 1 << 63, Result: []byte(`[]`), Next: `a"<b`, More: true},
		{TxID: 1, Result: []byte("[\n1,\r2]")},
	} {
		want, err := text.JSON(a)
		if err != nil {
			t.Fatal(err)
		}
		var got []byte
		err = new(response).answer(a, func(data []byte) error {
			got = data
			return nil
		})
		if err != nil || string(got) != string(want) {
			t.Errorf("got %s and the error %v, want %s", got, err, want)
		}
	}
}
