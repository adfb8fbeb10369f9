package redis

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// packs is false for the log of an inbox, which has few keys for its size. To pack them would save little, and make its
// appends and sweeps slower.
func (t table) packs() bool { return t.id.Kind != state.Events }

// isCrowded says that it is time to pack. A sweep goes round the table, so it finds about twice the average
// number of loose keys for each block that it rewrites.
func (s sizes) isCrowded() bool { return s.loose > max(mostAtOnce, s.blocks*denseRows/2) }

// sweeps says how far the packing of each table has come. It only spreads the work, so it need not be stored.
type sweeps struct {
	mu     sync.Mutex
	next   map[state.TableID][]byte
	unseen map[state.TableID]int
}

// isDue counts rows that are written with no look at the table's sizes, and says when to have one.
func (s *sweeps) isDue(id state.TableID, rows int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unseen == nil {
		s.unseen = map[state.TableID]int{}
	}
	before := s.unseen[id]
	s.unseen[id] = (before + rows) % (mostAtOnce / 4)
	return before+rows >= mostAtOnce/4
}

// swap sets the key at which a table's sweep goes on, and returns the earlier one.
func (s *sweeps) swap(id state.TableID, next []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = map[state.TableID][]byte{}
	}
	from := s.next[id]
	s.next[id] = next
	return from
}

// sweep packs the next loose keys.
func (t table) sweep(ctx context.Context, epoch batch.Epoch) error {
	next, err := t.pack(ctx, epoch, t.sweeps.swap(t.id, nil), false)
	t.sweeps.swap(t.id, next)
	return err
}

// migrate packs the tables that format 1 has left. Each write leaves a whole table, so it can stop anywhere.
func (l *ledger) migrate(ctx context.Context, epoch batch.Epoch) error {
	tables, err := l.tablesWith(ctx, oldCountField)
	if err != nil {
		return err
	}
	for _, t := range tables {
		// Damage is for the table's readers to report. It must not stop the Fence of a reset or a restore.
		if err := t.migrate(ctx, epoch); err != nil && !errors.Is(err, batch.ErrCorrupt) {
			return err
		}
	}
	return nil
}

func (t table) migrate(ctx context.Context, epoch batch.Epoch) error {
	for {
		next, err := t.pack(ctx, epoch, nil, true)
		if !errors.Is(err, errChanged) && (err != nil || next == nil) {
			return err
		}
	}
}

// pack moves some loose keys into blocks, from a key on. It returns where to go on, or nil at the end.
// A migration reads every value, to learn the size of the widest.
func (t table) pack(ctx context.Context, epoch batch.Epoch, from []byte, migrates bool) (next []byte, err error) {
	found, err := t.read(ctx, "loose", from, mostAtOnce+1, migrates)
	if err != nil {
		return nil, err
	}
	keys, values := found.lists[0], found.lists[1]
	count := min(len(keys), mostAtOnce)
	if migrates {
		count = min(count, len(values))
	}
	if count < len(keys) {
		next = keys[count]
	}
	u := &update{table: t, stamp: found.stamp}
	for _, value := range values {
		u.widest = max(u.widest, len(value))
	}
	edits := make([]edit, count)
	for i := range edits {
		edits[i].key = keys[i]
	}
	if err := u.planPack(ctx, edits); err != nil {
		return nil, err
	}
	return next, t.fenced(ctx, epoch, func(w *write) error {
		u.check(w)
		if count > 0 {
			w.step("ZREMRANGEBYLEX", []string{t.loose}, slices.Concat([]byte("["), keys[0]), slices.Concat([]byte("["), keys[count-1]))
		}
		u.apply(w)
		u.recount(w)
		if migrates && next == nil {
			w.step("HDEL", []string{t.key("head")}, oldCountField+tableName(t.id))
		}
		return nil
	})
}

func (u *update) planPack(ctx context.Context, edits []edit) error {
	if len(edits) == 0 {
		return nil
	}
	found, err := u.readRange(ctx, edits[0].key, edits[len(edits)-1].key, len(edits))
	switch {
	case err != nil:
		return err
	case found.stamp != u.stamp:
		return errChanged
	case len(found.lists) > 0:
		return u.rewrite(found.asBlocks(), edits)
	}
	return u.readAndRewrite(ctx, edits)
}
