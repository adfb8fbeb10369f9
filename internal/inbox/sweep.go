package inbox

import (
	"context"
	"time"

	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
)

// A sweep deletes about this many rows, or bytes of them, at most. That bounds how long an append can wait behind it.
const sweepRows, sweepBytes = 1000, 1 << 20

// oldest is the first group that may still have a row of some kind.
type oldest struct {
	group uint64
	// at is that group's time, or zero if it has yet to be read.
	at uint64
}

func (in *Inbox) findOldest(ctx context.Context) error {
	for kind, o := range map[string]*oldest{inboxrow.Events: &in.oldestEvents, inboxrow.Hashes: &in.oldestHashes} {
		group, row, err := in.seek(ctx, kind, 0)
		if err != nil {
			return err
		}
		o.group = group
		if row == nil {
			o.group = in.written.Group
		}
	}
	return nil
}

// Sweep deletes some of the events and ids whose time is over, and reports whether there may be more. If
// none is due, it does not touch the store.
//
// A group's events go once they are committed, and have been kept for long enough. Its hashes have its time, so
// they go after that.
func (in *Inbox) Sweep(ctx context.Context, now time.Time) (more bool, _ error) {
	deletions := map[string][]byte{}
	done, _ := in.Places()
	moreEvents, err := in.expire(ctx, &in.oldestEvents, done.Group, in.cfg.Keep, now, func(group uint64, _ inboxrow.HashList) {
		deletions[string(inboxrow.GroupKey(inboxrow.Events, group))] = nil
	})
	if err != nil {
		return false, err
	}
	moreIDs, err := in.expire(ctx, &in.oldestHashes, in.oldestEvents.group, in.cfg.Remember, now, func(group uint64, l inboxrow.HashList) {
		deletions[string(inboxrow.GroupKey(inboxrow.Hashes, group))] = nil
		l.Each(in.ids.forget)
	})
	if err == nil && len(deletions) > 0 {
		err = in.put(ctx, state.ChangesOf(in.table, deletions))
	}
	if err != nil {
		return false, err
	}
	more, err = in.prune(ctx, now)
	return more || moreEvents || moreIDs, err
}

// expire visits the oldest groups before end whose lifetime is over, and passes them.
func (in *Inbox) expire(
	ctx context.Context, o *oldest, end uint64, lifetime time.Duration, now time.Time, visit func(uint64, inboxrow.HashList),
) (more bool, _ error) {
	groups, bytes := 0, 0
	for atOnce := uint64(4); o.group < end && (o.at == 0 || !lasts(o.at, lifetime, now)); atOnce = min(2*atOnce, groupsAtOnce) {
		if groups >= sweepRows || bytes >= sweepBytes {
			return true, nil
		}
		rows, err := in.get(ctx, inboxrow.Hashes, o.group, min(atOnce, end-o.group))
		if err != nil {
			return false, err
		}
		for _, row := range rows {
			list := inboxrow.HashList(row)
			if row != nil && !list.WellFormed() {
				return false, in.damaged()
			}
			if row != nil && lasts(list.At(), lifetime, now) {
				o.at = list.At()
				return false, nil
			}
			visit(o.group, list)
			*o = oldest{group: o.group + 1}
			groups++
			bytes += len(row)
		}
	}
	return false, nil
}
