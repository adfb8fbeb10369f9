package backfill

import (
	"log/slog"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

func TestAnAnnouncementEndsIfNoStepTakesTheChangesAnyMore(t *testing.T) {
	progress := Progress{
		catalog: state.Catalog{Tables: map[string]state.TableSchema{"view": {Derived: &state.Derivation{}}}},
		pending: map[string]position{"view": {Filled: true, Next: []byte("half way")}},
	}
	reader, err := progress.Source([]Table{{Name: "view"}}, nil, slog.New(slog.DiscardHandler)).Open(t.Context(), batch.Resume{})
	if err != nil {
		t.Fatal(err)
	}
	for _, more := range []bool{true, false} {
		if cut, err := reader.Read(t.Context(), batch.Limit{Records: 1, Bytes: 1}, nil); cut.More != more || err != nil {
			t.Fatalf("got %+v, %v; want More to be %t", cut, err, more)
		}
	}
}
