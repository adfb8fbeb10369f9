package sqlsink_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/sqlsink"
)

func insert(ctx context.Context, tx *sql.Tx, text string) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO texts (text) VALUES ($1)", text)
	return err
}

func failsWith(t testing.TB, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %q of the kind %v", err, text, kind)
	}
}

func TestWrongSettingsNeverReachTheDatabase(t *testing.T) {
	sink := sqlsink.Each(new(sql.DB), insert)
	for _, c := range []struct {
		sink sqlsink.Sink[string]
		text string
	}{
		{sqlsink.Each(nil, insert), "needs a database"},
		{sqlsink.Each[string](new(sql.DB), nil), "and a function"},
		{sink.MarkTable("marks; SELECT 1"), "cannot name"},
		{sink.MarkTable("marks\n"), "cannot name"},
		{sink.MarkTable(""), "cannot name"},
		{sink.MarkTable(strings.Repeat("m", 64)), "cannot name"},
		{sink.Timeout(0), "its timeout"},
	} {
		_, _, err := c.sink.Open(t.Context(), batch.Outlet{Topology: "test", Sink: "out"})
		failsWith(t, err, batch.ErrInvalid, c.text)
	}
}

func TestAContextThatIsNotTheSinksHasNoTxID(t *testing.T) {
	if txid := sqlsink.TxID(t.Context()); txid != 0 {
		t.Errorf("got txid %d, want 0", txid)
	}
}
