package leader

import (
	"context"
	"slices"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// owners has the workers write and fold the groups of a [state.Grouped] ledger. With any other ledger there are
// no groups to wait for, and the leader's journal has all rows.
type owners struct {
	workers int // Those that answer an order to store.
	urgency func() state.Urgency
	orders  chan worker.GroupOrder
	stored  chan struct{} // Gets each worker's answer.
	news    chan struct{} // Signals a change of a group's state, or of the urgency.

	mu     sync.Mutex
	groups []journal.GroupState
}

func newOwners(groups, workers int, urgency func() state.Urgency) *owners {
	return &owners{
		workers: workers, urgency: urgency, groups: make([]journal.GroupState, groups),
		orders: make(chan worker.GroupOrder), stored: make(chan struct{}, workers), news: make(chan struct{}, 1),
	}
}

func (o *owners) any() bool { return len(o.groups) > 0 }

func (o *owners) order(ctx context.Context, order worker.GroupOrder) {
	select {
	case o.orders <- order:
	case <-ctx.Done():
	}
}

// store returns once every group durably has its part of a commit. An owner that fails ends the epoch, and so ctx.
func (o *owners) store(ctx context.Context, commit batch.Commit) error {
	if !o.any() {
		return nil
	}
	o.order(ctx, worker.GroupOrder{Store: &commit, Urgency: o.urgency()})
	for range o.workers {
		select {
		case <-o.stored:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// fold returns once every group is folded up to a commit. Meanwhile it tells the owners how urgent that is.
func (o *owners) fold(ctx context.Context, through batch.Commit) error {
	if !o.any() {
		return nil
	}
	told := o.urgency()
	o.order(ctx, worker.GroupOrder{Fold: &through, Urgency: told})
	for slices.ContainsFunc(o.states(), func(g journal.GroupState) bool { return g.Folded < through.TxID }) {
		select {
		case <-o.news:
		case <-ctx.Done():
			return ctx.Err()
		}
		if now := o.urgency(); now != told {
			told = now
			o.order(ctx, worker.GroupOrder{Urgency: now})
		}
	}
	return nil
}

func (o *owners) states() []journal.GroupState {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.groups)
}

func (o *owners) note(g journal.GroupState) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.groups[g.Number] = g
	wait.Nudge(o.news)
}

// status describes the groups, given the head of the root.
func (o *owners) status(layout *cluster.Layout, head state.Head) []query.GroupStatus {
	states := o.states()
	if len(states) == 0 {
		return nil
	}
	all := make([]query.GroupStatus, len(states))
	for shard, owner := range layout.Owners {
		i := state.GroupOf(batch.Shard(shard), len(all))
		folded := min(max(states[i].Folded, head.Fold.Done), head.Commit.TxID)
		all[i] = query.GroupStatus{Number: i, Owner: layout.Workers[owner].ID, Bytes: states[i].Bytes, Behind: int(head.Commit.TxID - folded)}
	}
	return all
}
