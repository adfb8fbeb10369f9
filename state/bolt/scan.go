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
		m := merger{table: table, cursor: table.bucket.Cursor()}
		if err := m.start(start); err != nil {
			return err
		}
		for ; len(m.queue) > 0; limit-- {
			run := m.queue[len(m.queue)-1]
			m.queue = m.queue[:len(m.queue)-1]
			if limit <= 0 || len(page.Rows) >= pageBytes {
				page.Next = bytes.Clone(run.key)
				break
			}
			page.Rows.Put(run.key, run.value)
			if err := m.advance(run); err != nil {
				return err
			}
		}
		return nil
	})
	return page, err
}

// merger holds the next row of each shard, the least key last.
type merger struct {
	table  *table
	cursor *bbolt.Cursor
	queue  []*shardRun
}

// shardRun is a shard's next row, with the rest of its block.
type shardRun struct {
	shard      batch.Shard
	key, value []byte
	block
}

func (m *merger) start(key []byte) error {
	var b block
	for shard := range batch.Shards {
		first := rowKey(nil, batch.Shard(shard), key)
		if bytes.Compare(first, b.upTo) > 0 {
			var err error
			if b, err = m.table.seek(m.cursor, first); err != nil {
				return err
			}
		}
		b.rows = rowsFrom(b.rows, first)
		if err := m.advance(&shardRun{shard: batch.Shard(shard), block: b}); err != nil {
			return err
		}
	}
	return nil
}

// advance queues a shard's next row, if it has one.
func (m *merger) advance(run *shardRun) (err error) {
	for len(run.rows) == 0 {
		if bytes.Equal(run.upTo, lastBlock) || run.upTo[1] != byte(run.shard) {
			return nil
		}
		if run.block, err = m.table.next(m.cursor, run.block); err != nil {
			return err
		}
	}
	key, value, size := run.rows.First()
	if key[1] != byte(run.shard) {
		return nil
	}
	run.key = key[rowKeyPrefix:]
	run.value = value
	run.rows = run.rows[size:]
	at, _ := slices.BinarySearchFunc(m.queue, run.key, func(r *shardRun, key []byte) int { return bytes.Compare(key, r.key) })
	m.queue = slices.Insert(m.queue, at, run)
	return nil
}
