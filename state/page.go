package state

import (
	"bytes"
	"context"
	"slices"

	"github.com/tine/tine/batch"
)

// pageBytes ends a page early, so that it fits a message.
const pageBytes = 1 << 20

// Page reads, as of the last commit, at most limit rows in key order: those from
// a key on that begin with a prefix. next is where to go on, or nil at the end.
// A page may be short, or even empty, without being the last.
//
// It costs a page of the store and a pass over the unfolded writes, whatever the
// size of the table.
func (t *Table) Page(ctx context.Context, prefix, from []byte, limit int) (txid batch.TxID, rows Rows, next []byte, err error) {
	folded, txid, unpin := t.cache.pinUnfolded()
	defer unpin()
	w := window{prefix: prefix, from: slices.MaxFunc([][]byte{prefix, from}, bytes.Compare), limit: limit}
	stored, err := t.cache.ledger.Scan(ctx, t.id, w.from, limit)
	if err != nil {
		return 0, nil, nil, err
	}
	if err := stored.Fold.serves(folded, t.cache.Committed()); err != nil {
		return 0, nil, nil, err
	}
	if bytes.HasPrefix(stored.Next, prefix) {
		w.end = stored.Next
	}
	// The log is read after the store, so it has every key that a fold may have changed there.
	clean := t.cache.sweep(0).clean
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		s.changed(folded, clean, func(key []byte, at int) {
			if w.covers(key) {
				w.add(key, s.valueAt(at, txid))
			}
		})
		s.mu.Unlock()
	}
	for key, value := range stored.Rows.All() {
		if w.covers(key) {
			w.add(key, value)
		}
	}
	rows, next = w.page()
	return txid, rows, next, t.cache.checkPin(folded)
}

// window keeps the least keys of a range. Of two rows of one key, it keeps the first.
type window struct {
	prefix, from, end []byte
	limit             int
	rows              []batch.Pair[[]byte, []byte]
}

func (w *window) covers(key []byte) bool {
	return bytes.HasPrefix(key, w.prefix) && bytes.Compare(key, w.from) >= 0 && (w.end == nil || bytes.Compare(key, w.end) < 0)
}

func (w *window) add(key, value []byte) {
	if w.rows = append(w.rows, batch.Pair[[]byte, []byte]{Key: key, Value: value}); len(w.rows) > 2*w.limit {
		w.narrow()
	}
}

func (w *window) narrow() {
	slices.SortStableFunc(w.rows, func(a, b batch.Pair[[]byte, []byte]) int { return bytes.Compare(a.Key, b.Key) })
	w.rows = slices.CompactFunc(w.rows, func(a, b batch.Pair[[]byte, []byte]) bool { return bytes.Equal(a.Key, b.Key) })
	if len(w.rows) > w.limit {
		w.rows, w.end = w.rows[:w.limit], w.rows[w.limit].Key
	}
}

func (w *window) page() (rows Rows, next []byte) {
	w.narrow()
	for _, row := range w.rows {
		if len(rows) >= pageBytes {
			return rows, row.Key
		}
		if row.Value != nil {
			rows.Put(row.Key, row.Value)
		}
	}
	return rows, w.end
}
