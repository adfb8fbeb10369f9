package bolt_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/state"
)

var update = flag.Bool("update", false, "write the golden file of the stored format")

// Users' files have this format. A change to it needs a new format version, and
// a way to read the old one.
func TestStoredFormat(t *testing.T) {
	f := newFile(t)
	text := func(kind codec.Kind, size int) codec.Schema {
		return codec.Schema{Encoding: codec.Text, Type: codec.Type{Kind: kind, Size: size}}
	}
	catalog := state.Catalog{
		Tables:  map[string]state.TableSchema{"counts": {Key: text("string", 0), Value: text("int", 64)}},
		Sources: []string{"lines"},
		Sinks:   map[string]state.SinkSchema{"out": {Record: text("string", 0)}},
	}
	ok(t, f.store.Ledger("main").Alter(t.Context(), f.journal.Head().Epoch, catalog.Encode(), nil))
	position := state.Change{Table: state.TableID{Kind: state.Positions, Name: "lines"}, Shard: batch.ShardOf([]byte("a.txt"))}
	position.Rows.Put([]byte("a.txt"), []byte("120"))
	output := state.Change{Table: state.TableID{Kind: state.Output, Name: "out"}}
	output.Rows.Put(nil, []byte("hello"))

	first := f.commit(map[string][]byte{"": {}, "the": []byte("42"), "whale": []byte("7"), "long": []byte(strings.Repeat("9", 1000))}, position, output)
	ok(t, f.journal.Mark(t.Context(), "out", first))
	f.fold()
	f.commit(map[string][]byte{"the": []byte("43"), "whale": nil}, output)
	f.commit(map[string][]byte{"long": []byte(strings.Repeat("9", 33_000))})

	var got strings.Builder
	edit(t, f.close(), func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, b *bbolt.Bucket) error { return list(&got, "", name, b) })
	})
	const golden = "testdata/format.txt"
	if *update {
		ok(t, os.WriteFile(golden, []byte(got.String()), 0o600))
	}
	if want := strings.ReplaceAll(string(read(t, golden)), "\r\n", "\n"); got.String() != want {
		t.Errorf("the file holds\n%s\nwant\n%s", &got, want)
	}
}

func list(out *strings.Builder, indent string, name []byte, b *bbolt.Bucket) error {
	fmt.Fprintf(out, "%sbucket %s, sequence %d\n", indent, name, b.Sequence())
	return b.ForEach(func(key, value []byte) error {
		if inner := b.Bucket(key); inner != nil {
			return list(out, indent+"  ", key, inner)
		}
		short := strings.ReplaceAll(string(value), strings.Repeat("9", 20), "")
		fmt.Fprintf(out, "%s  %+q, %d bytes: %+q\n", indent, key, len(value), short)
		return nil
	})
}
