package worker

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
)

// keepRows sets aside the rows that this worker stores itself. It returns the changes that are left for the leader,
// and the sizes of the others.
func (s *Session) keepRows(txid batch.TxID, changes []operator.Change) (rest []operator.Change, kept journal.Sizes) {
	rest = slices.DeleteFunc(changes, func(c operator.Change) bool {
		taken := s.groups.Keep(txid, c.Change)
		if taken {
			kept.Add(c.Change)
		}
		return taken
	})
	return rest, kept
}

// deployGroups gives each worker two tasks that carry out a [GroupOrder], so that commits go on during a fold.
func (s *Session) deployGroups(site *tasks.Site, in *inputs) {
	homes := make([]int, s.Layout.Active())
	for worker := range homes {
		homes[worker] = worker
	}
	writer := &groupWriter{groups: s.groups, inputs: in}
	writer.folds = tasks.NewInput(site.Graph, tasks.Set{Name: "folds of groups", Homes: homes}, 1, plainWire[batch.Commit]{})
	writer.folds.Serve(func(ctx context.Context, _ int) (tasks.Handler[batch.Commit], error) {
		folder := groupFolder{writer}
		return folder, s.groups.States(ctx, folder.reporter(ctx))
	})
	orders := tasks.NewInput(site.Graph, tasks.Set{Name: "parts of commits", Homes: homes}, queue, plainWire[GroupOrder]{})
	orders.Serve(func(_ context.Context, task int) (tasks.Handler[GroupOrder], error) {
		writer.self = task
		return writer, nil
	})
	tasks.Relay(site.Graph, "orders for groups", func() <-chan GroupOrder { return s.host.GroupOrders },
		func(ctx context.Context, o GroupOrder) error { return orders.Send(ctx, 0, len(homes), o) })
}

type groupWriter struct {
	groups  *journal.Groups
	inputs  *inputs
	folds   *tasks.Input[batch.Commit]
	self    int
	urgency atomic.Int32
}

func (w *groupWriter) Handle(ctx context.Context, o GroupOrder) error {
	w.urgency.Store(int32(o.Urgency))
	switch {
	case o.Fold != nil:
		return w.folds.Send(ctx, w.self, w.self+1, *o.Fold)
	case o.Store != nil:
		if err := w.groups.Store(ctx, *o.Store); err != nil {
			return err
		}
		return w.inputs.report(ctx, Report{Stored: true})
	}
	return nil
}

func (*groupWriter) Close() error { return nil }

type groupFolder struct{ *groupWriter }

func (f groupFolder) Handle(ctx context.Context, through batch.Commit) error {
	pace := state.Pace{Urgency: func() state.Urgency { return state.Urgency(f.urgency.Load()) }}
	return f.groups.Fold(ctx, through, pace, f.reporter(ctx))
}

func (f groupFolder) reporter(ctx context.Context) func(journal.GroupState) error {
	return func(g journal.GroupState) error { return f.inputs.report(ctx, Report{Group: &g}) }
}
