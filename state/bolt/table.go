package bolt

import (
	"bytes"
	"context"
	"hash/crc32"
	"slices"
	"strconv"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// A row's key is its shard followed by the user's key. That keeps each shard's
// pages together, and makes the empty key a legal one.
func rowKey(dst, key []byte) []byte {
	return append(append(dst[:0], byte(batch.ShardOf(key))), key...)
}

func tableBucket(number uint64) []byte { return strconv.AppendUint([]byte("rows/"), number, 10) }

// table returns the bucket of a table, or nil if it has never had a row.
func (t *txn) table(id state.TableID) (*bbolt.Bucket, error) {
	number, ok := t.Tables[id.String()]
	if !ok {
		return nil, nil
	}
	b := t.bucket.Bucket(tableBucket(number))
	if b == nil {
		return nil, t.store.damaged(id.String() + " is missing")
	}
	return b, nil
}

func (t *txn) createTable(id state.TableID) (*bbolt.Bucket, error) {
	if b, err := t.table(id); b != nil || err != nil {
		return b, err
	}
	number, err := t.bucket.NextSequence()
	if err != nil {
		return nil, err
	}
	t.Tables[id.String()] = number
	return t.bucket.CreateBucket(tableBucket(number))
}

func (t *txn) moveTable(move state.Move) error {
	from, to := move.From.String(), state.TableID{Kind: move.From.Kind, Name: move.To}.String()
	if _, ok := t.Tables[from]; !ok {
		return nil
	}
	doomed := to
	if move.To == "" {
		doomed, to = from, ""
	}
	if number, ok := t.Tables[doomed]; ok {
		if err := t.bucket.DeleteBucket(tableBucket(number)); err != nil {
			return err
		}
	}
	state.Rename(t.Tables, from, to)
	return nil
}

func (l *ledger) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	return l.write(ctx, epoch, func(t *txn) error {
		if t.Head.Fold != piece.After || piece.Through.TxID < piece.After.Begun {
			return state.ErrDiverged
		}
		if err := t.holds(piece.Through); err != nil {
			return err
		}
		t.Head.Fold = piece.Next()
		for _, change := range piece.Changes {
			if err := t.apply(change); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *txn) apply(change state.Change) error {
	b, err := t.createTable(change.Table)
	if err != nil {
		return err
	}
	b.FillPercent = 0.8 // Rows arrive in order, but later folds add others between them.
	var key []byte
	sealed := make([]byte, 0, len(change.Rows)+crc32.Size) // bbolt keeps the values until it commits.
	for name, value := range change.Rows.All() {
		if key = rowKey(key, name); value == nil {
			err = b.Delete(key)
		} else {
			start := len(sealed)
			sealed = seal(sealed, key, value)
			err = b.Put(key, sealed[start:])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *ledger) Get(ctx context.Context, table state.TableID, keys [][]byte) (values [][]byte, fold state.Cursor, err error) {
	values = make([][]byte, len(keys))
	err = l.read(ctx, func(t *txn) error {
		fold = t.Head.Fold
		b, err := t.table(table)
		if b == nil {
			return err
		}
		c, key := b.Cursor(), []byte(nil)
		for i := range keys {
			key = rowKey(key, keys[i])
			value, ok := lookUp(c, key)
			if !ok {
				return t.damagedRow(table)
			}
			values[i] = bytes.Clone(value)
		}
		return nil
	})
	return values, fold, err
}

// lookUp returns a key's value or nil, and whether that can be trusted. A key
// that is damaged cannot be found, so absence is proved by the two neighbours.
func lookUp(c *bbolt.Cursor, key []byte) (value []byte, ok bool) {
	next, sealed := c.Seek(key)
	if next != nil {
		if value, ok = unseal(next, sealed); !ok || bytes.Compare(next, key) <= 0 {
			return value, ok && bytes.Equal(next, key)
		}
	}
	var before []byte
	if next == nil {
		before, sealed = c.Last()
	} else {
		before, sealed = c.Prev()
	}
	if before == nil {
		return nil, true
	}
	_, ok = unseal(before, sealed)
	return nil, ok && bytes.Compare(before, key) < 0
}

func (t *txn) damagedRow(table state.TableID) error {
	return t.store.damaged("a row of " + table.String() + " fails its checksum")
}

// Scan merges the shards, so every table comes in key order. Page.Next is a
// byte followed by the first key that is left.
func (l *ledger) Scan(ctx context.Context, table state.TableID, from []byte, limit int) (page state.Page, err error) {
	err = l.read(ctx, func(t *txn) error {
		page.Fold = t.Head.Fold
		b, err := t.table(table)
		if b == nil {
			return err
		}
		m := merger{}
		for shard := range batch.Shards {
			c := b.Cursor()
			key, sealed := c.Seek(append([]byte{byte(shard)}, from[min(1, len(from)):]...))
			m.add(c, byte(shard), key, sealed)
		}
		for ; len(m.queue) > 0 && !m.damaged; limit-- {
			row := m.pop()
			if limit <= 0 || len(page.Rows) >= pageBytes {
				page.Next = bytes.Clone(row.key)
				break
			}
			page.Rows.Put(row.key[1:], row.value)
			key, sealed := row.cursor.Next()
			m.add(row.cursor, row.key[0], key, sealed)
		}
		if m.damaged {
			return t.damagedRow(table)
		}
		return nil
	})
	return page, err
}

const pageBytes = 4 << 20

// merger holds the next row of each shard, the least key last.
type merger struct {
	queue   []*scanned
	damaged bool
}

type scanned struct {
	cursor     *bbolt.Cursor
	key, value []byte
}

func (m *merger) add(c *bbolt.Cursor, shard byte, key, sealed []byte) {
	if key == nil {
		return
	}
	value, ok := unseal(key, sealed)
	if m.damaged = m.damaged || !ok; !ok || key[0] != shard {
		return
	}
	at, _ := slices.BinarySearchFunc(m.queue, key[1:], func(row *scanned, key []byte) int { return bytes.Compare(key, row.key[1:]) })
	m.queue = slices.Insert(m.queue, at, &scanned{c, key, value})
}

func (m *merger) pop() *scanned {
	last := len(m.queue) - 1
	row := m.queue[last]
	m.queue = m.queue[:last]
	return row
}
