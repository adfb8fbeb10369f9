//go:build unix

package interfaces

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// tineBackups has a job that has stored every event.
type tineBackups struct {
	job
	table trident.Table[int64, event]
}

func newTineBackups(t testing.TB, in *input) tineBackups {
	j := newJob(t)
	b := tineBackups{j, byID(j.events(in))}
	j.drain(t)
	return b
}

func (b tineBackups) save(t testing.TB) (path string) {
	path = filepath.Join(t.TempDir(), "backup")
	writeFile(t, path, func(w io.Writer) {
		_, err := state.Backup(t.Context(), b.store, b.Name(), w)
		must(t, err)
	})
	return path
}

func (b tineBackups) load(t testing.TB, path string) (result func() digest) {
	restored := job{b.Topology, newJob(t).store}
	_, err := state.Restore(t.Context(), restored.store, b.Name(), open(t, path), state.RestoreOptions{})
	must(t, err)
	return func() digest {
		return tableDigest(t, restored, b.table, func(_ int64, e event) digest { return e.digest() })
	}
}

// plainBackups has a bbolt file with every event's line. Its backup is a gzip file of rows, each after its length.
type plainBackups struct{ db *bbolt.DB }

var bucket = []byte("events")

const keySize = 8

// fillBolt takes rows in order, each a key and then a value.
func fillBolt(t testing.TB, rows iter.Seq[[]byte]) plainBackups {
	db, err := bbolt.Open(filepath.Join(t.TempDir(), "plain.db"), 0o600, &bbolt.Options{NoSync: true, NoGrowSync: true})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	for some := range batches(rows) {
		must(t, db.Update(func(tx *bbolt.Tx) error {
			events, err := tx.CreateBucketIfNotExists(bucket)
			must(t, err)
			events.FillPercent = 1
			for _, row := range some {
				must(t, events.Put(row[:keySize], row[keySize:]))
			}
			return nil
		}))
	}
	return plainBackups{db}
}

func newPlainBackups(t testing.TB, in *input) plainBackups {
	return fillBolt(t, func(yield func([]byte) bool) {
		for line := range in.lines(t) {
			if !yield(append(binary.BigEndian.AppendUint64(nil, uint64(parse(line).ID)), line...)) {
				return
			}
		}
	})
}

func (b plainBackups) scan(t testing.TB, visit func(key, value []byte) error) {
	must(t, b.db.View(func(tx *bbolt.Tx) error { return tx.Bucket(bucket).ForEach(visit) }))
}

func (b plainBackups) save(t testing.TB) (path string) {
	path = filepath.Join(t.TempDir(), "backup")
	writeGzip(t, path, func(w io.Writer) {
		var row []byte
		b.scan(t, func(key, value []byte) error {
			row = binary.AppendUvarint(row[:0], uint64(len(key)+len(value)))
			row = append(append(row, key...), value...)
			_, err := w.Write(row)
			return err
		})
	})
	return path
}

func (plainBackups) load(t testing.TB, path string) (result func() digest) {
	r := bufio.NewReaderSize(openGzip(t, path), bufferSize)
	restored := fillBolt(t, func(yield func([]byte) bool) {
		for size, err := binary.ReadUvarint(r); !errors.Is(err, io.EOF); size, err = binary.ReadUvarint(r) {
			must(t, err)
			row := make([]byte, size)
			_, err = io.ReadFull(r, row)
			must(t, err)
			if !yield(row) {
				return
			}
		}
	})
	return func() (all digest) {
		restored.scan(t, func(_, line []byte) error {
			all.add(parse(string(line)).digest())
			return nil
		})
		return all
	}
}

type backups interface {
	save(testing.TB) (path string)
	load(_ testing.TB, path string) (result func() digest)
}

func withBackups(b *testing.B, in *input, run func(*trial, backups) digest) programs {
	tine, plain := newTineBackups(b, in), newPlainBackups(b, in)
	return programs{
		want:  in.asEvents,
		tine:  func(t *trial) digest { return run(t, tine) },
		plain: func(t *trial) digest { return run(t, plain) },
	}
}

func backup(b *testing.B, in *input) programs {
	return withBackups(b, in, func(t *trial, of backups) digest {
		var path string
		t.time(func() { path = of.save(t) })
		return of.load(t, path)()
	})
}

func restore(b *testing.B, in *input) programs {
	return withBackups(b, in, func(t *trial, of backups) digest {
		path := of.save(t)
		var result func() digest
		t.time(func() { result = of.load(t, path) })
		return result()
	})
}
