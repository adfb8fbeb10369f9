package leader

import (
	"context"
	"slices"
	"time"

	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
)

// verifyInterval is how often an idle leader checks that the store is still its own.
const verifyInterval = time.Second

// runCommitter stores and publishes each batch, as the machine says.
func (e *epoch) runCommitter() error {
	ctx, watch := e.cfg.Monitor.Store.Watch(e.ctx)
	idle := time.NewTimer(verifyInterval)
	defer idle.Stop()
	var unpublished *prepared
	for {
		var err error
		select {
		case unpublished = <-e.commits:
			err = e.commit(ctx, watch, unpublished)
		case b := <-e.publishes:
			unpublished = nil
			err = e.publish(b)
		case <-idle.C:
			err = watch.Time(func() error { return e.journal.Verify(e.ctx) })
		case <-e.ctx.Done():
			if unpublished != nil {
				return e.publish(unpublished) // No other epoch may follow, and queries must still see it.
			}
			return nil
		}
		if err != nil {
			return err
		}
		idle.Reset(verifyInterval)
	}
}

// commit stores a batch's changes, output and positions in one write. The
// store takes that only in this epoch, and only on top of the last commit.
func (e *epoch) commit(ctx context.Context, watch *tasks.Watch, b *prepared) error {
	changes := operator.InSourceOrder(b.changes)
	if e.isFirst(b) {
		eras := state.PositionChanges(state.HistorySource, e.history.Rows())
		changes = slices.Concat(state.SeenChanges(e.journal.Head()), changes, eras)
	}
	err := watch.Time(func() (err error) {
		b.stored, err = e.journal.Commit(ctx, e.history.Commit(b.txid), changes)
		return err
	})
	if err != nil {
		return err
	}
	e.cfg.Monitor.Committed(b.txid, b.records, time.Since(b.began), b.letters)
	e.tell(coordinator.Committed{Attempt: e.attempt(b.txid)})
	return nil
}

func (e *epoch) isFirst(b *prepared) bool { return b.txid == e.history.Present().First }

// publish shows a stored batch to the queries of every worker, and only then to folds, sinks and watches.
func (e *epoch) publish(b *prepared) error {
	commit := b.stored.Commit
	changes := b.stored.Changes
	storedSeen := e.isFirst(b) && len(state.SeenChanges(e.journal.Head())) > 0
	var moved []state.Change
	output := map[string]bool{}
	for _, c := range changes {
		switch c.Table.Kind {
		case state.Positions:
			moved = append(moved, c)
		case state.Output:
			output[c.Table.Name] = true
		}
	}
	if err := e.workers.publish(commit, moved); err != nil {
		return err
	}
	e.journal.Publish(b.stored)
	e.cfg.Feed.Publish(commit, changes)
	if err := e.refused.Committed(moved); err != nil {
		return err
	}

	event := coordinator.Published{Attempt: e.attempt(b.txid)}
	if !b.more {
		event.Written = written(changes)
	}
	for i, sink := range e.cfg.Program.Sinks {
		if output[sink.Name] {
			event.Output = append(event.Output, i)
		}
	}
	e.tell(event)
	if storedSeen {
		return e.journal.DropSeen(e.ctx)
	}
	return nil
}

func written(changes []state.Change) (w coordinator.Written) {
	tables := map[state.TableID]bool{}
	for _, c := range changes {
		if c.Table.Kind == state.Positions {
			continue
		}
		w.Bytes += len(c.Rows)
		if c.Table.Kind == state.Output {
			continue
		}
		tables[c.Table] = true
		for _, value := range c.Rows.All() {
			w.Rows++
			if len(value) >= coordinator.LargeValue {
				w.LargeBytes += len(value)
			}
		}
	}
	w.Tables = len(tables)
	return w
}

// runFolder folds and trims the journal, as the machine says. The caches may then evict what was folded.
func (e *epoch) runFolder() error {
	_, watch := e.cfg.Monitor.Folds.Watch(e.ctx)
	pace := state.Pace{Patience: e.cfg.Timeout, Urgency: func() state.Urgency { return state.Urgency(e.urgency.Load()) }}
	for {
		select {
		case <-e.folds:
		case <-e.ctx.Done():
			return nil
		}
		if err := watch.Time(func() error { return e.journal.FoldAndTrim(e.ctx, pace) }); err != nil {
			return err
		}
		if err := e.workers.release(e.journal.Head().Fold.Done); err != nil {
			return err
		}
		e.tell(coordinator.Folded{Epoch: e.id})
	}
}
