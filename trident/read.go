package trident

import (
	"context"

	"github.com/tine/tine/batch"
)

// Get returns a key's committed value, or the zero V and false if it has none. It
// never waits for a batch. It works until the store is closed, also after the
// topology has ended.
func (t Table[K, V]) Get(ctx context.Context, h *Handle, key K) (value V, ok bool, err error) {
	if err := t.runsIn(h); err != nil {
		return value, false, err
	}
	stored, err := h.engine.Get(ctx, t.stored.ID(), t.stored.Keys.Bytes(&key, new([]byte)))
	if err != nil || stored == nil {
		return value, false, err
	}
	err = t.stored.Values.Decode(stored, &value)
	return value, err == nil, err
}

// Scan passes every row to visit, in no promised order, all as of one commit,
// whose txid it returns. It stops at visit's first error, and returns that.
//
// Batches go on meanwhile. A scan that lasts longer than the batch timeout may be
// overtaken by them, and then fails with a [batch.ErrTransient].
func (t Table[K, V]) Scan(ctx context.Context, h *Handle, visit func(key K, value V) error) (batch.TxID, error) {
	if err := t.runsIn(h); err != nil {
		return 0, err
	}
	return h.engine.Scan(ctx, t.stored.ID(), func(key, value []byte) error {
		var row Pair[K, V]
		if err := t.stored.Keys.Decode(key, &row.Key); err != nil {
			return err
		}
		if err := t.stored.Values.Decode(value, &row.Value); err != nil {
			return err
		}
		return visit(row.Key, row.Value)
	})
}

func (t Table[K, V]) runsIn(h *Handle) error {
	if _, ok := h.program.Catalog.Tables[t.stored.Name]; !ok || t.outlet.topology != h.topology {
		return batch.Errorf(batch.ErrInvalid, "table %q is no part of the topology that this handle runs", t.stored.Name)
	}
	return nil
}
