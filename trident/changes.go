package trident

import (
	"context"
	"errors"
	"iter"

	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/query"
)

// A large commit comes in parts, so that each fits a message.
const partRows, partBytes = 1000, 1 << 20

// Watch yields what each commit changes in the table, in txid order and with no
// gap. The first Changes have no rows, and give the txid that the rest follow.
//
// Commits never wait for it. It ends with an error: that of ctx, that the topology
// has stopped, or [query.ErrBehind] once 64 MiB of changes are waiting, or when a
// cluster changes its leader.
func (t Table[K, V]) Watch(ctx context.Context, h *Handle) iter.Seq2[query.Changes[K, V], error] {
	return func(yield func(query.Changes[K, V], error) bool) {
		if err := t.watch(ctx, h, func(c query.Changes[K, V]) bool { return yield(c, nil) }); err != nil {
			yield(query.Changes[K, V]{}, err)
		}
	}
}

func (t Table[K, V]) watch(ctx context.Context, h *Handle, yield func(query.Changes[K, V]) bool) error {
	if err := t.runsIn(h); err != nil {
		return err
	}
	err := h.engine.Reads.Watch(ctx, t.stored.ID(), func(commit reads.Commit) error {
		more, err := t.yieldParts(commit, yield)
		if err == nil && !more {
			return errEnough
		}
		return err
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

var errEnough = errors.New("the caller has had enough")

func (t Table[K, V]) yieldParts(commit reads.Commit, yield func(query.Changes[K, V]) bool) (more bool, err error) {
	part, size := query.Changes[K, V]{TxID: commit.TxID}, 0
	for _, rows := range commit.Rows {
		for key, value := range rows.All() {
			if len(part.Rows) == partRows || size >= partBytes {
				if part.More = true; !yield(part) {
					return false, nil
				}
				part, size = query.Changes[K, V]{TxID: commit.TxID}, 0
			}
			row, err := t.decode(key, value)
			if err != nil {
				return false, err
			}
			part.Rows, size = append(part.Rows, query.Change[K, V]{Key: row.Key, Value: row.Value, Deleted: value == nil}), size+len(key)+len(value)
		}
	}
	return yield(part), nil
}
