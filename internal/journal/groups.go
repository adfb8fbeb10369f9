package journal

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Groups is one worker's groups of a [state.Grouped] ledger, for one epoch. It writes their part of each commit,
// and folds them, so their rows never pass through the leader. One goroutine may store while another folds.
type Groups struct {
	epoch batch.Epoch
	count int // Of all the ledger's groups.
	own   []*group
	last  batch.Commit // That of the last parts.

	mu   sync.Mutex
	kept map[batch.TxID][]state.Change
}

type group struct {
	state.Group
	number int
	cursor state.Cursor
	buffer []byte
}

// GroupState is what the owner of a group tells the leader.
type GroupState struct {
	Number int
	Folded batch.TxID
	// Bytes is the size of its tables, or zero if the store does not tell.
	Bytes int64
}

// A part is small, and waits for a disk, so many are written at once. A fold or a replay holds a group's unfolded rows.
const partsAtOnce, foldsAtOnce = 16, 4

// OwnGroups returns those of a ledger's groups whose shards a worker owns. root is the head that the epoch starts from.
func OwnGroups(all []state.Group, root state.Head, owns [batch.Shards]bool) *Groups {
	g := &Groups{epoch: root.Epoch, count: len(all), last: root.Commit, kept: map[batch.TxID][]state.Change{}}
	for shard := 0; shard < batch.Shards && len(all) > 0; shard++ {
		number := state.GroupOf(batch.Shard(shard), len(all))
		if owns[shard] && (len(g.own) == 0 || g.own[len(g.own)-1].number != number) {
			g.own = append(g.own, &group{Group: all[number], number: number})
		}
	}
	return g
}

func (g *Groups) each(atOnce int, call func(*group) error) error {
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	for _, own := range g.own {
		calls.Go(func() error { return call(own) })
	}
	return calls.Wait()
}

// Replay passes to load, from several goroutines, what the groups' journals add to some tables after the txid
// that the root has folded. It returns the size of those entries. Call it before any other use.
func (g *Groups) Replay(ctx context.Context, folded batch.TxID, tables []state.TableID, load func(state.Change) error) (int, error) {
	var bytes atomic.Int64
	err := g.each(foldsAtOnce, func(own *group) error {
		head, err := own.Head(ctx)
		if err != nil {
			return err
		}
		if err := head.Admit(g.epoch); err != nil {
			return err
		}
		own.cursor = head.Fold
		since := state.Head{Commit: g.last, Trimmed: folded, Fold: state.Cursor{Done: folded}}
		unfolded, err := state.Replay(ctx, own, since, tables, func(e state.Entry, _ []state.Change) { bytes.Add(int64(len(e.Data))) })
		for i := 0; i < len(unfolded) && err == nil; i++ {
			err = load(unfolded[i])
		}
		return err
	})
	return int(bytes.Load()), err
}

// Keep takes a change of a batch that is being prepared, if it is for a group, and reports whether it is.
func (g *Groups) Keep(txid batch.TxID, c state.Change) bool {
	if g.count == 0 || !c.Table.InGroups() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.kept[txid] = append(g.kept[txid], c)
	return true
}

// Store appends each group's part of a batch that every task has prepared. The parts count only once the root has
// that commit too.
func (g *Groups) Store(ctx context.Context, commit batch.Commit) error {
	g.mu.Lock()
	_, parts := state.Divide(g.kept[commit.TxID], g.count)
	delete(g.kept, commit.TxID)
	g.mu.Unlock()

	parent := g.last
	g.last = commit
	return g.each(partsAtOnce, func(own *group) error {
		return own.Append(ctx, g.epoch, parent, newEntry(&own.buffer, commit, parts[own.number]))
	})
}

// Fold merges the groups' journals into their tables, up to a published commit. It calls done for each group.
func (g *Groups) Fold(ctx context.Context, through batch.Commit, pace state.Pace, done func(GroupState) error) error {
	return g.each(foldsAtOnce, func(own *group) error {
		head := state.Head{Epoch: g.epoch, Commit: through, Fold: own.cursor}
		if err := state.Fold(ctx, own, head, pace, func(to state.Cursor) { own.cursor = to }); err != nil {
			return err
		}
		return done(own.state(ctx))
	})
}

// States calls a function for each group. It must not run at the same time as Fold.
func (g *Groups) States(ctx context.Context, visit func(GroupState) error) error {
	return g.each(foldsAtOnce, func(own *group) error { return visit(own.state(ctx)) })
}

func (own *group) state(ctx context.Context) GroupState {
	bytes, _ := own.Size(ctx) // It is only shown.
	return GroupState{Number: own.number, Folded: own.cursor.Done, Bytes: bytes}
}
