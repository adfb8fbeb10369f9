package bolt

import (
	"bytes"
	"context"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

const pageBytes = 4 << 20

// Scan merges the shards' rows into key order.
func (l *ledger) Scan(ctx context.Context, id state.TableID, start []byte, limit int) (page state.Page, err error) {
	err = l.read(ctx, func(t *txn) error {
		page.Fold = t.Head.Fold
		table, err := t.table(id)
		if table == nil {
			return err
		}
		if l.store.db.IsReadOnly() { // A read-only store visits each page once, so keeping them is no use.
			defer unmap(t.bucket.Tx())
		}
		var m merger
		for _, level := range table.levels() {
			if err := m.start(level, start); err != nil {
				return err
			}
		}
		var last []byte
		for len(m.queue) > 0 {
			next := m.queue[len(m.queue)-1]
			run := m.runs[next]
			m.queue = m.queue[:len(m.queue)-1]
			if last == nil || !bytes.Equal(run.key, last) { // Otherwise a recent row has hidden it.
				if limit <= 0 || len(page.Rows) >= pageBytes {
					page.Next = bytes.Clone(run.key)
					break
				}
				value, err := run.level.valueOf(run.rowKey, run.value)
				if err != nil {
					return err
				}
				if cap(page.Rows)-len(page.Rows) < len(run.key)+len(value) {
					page.Rows = slices.Grow(page.Rows, min(3*len(page.Rows), pageBytes-len(page.Rows)))
				}
				page.Rows.Put(run.key, value)
				last = run.key
				limit--
			}
			if err := m.advance(next); err != nil {
				return err
			}
		}
		return nil
	})
	return page, err
}

// merger holds the next row of each shard in each level. The least key is last, and of two equal ones the recent.
type merger struct {
	levels int
	runs   []*shardRun
	queue  []uint16 // Indexes of runs, which cost less to move than pointers.
}

// shardRun is a shard's next row, with the rest of its block.
type shardRun struct {
	level      *level
	depth      int // Of the level.
	cursor     *bbolt.Cursor
	shard      batch.Shard
	rowKey     []byte
	key, value []byte
	block
}

func (m *merger) start(l *level, key []byte) error {
	m.levels++
	c := l.bucket.Cursor()
	var b block
	for shard := range batch.Shards {
		first := rowKey(nil, batch.Shard(shard), key)
		if bytes.Compare(first, b.upTo) > 0 {
			var err error
			if b, err = l.seek(c, first); err != nil {
				return err
			}
		}
		b.rows = rowsFrom(b.rows, first)
		m.runs = append(m.runs, &shardRun{level: l, depth: m.levels, cursor: c, shard: batch.Shard(shard), block: b})
		if err := m.advance(uint16(len(m.runs) - 1)); err != nil {
			return err
		}
	}
	return nil
}

// advance queues a shard's next row, if it has one.
func (m *merger) advance(index uint16) (err error) {
	run := m.runs[index]
	for len(run.rows) == 0 {
		if run.isLast() || run.upTo[1] != byte(run.shard) {
			return nil
		}
		if run.block, err = run.level.next(run.cursor, run.block); err != nil {
			return err
		}
	}
	key, value, size := run.rows.First()
	if key[1] != byte(run.shard) {
		return nil
	}
	run.rowKey = key
	run.key = key[rowKeyPrefix:]
	run.value = value
	run.rows = run.rows[size:]
	at := len(m.queue)
	if at > 0 && m.descending(m.queue[at-1], run) > 0 { // Where keys are placed, a shard's next row is usually the least.
		at, _ = slices.BinarySearchFunc(m.queue, run, m.descending)
	}
	m.queue = slices.Insert(m.queue, at, index)
	return nil
}

func (m *merger) descending(index uint16, b *shardRun) int {
	a := m.runs[index]
	if order := bytes.Compare(b.key, a.key); order != 0 {
		return order
	}
	return b.depth - a.depth
}
