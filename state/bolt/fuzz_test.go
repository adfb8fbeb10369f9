package bolt

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

func unsynced(f testing.TB) *Store {
	s, err := Open(filepath.Join(f.TempDir(), "fuzz.db"))
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = s.Close() })
	s.db.NoSync = true
	return s
}

var fuzzed = state.TableID{Kind: state.Values, Name: "t"}

// withLevel calls use with an empty table, and keeps nothing.
func withLevel(s *Store, use func(*level) error) error {
	return s.recoverDamage(func() error {
		tx, err := s.db.Begin(true)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		bucket, err := tx.CreateBucket([]byte("fuzz"))
		if err != nil {
			return err
		}
		table, err := (&txn{store: s, bucket: bucket, headRecord: headRecord{Tables: map[string]uint64{}}}).createTable(fuzzed)
		if err != nil {
			return err
		}
		return use(table.recent)
	})
}

func (t *level) chain(c *bbolt.Cursor) (rows state.Rows, err error) {
	b, err := t.seek(c, []byte{0})
	for ; err == nil; b, err = t.next(c, b) {
		rows = append(rows, b.rows...)
		if bytes.Equal(b.upTo, lastBlock) {
			break
		}
	}
	return rows, err
}

// FuzzBlock stores any bytes, with their checksum, as a block. A write to it works, or is told of damage.
func FuzzBlock(f *testing.F) {
	f.Add([]byte("\x00\x00\x03\x02\x00\x07k1"), []byte("k"))
	f.Add([]byte("\x00\x00\x7f\x7f"), []byte{})
	f.Add([]byte("\x01\x00\x02"), []byte("k"))
	f.Add([]byte("\xff\xdf\xc8"), []byte("k"))
	f.Add([]byte("\x00\x00\x00\x01"), bytes.Repeat([]byte("k"), blockBytes))
	s := unsynced(f)
	f.Fuzz(func(t *testing.T, content, name []byte) {
		if len(content)+len(name) > batch.MaxKeySize {
			return
		}
		var change state.Rows
		change.Put(rowKey(nil, 7, name), []byte("new"))
		err := withLevel(s, func(table *level) error {
			stored := table.bucket.Put(lastBlock, appendChecksum(lastBlock, bytes.Clone(content)))
			if _, err := table.apply(change); cmp.Or(stored, err) != nil {
				return cmp.Or(stored, err)
			}
			return table.bucket.ForEach(func(key, sealed []byte) error {
				if _, ok := verifyChecksum(key, sealed); !ok {
					t.Errorf("block %q fails its checksum", key)
				}
				return nil
			})
		})
		if err != nil && !batch.Permanent(err) {
			t.Fatalf("an error of no kind: %v", err)
		}
	})
}

// FuzzBlocks splits and joins blocks, and compares them with a map. Two bytes
// are a key and its value's size, where 0 deletes it and 1 ends a piece.
func FuzzBlocks(f *testing.F) {
	f.Add([]byte("a\xffb\x40c\x40d\x02.\x01a\x00c\x00.\x01b\x00d\x00"))
	f.Add([]byte("a0b0c0d0e0f0g0h0.\x01c\x00d\x00e\xc8"))
	s := unsynced(f)
	f.Fuzz(func(t *testing.T, script []byte) {
		sorted := func(values map[byte][]byte) (rows state.Rows) {
			for _, key := range slices.Sorted(maps.Keys(values)) {
				rows.Set(rowKey(nil, batch.Shard(key/16), bytes.Repeat([]byte{'k'}, int(key%16))), values[key])
			}
			return rows
		}
		err := withLevel(s, func(table *level) error {
			model := map[byte][]byte{}
			piece := map[byte][]byte{}
			for step := range slices.Chunk(append(bytes.Clone(script[:len(script)&^1]), 0, 1), 2) {
				switch key, size := step[0], int(step[1]); size {
				case 0:
					piece[key] = nil
					delete(model, key)
				case 1:
					_, applied := table.apply(sorted(piece))
					if rows, err := table.chain(table.bucket.Cursor()); applied != nil || err != nil || !bytes.Equal(rows, sorted(model)) {
						return errors.Join(errors.New("the blocks differ from the map"), applied, err)
					}
					clear(piece)
				default:
					piece[key] = bytes.Repeat(step, (size-2)*3)
					model[key] = piece[key]
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}

// FuzzRestore makes a backup, with all its checksums, of any rows and any changes. If
// that passes for whole, it must restore, and each row must then be found by its key.
func FuzzRestore(f *testing.F) {
	change := append([]byte{byte(batch.ShardOf([]byte("a")))}, "\x05table\x01t\x04\x01\x02a3"...)
	f.Add([]byte("\x01\x02a1\x01\x02b2"), change)
	f.Add([]byte("\x01\x02a1\x01\x02a2"), []byte{})
	f.Add([]byte{}, []byte("\x00\x05table\x01t\x03\x01\x09a"))
	f.Add([]byte{}, append([]byte{change[0] + 1}, change[1:]...))
	s := unsynced(f)
	f.Fuzz(func(t *testing.T, rows, changes []byte) {
		entry := append(append([]byte{1}, commitKey(batch.Commit{TxID: 1, ID: 2})...), changes...)
		backup := bytes.NewBufferString("tine backup 1\n")
		w, _ := gzip.NewWriterLevel(backup, gzip.NoCompression)
		for i, content := range [][]byte{
			[]byte(`{"Kind":"table","Name":"t"}`), rows,
			binary.BigEndian.AppendUint32(entry, crc32.Checksum(entry, castagnoli)), []byte(`{"commit":{"TxID":1,"ID":2}}`),
		} {
			_, _ = w.Write(append(binary.AppendUvarint([]byte{"TREM"[i]}, uint64(len(content))), content...)) // Close has the error.
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		if _, err := state.Inspect(bytes.NewReader(backup.Bytes())); err != nil || len(rows)+len(changes) > batch.MaxKeySize {
			return
		}
		if _, err := state.Restore(t.Context(), s, "fuzz", bytes.NewReader(backup.Bytes()), state.RestoreOptions{Overwrite: true}); err != nil {
			t.Fatal(err)
		}
		ledger := s.Ledger("fuzz")
		page, err := ledger.Scan(t.Context(), fuzzed, nil, 1000)
		if err != nil {
			t.Fatal(err)
		}
		for key, value := range page.Rows.All() {
			if got, _, err := ledger.Get(t.Context(), fuzzed, [][]byte{key}); err != nil || got[0] == nil || !bytes.Equal(got[0], value) {
				t.Fatalf("a scan has %q for %q, and a read %q: %v", value, key, got, err)
			}
		}
	})
}
