package bolt_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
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

// A small page gives a small file a tree of several levels.
const pageSize = 1024

// sample returns a file with folded and unfolded rows, and its table. The file
// is compacted, so that every page of it is in use.
func sample(t *testing.T) (path string, want map[string][]byte) {
	f := newFile(t)
	want = map[string][]byte{}
	for i := range 80 {
		want[fmt.Sprint("key ", i)] = fmt.Appendf(nil, "%030d", i)
	}
	f.commit(want)
	f.fold()
	for _, key := range []string{"key 1", "key 2", "key 80"} {
		want[key] = bytes.Repeat([]byte(key), 25)
		f.commit(map[string][]byte{key: want[key]})
	}
	from, err := bbolt.Open(f.close(), 0, &bbolt.Options{ReadOnly: true})
	ok(t, err)
	path = filepath.Join(t.TempDir(), "sample.db")
	to, err := bbolt.Open(path, 0o600, &bbolt.Options{PageSize: pageSize})
	ok(t, err)
	ok(t, bbolt.Compact(to, from, 0))
	ok(t, to.View(func(tx *bbolt.Tx) error { return tx.CopyFile(f.path+".copy", 0o600) }))
	ok(t, cmp.Or(from.Close(), to.Close()))
	return f.path + ".copy", want
}

var errWrong = errors.New("wrong rows")

// readBack reads the table in both ways. Each must fail, or give what is wanted.
func readBack(t *testing.T, path string, want map[string][]byte) error {
	store, err := bolt.OpenReadOnly(path)
	if err != nil {
		return err
	}
	defer func() { ok(t, store.Close()) }()
	ledger := store.Ledger("main")
	got := map[string][]byte{}
	head, err := ledger.Head(t.Context())
	if err != nil {
		return err
	}
	scanErr := state.Scan(t.Context(), ledger, head, counts, func(key, value []byte) error {
		got[string(key)] = value
		if !bytes.Equal(value, want[string(key)]) {
			return errWrong
		}
		return nil
	})
	if errors.Is(scanErr, errWrong) || scanErr == nil && !maps.EqualFunc(got, want, bytes.Equal) {
		return errWrong
	}
	var folded [][]byte
	for i := 3; i < 80; i += 5 {
		folded = append(folded, fmt.Append(nil, "key ", i))
	}
	values, _, err := ledger.Get(t.Context(), counts, folded)
	if err == nil && !slices.EqualFunc(folded, values, func(key, value []byte) bool { return bytes.Equal(value, want[string(key)]) }) {
		return errWrong
	}
	return cmp.Or(scanErr, err)
}

// reported allows for damage that makes the file look like no Tine file.
func reported(err error) bool {
	return errors.Is(err, batch.ErrCorrupt) || errors.Is(err, batch.ErrInvalid) && strings.Contains(err.Error(), "damaged")
}

func TestCutOffFile(t *testing.T) {
	path, want := sample(t)
	ok(t, readBack(t, path, want))
	whole := read(t, path)
	for size := len(whole) - 1; size > 0; size -= pageSize/2 - 1 {
		ok(t, os.Truncate(path, int64(size)))
		if _, err := bolt.Open(path); !reported(err) {
			t.Fatalf("cut to %d of %d bytes: got error %v", size, len(whole), err)
		}
		if !bytes.Equal(read(t, path), whole[:size]) {
			t.Fatalf("cut to %d bytes, the file was changed", size)
		}
	}
}

// flip inverts one byte of a file for the time of a read, and returns the read's error.
func flip(t *testing.T, path string, whole []byte, at int, want map[string][]byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	ok(t, err)
	_, flipErr := f.WriteAt([]byte{^whole[at]}, int64(at))
	readErr := readBack(t, path, want)
	_, mendErr := f.WriteAt(whole[at:at+1], int64(at))
	ok(t, cmp.Or(flipErr, mendErr, f.Close()))
	return readErr
}

