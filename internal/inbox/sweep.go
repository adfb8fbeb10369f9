package inbox

import (
	"context"
	"time"

	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
)

// sweepRows bounds how long an append can wait behind a sweep.
const sweepRows = 1000

// Sweep deletes some of the committed events and of the expired ids, and reports whether there may be more. If
// neither is due, it does not touch the store.
func (in *Inbox) Sweep(ctx context.Context, now time.Time) (more bool, err error) {
	deletions := map[string][]byte{}
	done, _ := in.Places()
	swept := in.swept
	forgetAt := in.forgetAt
	if swept == 0 && done.Group > 0 {
		swept = done.Group
		err = in.scan(ctx, inboxrow.Events, 0, 1, func(first uint64, _ []byte) bool {
			swept = min(swept, first)
			return false
		})
	}
	for ; swept < done.Group && len(deletions) < sweepRows; swept++ {
		deletions[string(inboxrow.GroupKey(inboxrow.Events, swept))] = nil
	}
	if err == nil && !forgetAt.IsZero() && !now.Before(forgetAt) {
		forgetAt, err = in.forget(ctx, now, deletions)
	}
	if err == nil && len(deletions) > 0 {
		err = in.ledger.Put(ctx, in.epoch, in.nextBasis(), state.ChangesOf(in.table, deletions))
	}
	in.swept = swept
	in.forgetAt = forgetAt
	return len(deletions) >= sweepRows, err
}

// forget adds the rows of expired ids to deletions, and returns when the next ids expire.
func (in *Inbox) forget(ctx context.Context, now time.Time, deletions map[string][]byte) (next time.Time, err error) {
	var keys [][]byte
	err = in.scan(ctx, inboxrow.IDs, 0, 64, func(group uint64, value []byte) bool {
		stamp, ids := unpack(value)
		if in.remembers(stamp, now) || len(keys) >= sweepRows {
			next = time.Unix(0, int64(stamp)).Add(in.remember)
			return false
		}
		deletions[string(inboxrow.GroupKey(inboxrow.IDs, group))] = nil
		for _, id := range ids {
			keys = append(keys, append([]byte(inboxrow.ID), id...))
		}
		return true
	})
	if err != nil || len(keys) == 0 {
		return next, err
	}
	known, _, err := in.ledger.Get(ctx, in.table, keys)
	for i, value := range known {
		// Otherwise the id has been used again since.
		if r, ok := inboxrow.ParseRemembered(value); !ok || !in.remembers(r.At, now) {
			deletions[string(keys[i])] = nil
		}
	}
	return next, err
}
