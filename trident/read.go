package trident

import (
	"context"
	"iter"
	"math"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/query"
)

// Get returns a key's committed value, or the zero V and false if it has none.
//
// Like all reads, it never waits for a batch, and works until the store is closed,
// also after the topology has ended.
//
//go:noinline
func (t Table[K, V]) Get(ctx context.Context, h *Handle, key K) (value V, ok bool, err error) {
	reply, err := t.MultiGet(ctx, h, []K{key})
	value, ok = reply.Result[key]
	return value, ok, err
}

// MultiGet returns the values of those keys that have one, all as of one commit.
//
//go:noinline
func (t Table[K, V]) MultiGet(ctx context.Context, h *Handle, keys []K) (query.Reply[map[K]V], error) {
	txid, stored, err := t.reader.get(ctx, h, len(keys), func(i int) operator.Record { return operator.Record(&keys[i]) }, math.MaxInt)
	if err != nil {
		return query.Reply[map[K]V]{}, err
	}
	values := make(map[K]V, len(keys))
	for i, encoded := range stored {
		if _, done := values[keys[i]]; done || encoded == nil {
			continue
		}
		var value V
		if err := t.stored.Values.Decode(encoded, &value); err != nil {
			return query.Reply[map[K]V]{}, err
		}
		values[keys[i]] = value
	}
	return query.Reply[map[K]V]{TxID: txid, Result: values}, nil
}

// Page returns a page of rows, as of the last commit. Its cost does not grow with the table.
//
//go:noinline
func (t Table[K, V]) Page(ctx context.Context, h *Handle, r query.Range[K]) (page query.Page[K, V], err error) {
	stored, err := t.reader.page(ctx, h, query.Range[operator.Record]{
		Prefix: operator.Record(&r.Prefix), Fields: r.Fields, Since: r.Since, Until: r.Until, From: r.From, Limit: r.Limit,
	})
	page = query.Page[K, V]{TxID: stored.txid, Next: stored.next}
	for i, row := range stored.rows {
		page.Rows = append(page.Rows, Pair[K, V]{})
		if err := t.reader.decode(row, operator.Record(&page.Rows[i].Key), operator.Record(&page.Rows[i].Value)); err != nil {
			return query.Page[K, V]{}, err
		}
	}
	return page, err
}

// Scan passes every row to visit, in the order of the encoded keys, all as of one
// commit, whose txid it returns. It stops at visit's first error, and returns that.
//
// Folds wait for it, and so do batches once the cache or the journal is full. A scan that lasts longer than the batch
// timeout may be overtaken by one, and then fails with a [batch.ErrTransient].
//
//go:noinline
func (t Table[K, V]) Scan(ctx context.Context, h *Handle, visit func(key K, value V) error) (batch.TxID, error) {
	var row Pair[K, V] // Each decoding replaces all of it.
	return t.reader.scan(ctx, h, func(key, value []byte) error {
		if err := t.reader.decode(storedRow{key, value}, operator.Record(&row.Key), operator.Record(&row.Value)); err != nil {
			return err
		}
		return visit(row.Key, row.Value)
	})
}

// Watch yields what each commit changes in the table, in txid order and with no
// gap. The first Changes have no rows, and give the txid that the rest follow.
//
// Commits never wait for it. It ends with an error: that of ctx, that the topology
// has stopped, or [query.ErrBehind] once 64 MiB of changes are waiting, or when a
// cluster changes its leader.
//
//go:noinline
func (t Table[K, V]) Watch(ctx context.Context, h *Handle) iter.Seq2[query.Changes[K, V], error] {
	return func(yield func(query.Changes[K, V], error) bool) {
		err := t.reader.watch(ctx, h, func(txid batch.TxID, rows []storedRow, more bool) error {
			changes, err := decodeChanges[K, V](t.reader, rows)
			if err == nil && !yield(query.Changes[K, V]{TxID: txid, Rows: changes, More: more}, nil) {
				return errEnough
			}
			return err
		})
		if err != nil {
			yield(query.Changes[K, V]{}, err)
		}
	}

}

func decodeChanges[K comparable, V any](t *storedTable, rows []storedRow) (changes []query.Change[K, V], _ error) {
	for i, row := range rows {
		changes = append(changes, query.Change[K, V]{Deleted: row.value == nil})
		if err := t.decode(row, operator.Record(&changes[i].Key), operator.Record(&changes[i].Value)); err != nil {
			return nil, err
		}
	}
	return changes, nil
}
