package simulation

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

func (m *memory) Adopt(ctx context.Context, from, to batch.Epoch) (head state.Head, err error) {
	err = m.change(ctx, func(c *contents) error {
		if c.head.Epoch != from {
			return state.ErrDiverged
		}
		c.head.Epoch = to
		head = c.ownHead()
		return nil
	})
	return head, err
}

func (m *memory) Rewind(ctx context.Context, epoch batch.Epoch, to batch.Commit) error {
	return m.write(ctx, epoch, func(c *contents) error {
		if c.head.Fold.Begun < to.TxID && !c.holds(to) {
			return state.ErrDiverged
		}
		c.journal = slices.DeleteFunc(slices.Clone(c.journal), func(e state.Entry) bool { return e.Commit.TxID > to.TxID })
		return c.head.Rewind(to)
	})
}

func (*memory) Size(context.Context) (int64, error) { return 0, nil }

func (c *contents) holds(commit batch.Commit) bool {
	return slices.ContainsFunc(c.journal, func(e state.Entry) bool { return e.Commit == commit })
}

// loseUnconfirmed forgets the newest writes of a group that need not be durable: trims, and pieces that end no fold.
// It also forgets the last piece of a migration, as only a store that may lose writes would.
func (m *memory) loseUnconfirmed() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for n := len(m.versions); n > 1; n-- {
		before, now := m.versions[n-2].head, m.versions[n-1].head
		if now.Epoch != before.Epoch || now.Commit != before.Commit || now.Fold.Done != before.Fold.Done {
			return
		}
		m.versions = m.versions[:n-1]
	}
}

func (l remoteLedger) Adopt(ctx context.Context, from, to batch.Epoch) (state.Head, error) {
	return call(ctx, l.p, l.site+"adopt", l.down, func() (state.Head, error) {
		l.p.serial.Lock()
		defer l.p.serial.Unlock()
		return l.memory.Adopt(forever, from, to)
	})
}

func (l remoteLedger) Rewind(ctx context.Context, epoch batch.Epoch, to batch.Commit) error {
	return l.write(ctx, "rewind", epoch, func() error { return l.memory.Rewind(forever, epoch, to) })
}

// simulatedGroup is a group's ledger, on a server of its own.
type simulatedGroup struct {
	*memory
	down spell
}

// frozen returns the whole ledger as it is now, with its head.
func (w *world) frozen() (state.Ledger, state.Head) {
	root := w.ledger.frozen()
	if w.groups == 0 {
		return root, root.now().head
	}
	whole := &state.Grouped{Ledger: root}
	for _, g := range w.groupLedgers {
		whole.Groups = append(whole.Groups, g.frozen())
	}
	return whole, root.now().head
}

// inStep reports whether the groups hold the root's last commit. Only a loss of confirmed writes may break that.
func (w *world) inStep() bool {
	root := w.ledger.now().head
	for i, g := range w.groupLedgers {
		c := g.now()
		has := c.holds(root.Commit) || c.head.Fold.Begun == root.Commit.TxID && c.head.Fold.ID == root.Commit.ID
		if !has || c.head.Fold.Begun > root.Commit.TxID || c.head.Fold.Done < root.Fold.Done || c.head.Trimmed > root.Fold.Done {
			w.demand(w.lostConfirmed, "atomic: the root is at %+v, and group %d at %+v", root, i, c.head)
			return false
		}
	}
	return true
}

func (w *world) addGroupFaults(faults map[string]func(), d time.Duration) {
	if w.groups == 0 {
		return
	}
	g := w.groupLedgers[w.roll("group", w.groups)]
	faults["a group that is down"] = func() { g.down.cast(d) }
	faults["a group that fails over"] = func() {
		w.serial.Lock()
		defer w.serial.Unlock()
		g.loseUnconfirmed()
	}
	faults["a rescaling in the middle of a fold"] = func() {
		w.atNextPiece.Store(new(func() {
			if w.clustered { // Two processes that are no cluster would oust each other for ever.
				w.wants.Store(int64(len(w.alive()) + 1))
			}
			if p := w.any("victim"); p != nil {
				w.running.Go(p.leave)
			}
		}))
	}
	faults["a crash between the parts and the root"] = func() { w.atNextPart.Store(new(w.crashAny)) }
	faults["an owner that stalls and is replaced"] = func() {
		w.atNextPart.Store(new(func() {
			if p := w.any("victim"); p != nil {
				p.frozen.cast(2 * patience)
			}
		}))
	}
}

func (w *world) crashAny() {
	if !w.clustered {
		if p := w.any("victim"); p != nil {
			p.crash()
		}
		return
	}
	w.crashLeader()
}

// loseWrites has the root or one group go back alone. The caller holds serial.
func (w *world) loseWrites() {
	w.lostConfirmed = true
	if i := w.roll("which server", 1+w.groups); i > 0 {
		w.count("a group that goes back alone")
		w.groupLedgers[i-1].lose(1 + w.roll("loss", mostLost))
		return
	}
	w.ledger.lose(1 + w.roll("loss", mostLost))
}

// Each store call of a short run on two groups fails in its turn, once before it takes effect and once after.
func TestEachCallToAGroupFails(t *testing.T) {
	failEachStoreCall(t, plan{
		groups: 2, hasSink: true, workers: 1, batchSize: 30, inFlight: 2, cacheSize: 1 << 30, journalSize: 1 << 30, lasts: 600 * time.Millisecond,
	})
}

func groupSite(i int) string { return fmt.Sprint(" store group ", i, " ") }
