package cache

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// pageBytes ends a page early, so that it fits a message.
const pageBytes = 1 << 20

// Range asks for the first Limit keys of a range that have changed after the txid After, with their values as of
// TxID.
type Range struct {
	// Keys begin with Prefix, and lie from From on and before End, unless that is nil.
	Prefix, From, End []byte
	Limit             int
	After, TxID       batch.TxID
}

// Page reads at most limit rows in key order, as of the last commit. The keys start at from and have the prefix.
// next is where to go on, or nil at the end. A page may be short, or even empty, without being the last. changed
// must return the result of [Table.Changed] on every worker that has shards.
//
// It costs a page of the store and a pass over the unfolded writes, whatever the size of the table.
func (t *Table) Page(
	ctx context.Context, prefix, from []byte, limit int, changed func(Range) ([]state.Page, error),
) (txid batch.TxID, rows state.Rows, next []byte, err error) {
	folded, txid, unpin := t.cache.pinUnfolded()
	defer unpin()
	w := Range{Prefix: prefix, From: maxKey(prefix, from), Limit: limit, TxID: txid}
	page, err := t.cache.ledger.Scan(ctx, t.id, w.From, limit)
	if err == nil {
		page, err = t.overlay(page, folded, w, changed)
	}
	return txid, page.Rows, page.Next, err
}

func maxKey(a, b []byte) []byte { return slices.MaxFunc([][]byte{a, b}, bytes.Compare) }

// Lookahead is [Table.Page] for the writer of some shards. It keeps the store's last page,
// which in a small table serves the prefixes of all of them.
type Lookahead struct {
	Table  *Table
	group  int
	from   []byte
	stored state.Page
}

// Page reads as of the batch that is being prepared. The keys with the prefix must all be of the shard.
func (l *Lookahead) Page(
	ctx context.Context, shard batch.Shard, txid batch.TxID, prefix, from []byte, limit int,
) (page state.Page, err error) {
	t := l.Table
	w := Range{Prefix: prefix, From: maxKey(prefix, from), Limit: limit, TxID: txid}
	for {
		folded, _, unpin := t.cache.pinUnfolded()
		if group := t.cache.groupOf(shard); group != l.group || !l.covers(w) || l.stored.Fold.Done < folded {
			l.group = group
			l.from = w.From
			l.stored, err = t.cache.groups[group].Scan(ctx, t.id, w.From, limit)
		}
		if err == nil {
			page, err = t.overlay(l.stored, folded, w, func(w Range) ([]state.Page, error) {
				part, err := t.changed(w, t.shards[shard:][:1])
				return []state.Page{part}, err
			})
		}
		unpin()
		if err != nil {
			l.from = nil
		}
		// Try again only if a fold has just ended: that can overtake a read that is otherwise sound.
		if !errors.Is(err, state.ErrOvertaken) || t.cache.folded.Load() == uint64(folded) {
			return page, err
		}
	}
}

// covers reports whether the kept page of the store has all the stored keys of a range.
func (l *Lookahead) covers(w Range) bool {
	next := l.stored.Next
	return l.from != nil && bytes.Compare(l.from, w.From) <= 0 &&
		(next == nil || bytes.Compare(w.From, next) < 0 && !bytes.HasPrefix(next, w.Prefix))
}

// overlay brings a page of the store up to date.
func (t *Table) overlay(stored state.Page, folded batch.TxID, of Range, changed func(Range) ([]state.Page, error)) (state.Page, error) {
	if err := t.cache.standsOn(stored.Fold, folded); err != nil {
		return state.Page{}, err
	}
	w := collector{Range: of}
	w.After = min(stored.Fold.Done, w.TxID)
	w.endAt(stored.Next)
	// The caches are read after the store, so they have every key that a fold may have changed there.
	parts, err := changed(w.Range)
	if err != nil {
		return state.Page{}, err
	}
	for _, part := range parts {
		w.endAt(part.Next)
	}
	for _, part := range parts {
		for key, value := range part.Rows.All() {
			if w.covers(key) {
				w.add(key, value)
			}
		}
	}
	newer := w.page()
	w.End = newer.Next

	var page state.Page
	rows := 0
	err = newer.Rows.Over(stored.Rows.Visit, func(key, value []byte) error {
		switch {
		case !w.covers(key):
		case rows == w.Limit || len(page.Rows) >= pageBytes:
			w.End = key
		default:
			page.Rows.Put(key, value)
			rows++
		}
		return nil
	})
	page.Next = w.End
	return page, cmp.Or(err, t.cache.checkPin(folded))
}

// Changed returns this worker's part of a range, with deletions. If Next is set, the
// keys from there on are left out.
func (t *Table) Changed(of Range) (state.Page, error) { return t.changed(of, t.shards[:]) }

func (t *Table) changed(of Range, shards []shard) (state.Page, error) {
	unpin, err := t.cache.pinChanges(of.After, of.TxID)
	if err != nil {
		return state.Page{}, err
	}
	defer unpin()
	w := collector{Range: of}
	clean := t.cache.sweep().clean
	for i := range shards {
		s := &shards[i]
		s.mu.Lock()
		overtaken := w.TxID < s.floor
		s.changed(w.After, clean, func(key []byte, c cell) {
			if !overtaken && w.covers(key) {
				w.add(bytes.Clone(key), bytes.Clone(s.valueAt(c, w.TxID)))
			}
		})
		s.mu.Unlock()
		if overtaken {
			return state.Page{}, state.ErrOvertaken
		}
	}
	return w.page(), t.cache.checkPin(w.After)
}

// collector keeps the first Limit keys of a range, and lowers End to leave out the rest.
type collector struct {
	Range
	rows []batch.Pair[[]byte, []byte]
}

func (w *collector) covers(key []byte) bool {
	return bytes.HasPrefix(key, w.Prefix) && bytes.Compare(key, w.From) >= 0 && (w.End == nil || bytes.Compare(key, w.End) < 0)
}

func (w *collector) add(key, value []byte) {
	w.rows = append(w.rows, batch.Pair[[]byte, []byte]{Key: key, Value: value})
	if len(w.rows) > 2*w.Limit {
		w.narrow()
	}
}

func (w *collector) narrow() {
	slices.SortFunc(w.rows, func(a, b batch.Pair[[]byte, []byte]) int { return bytes.Compare(a.Key, b.Key) })
	if len(w.rows) > w.Limit {
		w.End = w.rows[w.Limit].Key
		w.rows = w.rows[:w.Limit]
	}
}

func (w *collector) endAt(key []byte) {
	if key != nil && w.covers(key) {
		w.End = key
	}
}

func (w *collector) page() (page state.Page) {
	w.narrow()
	for _, row := range w.rows {
		if len(page.Rows) >= pageBytes {
			page.Next = row.Key
			return page
		}
		page.Rows.Set(row.Key, row.Value)
	}
	page.Next = w.End
	return page
}
