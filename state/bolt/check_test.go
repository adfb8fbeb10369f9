package bolt_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state/bolt"
)

func survey(t *testing.T, path string) (bolt.Layout, error) {
	store, layout, err := bolt.OpenChecked(t.Context(), path)
	if err == nil {
		ok(t, store.Close())
	}
	return layout, err
}

// pagesOf returns the pages of a type, as bbolt itself sees them.
func pagesOf(t *testing.T, path, kind string) (ids []int) {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true})
	ok(t, err)
	ok(t, cmp.Or(db.View(func(tx *bbolt.Tx) error {
		for id := range int(tx.Size()) / db.Info().PageSize {
			if page, _ := tx.Page(id); page.Type == kind {
				ids = append(ids, id)
			}
		}
		return nil
	}), db.Close()))
	return ids
}

// deepSample is a sample that also has a branch page, and free pages.
func deepSample(t *testing.T) (path string, want map[string][]byte) {
	path, want = sample(t)
	edit(t, path, func(tx *bbolt.Tx) error {
		b, err := tx.Bucket([]byte("topology/main")).CreateBucket([]byte("more"))
		for i := range byte(12) {
			err = cmp.Or(err, b.Put([]byte{'k', i}, make([]byte, 100)))
		}
		return err
	})
	return path, want
}

func TestPointerLoopIsReported(t *testing.T) {
	path, _ := deepSample(t)
	whole := read(t, path)
	id := pagesOf(t, path, "branch")[0]
	binary.NativeEndian.PutUint64(whole[id*pageSize+24:], uint64(id))
	ok(t, os.WriteFile(path, whole, 0o600))
	_, err := survey(t, path)
	wantError(t, err, batch.ErrCorrupt, "pointed to twice")
}

// Whatever passes the check must pass bbolt's own, and be safe to read.
func TestCheckOfFlippedPageStructure(t *testing.T) {
	t.Parallel()
	path, want := deepSample(t)
	if layout, err := survey(t, path); err != nil || len(layout.Flaws) > 0 || layout.Used != layout.Pages*pageSize || layout.Used > layout.Bytes {
		t.Fatalf("a sound file gave %+v and error %v", layout, err)
	}
	whole := read(t, path)
	noticed := 0
	for _, page := range slices.Concat(pagesOf(t, path, "branch"), pagesOf(t, path, "leaf"), pagesOf(t, path, "freelist")) {
		for at := range 2 * 64 {
			flipped := bytes.Clone(whole)
			flipped[page*pageSize+at/2] ^= []byte{1, 0xff}[at%2]
			ok(t, os.WriteFile(path, flipped, 0o600))
			layout, err := survey(t, path)
			if reported(err) || len(layout.Flaws) > 0 {
				noticed++
				continue
			}
			ok(t, err)
			db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true})
			ok(t, err)
			ok(t, cmp.Or(db.View(func(tx *bbolt.Tx) (err error) {
				for problem := range tx.Check() {
					err = errors.Join(err, problem)
				}
				return err
			}), db.Close()))
			if err := readBack(t, path, want); err != nil && !reported(err) {
				t.Fatalf("with byte %d of page %d flipped: %v", at/2, page, err)
			}
		}
	}
	if noticed == 0 {
		t.Error("no flip was noticed")
	}
}
