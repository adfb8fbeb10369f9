package state

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/tine/tine/batch"
)

// pageBytes ends a page early, so that it fits a message.
const pageBytes = 1 << 20

// Window asks for the least keys of a range that have changed after a txid, with their values as of TxID.
type Window struct {
	// Keys begin with Prefix, and lie from From on and before End, unless that is nil.
	Prefix, From, End []byte
	Limit             int
	After, TxID       batch.TxID
}

// Page reads, as of the last commit, at most limit rows in key order: those from
// a key on that begin with a prefix. next is where to go on, or nil at the end.
// A page may be short, or even empty, without being the last. changed must return
// [Table.Changed] of every worker that has shards.
//
// It costs a page of the store and a pass over the unfolded writes, whatever the
// size of the table.
func (t *Table) Page(ctx context.Context, prefix, from []byte, limit int, changed func(Window) ([]Page, error)) (txid batch.TxID, rows Rows, next []byte, err error) {
	folded, txid, unpin := t.cache.pinUnfolded()
	defer unpin()
	w := Window{Prefix: prefix, From: later(prefix, from), Limit: limit, TxID: txid}
	page, err := t.cache.ledger.Scan(ctx, t.id, w.From, limit)
	if err == nil {
		page, err = t.overlay(page, folded, w, changed)
	}
	return txid, page.Rows, page.Next, err
}

func later(a, b []byte) []byte { return slices.MaxFunc([][]byte{a, b}, bytes.Compare) }

// Lookahead is [Table.Page] for the writer of some shards. It keeps the store's last page,
// which in a small table serves the prefixes of all of them.
type Lookahead struct {
	Table  *Table
	from   []byte
	stored Page
}

// Page reads as of the batch that is being prepared. The keys with the prefix must all be of the shard.
func (l *Lookahead) Page(ctx context.Context, shard batch.Shard, txid batch.TxID, prefix, from []byte, limit int) (page Page, err error) {
	t, w := l.Table, Window{Prefix: prefix, From: later(prefix, from), Limit: limit, TxID: txid}
	for {
		folded, _, unpin := t.cache.pinUnfolded()
		if !l.covers(w) || l.stored.Fold.Done < folded {
			l.from = w.From
			l.stored, err = t.cache.ledger.Scan(ctx, t.id, w.From, limit)
		}
		if err == nil {
			page, err = t.overlay(l.stored, folded, w, func(w Window) ([]Page, error) {
				part, err := t.changed(w, t.shards[shard:][:1])
				return []Page{part}, err
			})
		}
		if unpin(); err != nil {
			l.from = nil
		}
		// Only a fold that has just ended can have overtaken it.
		if !errors.Is(err, ErrOvertaken) || t.cache.folded.Load() == uint64(folded) {
			return page, err
		}
	}
}

func (l *Lookahead) covers(w Window) bool {
	next := l.stored.Next
	return l.from != nil && bytes.Compare(l.from, w.From) <= 0 && (next == nil || bytes.Compare(w.From, next) < 0 && !bytes.HasPrefix(next, w.Prefix))
}

// overlay brings a page of the store up to date.
func (t *Table) overlay(stored Page, folded batch.TxID, of Window, changed func(Window) ([]Page, error)) (Page, error) {
	if err := t.cache.standsOn(stored.Fold, folded); err != nil {
		return Page{}, err
	}
	w := window{Window: of}
	w.After = min(stored.Fold.Done, w.TxID)
	w.endAt(stored.Next)
	// The caches are read after the store, so they have every key that a fold may have changed there.
	parts, err := changed(w.Window)
	if err != nil {
		return Page{}, err
	}
	for _, part := range parts {
		w.endAt(part.Next)
	}
	for _, part := range append(parts, stored) {
		for key, value := range part.Rows.All() {
			if w.covers(key) {
				w.add(key, value)
			}
		}
	}
	return w.page(false), t.cache.checkPin(folded)
}

// Changed returns this worker's part of a window, with deletions. If Next is set, the
// keys from there on are left out.
func (t *Table) Changed(of Window) (Page, error) { return t.changed(of, t.shards[:]) }

func (t *Table) changed(of Window, shards []shard) (Page, error) {
	unpin, err := t.cache.pinChanges(of.After, of.TxID)
	if err != nil {
		return Page{}, err
	}
	defer unpin()
	w, clean := window{Window: of}, t.cache.sweep().clean
	for i := range shards {
		s := &shards[i]
		s.mu.Lock()
		overtaken := w.TxID < s.floor
		s.changed(w.After, clean, func(key []byte, c cell) {
			if !overtaken && w.covers(key) {
				w.add(bytes.Clone(key), bytes.Clone(s.valueAt(c, w.TxID)))
			}
		})
		if s.mu.Unlock(); overtaken {
			return Page{}, ErrOvertaken
		}
	}
	return w.page(true), t.cache.checkPin(w.After)
}

// window keeps the least keys of a range. Of two rows of one key, it keeps the first.
type window struct {
	Window
	rows []batch.Pair[[]byte, []byte]
}

func (w *window) covers(key []byte) bool {
	return bytes.HasPrefix(key, w.Prefix) && bytes.Compare(key, w.From) >= 0 && (w.End == nil || bytes.Compare(key, w.End) < 0)
}

func (w *window) add(key, value []byte) {
	if w.rows = append(w.rows, batch.Pair[[]byte, []byte]{Key: key, Value: value}); len(w.rows) > 2*w.Limit {
		w.narrow()
	}
}

func (w *window) narrow() {
	slices.SortStableFunc(w.rows, func(a, b batch.Pair[[]byte, []byte]) int { return bytes.Compare(a.Key, b.Key) })
	w.rows = slices.CompactFunc(w.rows, func(a, b batch.Pair[[]byte, []byte]) bool { return bytes.Equal(a.Key, b.Key) })
	if len(w.rows) > w.Limit {
		w.rows, w.End = w.rows[:w.Limit], w.rows[w.Limit].Key
	}
}

func (w *window) endAt(key []byte) {
	if key != nil && w.covers(key) {
		w.End = key
	}
}

func (w *window) page(deletions bool) (page Page) {
	w.narrow()
	for _, row := range w.rows {
		if len(page.Rows) >= pageBytes {
			page.Next = row.Key
			return page
		}
		if row.Value != nil || deletions {
			page.Rows.Set(row.Key, row.Value)
		}
	}
	page.Next = w.End
	return page
}
