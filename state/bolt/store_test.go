package bolt_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state/bolt"
)

func TestOpenCreatesOnlyTheFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	for range 2 { // A file that no topology has written to is still ours.
		store, err := bolt.Open(filepath.Join(dir, "state.db"))
		ok(t, err)
		ok(t, store.Close())
	}
	if names, err := os.ReadDir(dir); err != nil || len(names) != 1 {
		t.Errorf("the directory holds %v, %v", names, err)
	}
}

func TestOpenTakesAnEmptyFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	ok(t, os.WriteFile(path, nil, 0o600))
	_, err := bolt.OpenReadOnly(path)
	wantError(t, err, batch.ErrInvalid, "no Tine state file")
	store, err := bolt.Open(path)
	ok(t, err)
	ok(t, store.Close())
}

func TestReadOnlyWritesNothing(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing.db")
	_, err := bolt.OpenReadOnly(missing)
	wantError(t, err, batch.ErrInvalid, "there is no state file")
	if _, err := os.Stat(missing); err == nil {
		t.Error("reading created the file")
	}
	store, err := bolt.OpenReadOnly(newFile(t).close())
	ok(t, err)
	defer func() { ok(t, store.Close()) }()
	if _, err := store.Ledger("main").Fence(t.Context(), 1); err == nil {
		t.Error("a read-only store took a write")
	}
}

func TestFileInUse(t *testing.T) {
	t.Parallel()
	f := newFile(t)
	wantRefused(t, f.path, batch.ErrInvalid, "in use by another process")
	f.commit(map[string][]byte{"a": []byte("1")})

	reader, err := bolt.OpenReadOnly(f.close())
	ok(t, err)
	second, err := bolt.OpenReadOnly(f.path)
	ok(t, err)
	ok(t, second.Close())
	_, err = bolt.Open(f.path)
	wantError(t, err, batch.ErrInvalid, "in use by another process")
	ok(t, reader.Close())

	writer, err := bolt.Open(f.path)
	ok(t, err)
	ok(t, writer.Close())
}

func TestForeignFiles(t *testing.T) {
	const says = "no Tine state file"
	for _, lines := range []int{1, 300, 10_000} {
		path := filepath.Join(t.TempDir(), "notes.txt")
		ok(t, os.WriteFile(path, []byte(strings.Repeat("a line of someone's notes\n", lines)), 0o600))
		wantRefused(t, path, batch.ErrInvalid, says)
	}

	path := filepath.Join(t.TempDir(), "other.db")
	edit(t, path, func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucket([]byte("users"))
		return err
	})
	wantRefused(t, path, batch.ErrInvalid, says)
	edit(t, path, func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte("users")) })
	wantRefused(t, path, batch.ErrInvalid, says)

	_, err := bolt.Open(t.TempDir())
	wantError(t, err, batch.ErrInvalid, says)
}

func TestOtherFormats(t *testing.T) {
	path := newFile(t).close()
	setFormat := func(version string) {
		edit(t, path, func(tx *bbolt.Tx) error { return tx.Bucket([]byte("tine")).Put([]byte("format"), []byte(version)) })
	}
	setFormat("3")
	wantRefused(t, path, batch.ErrMismatch, "upgrade Tine")
	setFormat("one")
	wantRefused(t, path, batch.ErrCorrupt, "format version")
}

func TestCancelledCallsDoNothing(t *testing.T) {
	ledger := newFile(t).store.Ledger("main")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := ledger.Fence(ctx, 8)
	wantError(t, err, context.Canceled)
	if head, err := ledger.Head(t.Context()); err != nil || head.Epoch.Count != 1 {
		t.Errorf("the head is %+v, %v; want the first epoch", head, err)
	}
}
