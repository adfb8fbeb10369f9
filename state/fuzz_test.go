package state

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"reflect"
	"runtime"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

func someRows() (rows Rows) {
	rows.Put(nil, []byte{})
	rows.Put([]byte("key"), bytes.Repeat([]byte("v"), 130))
	return rows
}

func FuzzRows(f *testing.F) {
	f.Add([]byte(someRows()))
	f.Add([]byte("\x01\x00k"))
	f.Add([]byte("\x80\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var put Rows
		put.Put(data[:len(data)/3], data[len(data)/3:])
		if key, value, size := put.First(); !put.WellFormed(false) || size != len(put) || string(key)+string(value) != string(data) {
			t.Fatalf("the row came back as %q and %q", key, value)
		}
		if !Rows(data).WellFormed(false) {
			return
		}
		var again Rows
		for key, value := range Rows(data).All() {
			if again.Put(key, value); value == nil {
				t.Fatalf("the deletion of %q has passed", key)
			}
		}
		if len(again) > len(data) || !again.WellFormed(false) {
			t.Fatalf("written again, the rows are %q", again)
		}
	})
}

// FuzzEntry gives each input its checksum.
func FuzzEntry(f *testing.F) {
	rows := someRows()
	rows.Delete([]byte("gone"))
	for _, changes := range [][]Change{nil, {{TableID{Values, "t"}, 3, rows}, {TableID{Output, "s"}, 0, rows}}, {{TableID{Values, "t"}, 3, rows[:5]}}} {
		data := NewEntry(nil, batch.Commit{TxID: 1, ID: 2}, changes).Data
		f.Add(data[:len(data)-entryTrailer])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		e := Entry{Data: binary.BigEndian.AppendUint32(bytes.Clone(body), crc32.Checksum(body, castagnoli))}
		if len(body) >= entryHeader {
			e.Commit = commitOf(body)
		}
		changes, err := e.changes()
		if err != nil {
			if !errors.Is(err, batch.ErrCorrupt) && !errors.Is(err, batch.ErrMismatch) {
				t.Fatalf("an error of no kind: %v", err)
			}
			return
		}
		newOverlay().addAll(changes, func(TableID) bool { return true })
		if again, err := NewEntry(nil, e.Commit, changes).changes(); err != nil || !reflect.DeepEqual(again, changes) {
			t.Fatalf("%v came back as %v: %v", changes, again, err)
		}
	})
}

// FuzzArchive packs each input, so that it is behind gzip's checksum. Package bolt restores what passes.
func FuzzArchive(f *testing.F) {
	var backup bytes.Buffer
	a, commit := newArchiveWriter(&backup), batch.Commit{TxID: 1, ID: 2}
	writeJSON(a, tableFrame, TableID{Values, "t"})
	a.frame(rowsFrame, someRows())
	a.frame(entryFrame, NewEntry(nil, commit, nil).Data)
	writeJSON(a, lastFrame, manifest{BackupInfo: BackupInfo{Commit: commit}})
	closed := a.Close()
	in, err := openArchive(&backup)
	if err := errors.Join(closed, err); err != nil {
		f.Fatal(err)
	}
	frames, _ := io.ReadAll(in)
	const line = "tine backup 1\n"
	f.Add(line, frames)
	f.Add(line, []byte("M\x02{}"))
	f.Add(line, []byte("R\xff\xff\xff\xff\x7f"))
	f.Add("tine backup 3\n", []byte{})
	zipper, _ := gzip.NewWriterLevel(nil, gzip.NoCompression)
	f.Fuzz(func(t *testing.T, line string, frames []byte) {
		file := bytes.NewBufferString(line)
		zipper.Reset(file)
		if _, err := zipper.Write(frames); errors.Join(err, zipper.Close()) != nil {
			t.Fatal("packing has failed")
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Inspect(bytes.NewReader(file.Bytes()))
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > 16<<20+1000*uint64(file.Len()) {
			t.Fatalf("a file of %d bytes took %d", file.Len(), used)
		}
		if err != nil && !batch.Permanent(err) {
			t.Fatalf("an error of no kind: %v", err)
		}
		if _, cut := Inspect(io.LimitReader(file, int64(file.Len()-1))); err == nil && cut == nil {
			t.Fatal("it passes without its last byte")
		}
	})
}

// FuzzCatalog does with a stored catalog what a start and `tine state dump` do.
func FuzzCatalog(f *testing.F) {
	type key struct {
		Name string
		Pair [2]int8
	}
	keys, _ := codec.NewKeyCodec[key]()
	values, _ := codec.New[map[string][]int]()
	program := Catalog{Tables: map[string]TableSchema{"t": {Key: keys.Schema(), Value: values.Schema()}}, Sources: []string{"in"}}
	f.Add(program.Encode(), keys.Append(nil, &key{"a", [2]int8{1, 2}}))
	f.Add([]byte(`{"tables":{"t":{"key":{"encoding":"tuple","type":{"kind":"list","size":1}}}}}`), []byte{0})
	f.Add([]byte(`{"inboxes":{"in":{"encoding":"cbor","type":{"kind":"map"}}},"sinks":{"s":{}}}`), []byte{})
	f.Fuzz(func(t *testing.T, data, row []byte) {
		head := Head{Commit: batch.Commit{TxID: 1}, Catalog: data}
		stored, err := ReadCatalog(head)
		if err != nil {
			return
		}
		if _, err := program.Fit(head); err != nil && !errors.Is(err, batch.ErrMismatch) {
			t.Fatalf("an error of another kind: %v", err)
		}
		for _, table := range stored.Tables {
			for _, schema := range []codec.Schema{table.Key, table.Value} {
				if _, err := schema.JSON(row); err != nil && !batch.Permanent(err) {
					t.Fatalf("%s: an error of no kind: %v", schema.String(), err)
				}
				_ = schema.String()
			}
		}
		if again, err := ReadCatalog(Head{Catalog: stored.Encode()}); err != nil || !bytes.Equal(again.Encode(), stored.Encode()) {
			t.Fatalf("%s came back as %s: %v", stored.Encode(), again.Encode(), err)
		}
	})
}