func TestFlippedBytesInRecords(t *testing.T) {
	t.Parallel()
	path, want := sample(t)
	whole := read(t, path)
	var records [][]byte // A page has each key just before its value.
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true})
	ok(t, err)
	ok(t, db.View(func(tx *bbolt.Tx) error {
		topology := tx.Bucket([]byte("topology/main"))
		add := func(key, value []byte) error {
			records = append(records, slices.Concat(key, value))
			return nil
		}
		return cmp.Or(add([]byte("head"), topology.Get([]byte("head"))),
			topology.Bucket([]byte("journal")).ForEach(add), topology.Bucket([]byte("rows/1")).ForEach(add))
	}))
	ok(t, db.Close())
	for _, record := range records {
		for i := range record {
			// Bytes 16 to 19 of a journal's key only put the parts of an entry in order.
			if i/4 == 4 || i >= 40 && i < len(record)-8 && i%31 != 0 {
				continue
			}
			if err := flip(t, path, whole, bytes.Index(whole, record)+i, want); !errors.Is(err, batch.ErrCorrupt) {
				t.Fatalf("with byte %d of %.40q flipped: got error %v", i, record, err)
			}
		}
	}
}

func TestMissingParts(t *testing.T) {
	topology := func(tx *bbolt.Tx) *bbolt.Bucket { return tx.Bucket([]byte("topology/main")) }
	deleteKey := func(bucket string, n int) func(*bbolt.Tx) error {
		return func(tx *bbolt.Tx) error {
			c := topology(tx).Bucket([]byte(bucket)).Cursor()
			c.First()
			if n < 0 {
				c.Last()
			}
			for range n {
				c.Next()
			}
			return c.Delete()
		}
	}
	for name, remove := range map[string]func(*bbolt.Tx) error{
		"topology":     func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte("topology/main")) },
		"head":         func(tx *bbolt.Tx) error { return topology(tx).Delete([]byte("head")) },
		"journal":      func(tx *bbolt.Tx) error { return topology(tx).DeleteBucket([]byte("journal")) },
		"table":        func(tx *bbolt.Tx) error { return topology(tx).DeleteBucket([]byte("rows/1")) },
		"first entry":  deleteKey("journal", 0),
		"middle entry": deleteKey("journal", 1),
		"last entry":   deleteKey("journal", -1),
		"first block":  deleteKey("rows/1", 0),
		"middle block": deleteKey("rows/1", 1),
		"last block":   deleteKey("rows/1", -1),
	} {
		t.Run(name, func(t *testing.T) {
			path, want := sample(t)
			edit(t, path, remove)
			wantError(t, readBack(t, path, want), batch.ErrCorrupt, "damaged", "restore it from a copy")
		})
	}
}

func TestFoldDoesNotSealDamage(t *testing.T) {
	path, want := sample(t)
	ok(t, os.WriteFile(path, bytes.ReplaceAll(read(t, path), []byte("00000"), []byte("00001")), 0o600))
	store, err := bolt.Open(path)
	ok(t, err)
	head, err := store.Ledger("main").Fence(t.Context(), 8)
	ok(t, err)
	journal, _, err := journal.Recover(t.Context(), store.Ledger("main"), head)
	ok(t, err)
	wantError(t, journal.Fold(t.Context(), state.Pace{}), batch.ErrCorrupt, "table counts")
	ok(t, store.Close())
	wantError(t, readBack(t, path, want), batch.ErrCorrupt, "table counts")
}

func TestDamagedHeaderIsRefusedUntilACompaction(t *testing.T) {
	f := newFile(t)
	f.commit(map[string][]byte{"a": []byte("1")})
	f.commit(map[string][]byte{"a": []byte("2")})
	whole := read(t, f.close())
	// The two headers take turns, and the fence was the first write.
	for page, want := range []string{"1", "2"} {
		damaged := slices.Clone(whole)
		damaged[page*os.Getpagesize()+40] ^= 1
		ok(t, os.WriteFile(f.path, damaged, 0o600))
		_, err := bolt.Open(f.path)
		wantError(t, err, batch.ErrCorrupt, "gone back by one write", "tine state compact")
		_, _, err = bolt.Compact(t.Context(), f.path)
		ok(t, err)
		ok(t, readBack(t, f.path, map[string][]byte{"a": []byte(want)}))
	}
}

func TestDamagedFreeList(t *testing.T) {
	path, want := sample(t)
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true})
	ok(t, err)
	whole := read(t, path)
	ok(t, db.View(func(tx *bbolt.Tx) error {
		for id := range len(whole) / pageSize {
			if page, _ := tx.Page(id); page != nil && page.Type == "freelist" {
				clear(whole[id*pageSize:][:pageSize])
			}
		}
		return nil
	}))
	ok(t, db.Close())
	ok(t, os.WriteFile(path, whole, 0o600))
	for range 2 { // The first failure must not leave the file locked.
		_, err := bolt.Open(path)
		wantError(t, err, batch.ErrCorrupt, "damaged")
	}
	ok(t, readBack(t, path, want))
}
