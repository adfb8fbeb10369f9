package leader

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/wait"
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
// If it has groups, their owners first store the rows, as parts that count only once that write is made.
func (e *epoch) commit(ctx context.Context, watch *tasks.Watch, b *prepared) error {
	changes := operator.InSourceOrder(b.changes)
	if e.isFirst(b) {
		eras := state.PositionChanges(state.HistorySource, e.history.Rows())
		changes = slices.Concat(state.SeenChanges(e.journal.Head()), changes, eras)
	}
	commit := e.history.Commit(b.txid)
	err := watch.Time(func() (err error) {
		if err := e.owners.store(ctx, commit); err != nil {
			return err
		}
		b.stored, err = e.journal.Commit(ctx, commit, changes, b.parts...)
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
	if err := cmp.Or(e.show(b.stored), e.refused.Committed(moved)); err != nil {
		return err
	}

	event := coordinator.Published{Attempt: e.attempt(b.txid)}
	if !b.more {
		for _, c := range changes {
			b.parts.Add(c)
		}
		event.Written = written(b.parts)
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

func written(sizes journal.Sizes) (w coordinator.Written) {
	tables := map[state.TableID]bool{}
	for _, size := range sizes {
		if size.Table.Kind == state.Positions {
			continue
		}
		if size.Table.Kind != state.Output {
			tables[size.Table] = true
		}
		w.Rows += size.Rows
		w.Bytes += size.Bytes
		w.LargeBytes += size.LargeBytes
	}
	w.Tables = len(tables)
	return w
}

// show passes a commit to the watches, and to the journal's readers. The rows of groups are read back for the
// watches, if there are any, before a fold can trim them.
func (e *epoch) show(s journal.Stored) (err error) {
	changes := s.Changes
	if e.owners.any() && !e.cfg.Feed.Skip(s.Commit) {
		changes, err = e.journal.Whole(e.ctx, s.Commit)
	}
	e.journal.Publish(s)
	if err == nil {
		e.cfg.Feed.Publish(s.Commit, changes)
	}
	return err
}

// runFolder folds and trims the journal, as the machine says. The caches may then evict what was folded.
func (e *epoch) runFolder() error {
	_, watch := e.cfg.Monitor.Folds.Watch(e.ctx)
	pace := state.Pace{Patience: e.cfg.Timeout, Urgency: e.foldUrgency}
	for {
		select {
		case <-e.folds:
		case <-e.ctx.Done():
			return nil
		}
		err := watch.Time(func() error {
			if err := e.journal.FoldAfter(e.ctx, pace, e.owners.fold); err != nil {
				return err
			}
			return e.journal.Trim(e.ctx)
		})
		if err != nil {
			return err
		}
		if err := e.workers.release(e.journal.Head().Fold.Done); err != nil {
			return err
		}
		e.tell(coordinator.Folded{Epoch: e.id})
	}
}

func (e *epoch) foldUrgency() state.Urgency { return state.Urgency(e.urgency.Load()) }

func (e *epoch) setFoldUrgency(u state.Urgency) {
	if e.urgency.Swap(int32(u)) != int32(u) {
		wait.Nudge(e.owners.news)
	}
}
