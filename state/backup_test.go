package state_test

import (
	"context"
	"io"
	"path/filepath"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

// lapsed is a store whose one ledger has lost some writes once a backup has got to a certain point.
type lapsed struct {
	state.Store
	ledger state.Ledger
}

func (s lapsed) Ledger(string) state.Ledger { return s.ledger }

// lostFold has lost its fold, and no commit, by the time that its tables are read.
type lostFold struct{ state.Ledger }

func (lostFold) Scan(context.Context, state.TableID, []byte, int) (state.Page, error) {
	return state.Page{}, nil
}

// lostCommit loses its commit once the journal has been read, which is before the ids of inboxes are.
type lostCommit struct {
	state.Ledger
	lost bool
}

func (l *lostCommit) Entries(ctx context.Context, from batch.TxID, maxBytes int) ([]state.Entry, error) {
	l.lost = true
	return l.Ledger.Entries(ctx, from, maxBytes)
}

func (l *lostCommit) Head(ctx context.Context) (state.Head, error) {
	head, err := l.Ledger.Head(ctx)
	if l.lost {
		head.Commit = batch.Commit{}
	}
	return head, err
}

func TestBackupFailsIfTheStoreGoesBackDuringIt(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, table := t.Context(), state.TableID{Kind: state.Values, Name: "t"}
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
	check(err)
	defer store.Close()
	ledger := store.Ledger("test")
	head, err := ledger.Fence(ctx, 1)
	check(err)
	check(ledger.Alter(ctx, head.Epoch, state.Catalog{Tables: map[string]state.TableSchema{table.Name: {}}}.Encode(), nil))
	head.Commit, err = state.CommitAlone(ctx, ledger, head, rows{"key": "value"}.changes(table))
	check(err)
	check(state.Fold(ctx, ledger, head, state.Pace{}, func(state.Cursor) {}))

	for _, ledger := range []state.Ledger{lostFold{ledger}, &lostCommit{Ledger: ledger}} {
		_, err := state.Backup(ctx, lapsed{store, ledger}, "test", io.Discard)
		wantError(t, err, batch.ErrTransient, "take it again")
	}
}
