package redisstream

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
)

// dataField is the field that [Data] reads and [ToData] writes.
const dataField = "data"

// Entry is an entry of a stream.
type Entry struct {
	Stream, ID string
	// Fields are in the order in which they were added. A name may repeat.
	Fields []Field
}

// Field is a field of an entry. Both strings may hold any bytes.
type Field struct{ Name, Value string }

// Get returns the value of the first field with a name.
func (e Entry) Get(name string) (value string, found bool) {
	for _, f := range e.Fields {
		if f.Name == name {
			return f.Value, true
		}
	}
	return "", false
}

// String returns the ID, and then each name and value in quotes.
func (e Entry) String() string {
	text := []byte(e.ID)
	for _, f := range e.Fields {
		text = fmt.Appendf(text, " %q %q", f.Name, f.Value)
	}
	return string(text)
}

// sum hashes the fields, to tell the entry from a different one with the same ID. Positions store it.
func (e Entry) sum() string {
	h := xxh3.New()
	for _, f := range e.Fields {
		_, _ = fmt.Fprintf(h, "%d:%s%d:%s", len(f.Name), f.Name, len(f.Value), f.Value) // Writing to a hash never fails.
	}
	return fmt.Sprintf("%016x", h.Sum64())
}

func size(fields []Field) (bytes int) {
	for _, f := range fields {
		bytes += len(f.Name) + len(f.Value)
	}
	return bytes
}

// id is an entry's ID. No entry has the zero one.
type id struct{ ms, seq uint64 }

var lastID = id{math.MaxUint64, math.MaxUint64}

// UnmarshalText also takes the milliseconds alone, as Redis does.
func (i *id) UnmarshalText(text []byte) (err error) {
	ms, seq, both := strings.Cut(string(text), "-")
	*i = id{}
	if i.ms, err = strconv.ParseUint(ms, 10, 64); err == nil && both {
		i.seq, err = strconv.ParseUint(seq, 10, 64)
	}
	return err
}

func (i id) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

func (i id) String() string { return fmt.Sprintf("%d-%d", i.ms, i.seq) }

func (i id) after(other id) bool {
	return cmp.Or(cmp.Compare(i.ms, other.ms), cmp.Compare(i.seq, other.seq)) > 0
}

func (i id) previous() id {
	if i.seq == 0 {
		return id{i.ms - 1, math.MaxUint64}
	}
	return id{i.ms, i.seq - 1}
}
