package bolt_test

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

var counts = state.TableID{Kind: state.Values, Name: "counts"}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// file is a state file with one topology, written through a journal.
type file struct {
	*testing.T
	path    string
	store   *bolt.Store
	journal *journal.Journal
}

func newFile(t *testing.T) *file {
	t.Helper()
	f := &file{T: t, path: filepath.Join(t.TempDir(), "state.db")}
	var err error
	f.store, err = bolt.Open(f.path)
	ok(t, err)
	t.Cleanup(func() { ok(t, f.store.Close()) })
	head, err := f.store.Ledger("main").Fence(t.Context(), 7)
	ok(t, err)
	f.journal, _, err = journal.Recover(t.Context(), f.store.Ledger("main"), head)
	ok(t, err)
	return f
}

// commit changes the table counts. A nil value is a deletion.
func (f *file) commit(rows map[string][]byte, more ...state.Change) batch.Commit {
	f.Helper()
	var changes []state.Change
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		changes = append(changes, state.Change{Table: counts, Shard: batch.ShardOf([]byte(key))})
		changes[len(changes)-1].Rows.Set([]byte(key), rows[key])
	}
	txid := f.journal.Head().Commit.TxID + 1
	commit := batch.Commit{TxID: txid, ID: 0xc0 + uint64(txid)}
	stored, err := f.journal.Commit(f.Context(), commit, append(changes, more...))
	ok(f.T, err)
	f.journal.Publish(stored)
	return commit
}

func (f *file) fold() {
	f.Helper()
	ok(f.T, f.journal.Fold(f.Context(), state.Pace{}))
	ok(f.T, f.journal.Trim(f.Context()))
}

func (f *file) close() string {
	f.Helper()
	ok(f.T, f.store.Close())
	return f.path
}

// edit changes a file as another program that uses bbolt would.
func edit(t *testing.T, path string, change func(*bbolt.Tx) error) {
	t.Helper()
	db, err := bbolt.Open(path, 0o600, nil)
	ok(t, err)
	ok(t, cmp.Or(db.Update(change), db.Close()))
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	ok(t, err)
	return data
}

func wantError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %q", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q does not say %q", err, part)
		}
	}
}

// wantRefused checks that a file opens in neither way, and is left as it was.
func wantRefused(t *testing.T, path string, kind error, says string) {
	t.Helper()
	before := read(t, path)
	for _, open := range []func(string) (*bolt.Store, error){bolt.Open, bolt.OpenReadOnly} {
		_, err := open(path)
		wantError(t, err, kind, path, says)
	}
	if !bytes.Equal(read(t, path), before) {
		t.Error("the file was changed")
	}
}
