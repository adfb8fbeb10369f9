package trident

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"math"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
)

// Get returns a key's committed value, or the zero V and false if it has none.
//
// Like all reads, it never waits for a batch, and works until the store is closed,
// also after the topology has ended.
func (t Table[K, V]) Get(ctx context.Context, h *Handle, key K) (value V, ok bool, err error) {
	reply, err := t.MultiGet(ctx, h, []K{key})
	value, ok = reply.Result[key]
	return value, ok, err
}

// MultiGet returns the values of those keys that have one, all as of one commit.
func (t Table[K, V]) MultiGet(ctx context.Context, h *Handle, keys []K) (query.Reply[map[K]V], error) {
	txid, stored, err := t.get(ctx, h, keys, math.MaxInt)
	if err != nil {
		return query.Reply[map[K]V]{}, err
	}
	values := make(map[K]V, len(keys))
	for i, encoded := range stored {
		var value V
		if _, done := values[keys[i]]; done || encoded == nil {
			continue
		}
		if err := t.stored.Values.Decode(encoded, &value); err != nil {
			return query.Reply[map[K]V]{}, err
		}
		values[keys[i]] = value
	}
	return query.Reply[map[K]V]{TxID: txid, Result: values}, nil
}

func (t Table[K, V]) get(ctx context.Context, h *Handle, keys []K, mostBytes int) (batch.TxID, [][]byte, error) {
	if err := t.runsIn(h); err != nil {
		return 0, nil, err
	}
	encoded := make([][]byte, len(keys))
	for i := range keys {
		encoded[i] = t.stored.Keys.Bytes(&keys[i], new([]byte))
	}
	return h.engine.Reads.Get(ctx, t.stored.ID(), encoded, mostBytes)
}

// A cursor is a key in base64, after a mark that no key typed in its place is likely to have.
const cursorMark = "~"

// Page returns a page of rows, as of the last commit. Its cost does not grow with the table.
func (t Table[K, V]) Page(ctx context.Context, h *Handle, r query.Range[K]) (page query.Page[K, V], err error) {
	if err := t.runsIn(h); err != nil {
		return page, err
	}
	keys, err := t.stored.Keys.Range(r.Prefix, r.Fields, r.Since, r.Until)
	if err != nil {
		return page, batch.Mark(query.ErrArgument, err)
	}
	cursor, marked := strings.CutPrefix(r.From, cursorMark)
	from, err := base64.RawURLEncoding.DecodeString(cursor)
	switch {
	case err != nil || !marked && r.From != "":
		return page, batch.Errorf(query.ErrArgument, "%.100q is no place to go on from: give what the page before had as next", r.From)
	case r.Limit < 0 || r.Limit > query.MaxLimit:
		return page, batch.Errorf(query.ErrArgument, "the limit is %d, and must be from 1 to %d", r.Limit, query.MaxLimit)
	}
	if bytes.Compare(from, keys.From) < 0 {
		from = keys.From
	}
	txid, stored, err := h.engine.Reads.Page(ctx, t.stored.ID(), keys.Prefix, from, cmp.Or(r.Limit, query.DefaultLimit))
	if err != nil {
		return page, err
	}
	for key, value := range stored.Rows.All() {
		if keys.Past(key) {
			break
		}
		row, err := t.decode(key, value)
		if err != nil {
			return query.Page[K, V]{}, err
		}
		page.Rows = append(page.Rows, row)
	}
	page.TxID = txid
	if next := stored.Next; next != nil && !keys.Past(next) {
		page.Next = cursorMark + base64.RawURLEncoding.EncodeToString(next)
	}
	return page, nil
}

// Scan passes every row to visit, in the order of the encoded keys, all as of one
// commit, whose txid it returns. It stops at visit's first error, and returns that.
//
// Folds wait for it, and so do batches once the cache or the journal is full. A scan that lasts longer than the batch
// timeout may be overtaken by one, and then fails with a [batch.ErrTransient].
func (t Table[K, V]) Scan(ctx context.Context, h *Handle, visit func(key K, value V) error) (batch.TxID, error) {
	if err := t.runsIn(h); err != nil {
		return 0, err
	}
	return h.engine.Reads.Scan(ctx, t.stored.ID(), func(key, value []byte) error {
		row, err := t.decode(key, value)
		if err != nil {
			return err
		}
		return visit(row.Key, row.Value)
	})
}

// decode leaves the value of a deletion zero.
func (t Table[K, V]) decode(key, value []byte) (row Pair[K, V], err error) {
	if err = t.stored.Keys.Decode(key, &row.Key); err == nil && value != nil {
		err = t.stored.Values.Decode(value, &row.Value)
	}
	return row, err
}

func (t Table[K, V]) runsIn(h *Handle) error {
	if _, ok := h.served.tables[t.stored.Name]; !ok || t.outlet.topology != h.topology {
		return batch.Errorf(batch.ErrInvalid, "table %q is no part of the topology that this handle runs", t.stored.Name)
	}
	return nil
}
