package cache

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/state"
)

// WorkingSet is the working copy of some rows of one shard, for the batch that writes them. Rows are numbered from 0, in
// the order of their first use. All that are wanted are read together, when one is first needed.
//
// It remembers where it found each row in the cache, and keeps its memory for the next shard. It
// keeps its first error too, and from then on all rows that are not yet read look absent.
type WorkingSet struct {
	// Table may be nil. Then all rows start absent, and none is kept.
	Table *Table

	ctx   context.Context
	shard batch.Shard
	txid  batch.TxID
	err   error

	rows   keymap.Map[row]
	wanted []int32 // The rows that are yet to be read.
	found  found

	changes   state.Rows // Each change, in the order in which it was made.
	written   []int32    // The row of each.
	rewritten bool       // Some row has several.

	keys, values [][]byte // For a read.
}

type row struct {
	before []byte // A row that is written unread has none. That is for tables that no query reads.
	change int    // One more than the offset of its last change, or 0.
	place  uint32 // The offset of its cell in the cache, or 0.
	read   bool
}

// found is where a read has found its keys.
type found struct {
	packing int      // That of the shard, then.
	places  []uint32 // The offset of each key's cell, or 0.
	copies  []byte   // The memory of the values.
}

// keep returns a copy of a value.
func (f *found) keep(value []byte) []byte {
	if value == nil {
		return nil
	}
	if len(f.copies)+len(value) >= cap(f.copies) { // The earlier values stay where they are.
		f.copies = make([]byte, 0, len(value)+min(2*cap(f.copies)+1, 256<<10))
	}
	start := len(f.copies)
	f.copies = append(f.copies, value...)
	return slices.Clip(f.copies[start:])
}

// Begin says which shard and batch the rows are of. The set must be empty.
func (w *WorkingSet) Begin(ctx context.Context, shard batch.Shard, txid batch.TxID) {
	w.ctx = ctx
	w.shard = shard
	w.txid = txid
}

// Len counts the rows.
func (w *WorkingSet) Len() int { return w.rows.Len() }

// Key returns that of a row.
func (w *WorkingSet) Key(row int) []byte { return w.rows.Key(row) }

// Err returns why a read has failed.
func (w *WorkingSet) Err() error { return w.err }

// Want returns the number of a key's row, and has it read along with the next that is needed.
func (w *WorkingSet) Want(key []byte) int {
	i, added := w.rows.Add(key)
	if added {
		w.wanted = append(w.wanted, int32(i))
	}
	return i
}

// Get is At for the row of a key.
func (w *WorkingSet) Get(key []byte) []byte { return w.At(w.Want(key)) }

// At returns the value of a row, or nil. It holds until the next Flush.
func (w *WorkingSet) At(row int) []byte {
	r := &w.rows.Values[row]
	if r.change > 0 {
		_, value, _ := w.changes[r.change-1:].First()
		return value
	}
	if !r.read {
		w.Load()
	}
	return r.before
}

// Load reads the rows that are wanted, in at most one call to the store.
func (w *WorkingSet) Load() {
	wanted, n := w.wanted, len(w.wanted)
	w.wanted = wanted[:0]
	if n == 0 || w.Table == nil || w.err != nil {
		return
	}
	w.keys = slices.Grow(w.keys[:0], n)[:n]
	w.values = slices.Grow(w.values[:0], n)[:n]
	w.found.places = slices.Grow(w.found.places[:0], n)[:n]
	for i, row := range wanted {
		w.keys[i] = w.rows.Key(int(row))
	}
	packing := w.found.packing
	if err := w.Table.read(w.ctx, w.shard, w.txid, w.keys, w.values, &w.found); err != nil {
		w.err = fmt.Errorf("read %s: %w", w.Table.id, err)
		return
	}
	if w.found.packing != packing && n < w.Len() { // The cells of earlier reads have moved.
		for i := range w.rows.Values {
			w.rows.Values[i].place = 0
		}
	}
	for i, row := range wanted {
		r := &w.rows.Values[row]
		r.before = w.values[i]
		r.place = w.found.places[i]
		r.read = true
	}
	clear(w.values)
}

// Set is SetAt for the row of a key, which need not be read.
func (w *WorkingSet) Set(key, value []byte) {
	row, _ := w.rows.Add(key)
	w.SetAt(row, value)
}

// SetAt gives a row a copy of a value, or deletes it for nil. It reports whether that may be a change.
func (w *WorkingSet) SetAt(row int, value []byte) (changed bool) {
	r := &w.rows.Values[row]
	if (r.read || r.change > 0) && same(w.At(row), value) {
		return false
	}
	w.rewritten = w.rewritten || r.change > 0
	r.change = len(w.changes) + 1
	w.changes.Set(w.rows.Key(row), value)
	w.written = append(w.written, int32(row))
	return true
}

// Peek is Get for a row that the set need not keep: it reads one that the set lacks, and does not add it. The value
// belongs to the caller.
func (w *WorkingSet) Peek(key []byte) ([]byte, error) {
	if w.rows.Has(key) {
		return slices.Clone(w.Get(key)), w.err
	}
	values := [][]byte{nil}
	if err := w.Table.Read(w.ctx, w.shard, w.txid, [][]byte{key}, values); err != nil {
		return nil, fmt.Errorf("read %s: %w", w.Table.id, err)
	}
	return values[0], nil
}

// Replace is Set for a row that was peeked at. before is what queries of earlier txids are to find.
func (w *WorkingSet) Replace(key, before, value []byte) {
	i, added := w.rows.Add(key)
	if added {
		w.rows.Values[i] = row{before: before, read: true}
	}
	w.SetAt(i, value)
}

func same(a, b []byte) bool { return (a == nil) == (b == nil) && string(a) == string(b) }

// Flush shows the changes to later reads and batches, and returns them. It leaves the set empty.
func (w *WorkingSet) Flush() (changes state.Rows, err error) {
	if w.err == nil && w.Table != nil {
		changes = w.netChanges()
	}
	if len(changes) > 0 {
		err = w.Table.write(w.shard, w.txid, changes, w)
	}
	w.rows.Reset()
	w.wanted = w.wanted[:0]
	w.written = w.written[:0]
	w.changes = w.changes[:0]
	w.found.copies = w.found.copies[:0]
	w.rewritten = false
	return changes, cmp.Or(w.err, err)
}

// netChanges returns a copy of each row's last change, unless that has set it back. It leaves their rows in written.
func (w *WorkingSet) netChanges() (net state.Rows) {
	if !w.rewritten {
		return slices.Clone(w.changes)
	}
	w.written = w.written[:0]
	total := 0
	for i, r := range w.rows.Values {
		if r.change == 0 {
			continue
		}
		if _, value, size := w.changes[r.change-1:].First(); !r.read || !same(r.before, value) {
			total += size
			w.written = append(w.written, int32(i))
		}
	}
	net = slices.Grow(net, total)
	for _, i := range w.written {
		net.Set(w.Key(int(i)), w.At(int(i)))
	}
	return net
}
