package query_test

import (
	"errors"
	"testing"

	"github.com/tine/tine/query"
)

func FuzzReceipt(f *testing.F) {
	f.Add("usage:812-3fa94c01")
	f.Add("usage:7")
	f.Fuzz(func(t *testing.T, text string) {
		inbox, number, era, err := query.Receipt(text).Parse()
		if err != nil {
			if !errors.Is(err, query.ErrArgument) {
				t.Fatalf("an error of another kind: %v", err)
			}
			return
		}
		again := query.NewReceipt(inbox, number, era)
		if i, n, e, err := again.Parse(); err != nil || i != inbox || n != number || e != era {
			t.Fatalf("it came back as %s: %v", again, err)
		}
	})
}
