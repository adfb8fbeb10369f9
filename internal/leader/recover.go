package leader

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/maintenance"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/state"
)

// recovery is the input of a recovery. That runs in its own goroutine, and so must not read the loop's fields.
type recovery struct {
	coordinator.Recover
	previous    *epoch
	placement   *program.Placement
	careful     bool
	token, seed uint64
}

// recovered is the result of a recovery.
type recovered struct {
	epoch  *epoch
	missed []journal.Stored
	err    error
}

func (l *Leader) beginRecovery(ctx context.Context, action coordinator.Recover) <-chan recovered {
	l.rebalances = false
	l.reassign()
	r := recovery{
		Recover:   action,
		previous:  l.epoch,
		placement: l.cfg.Program.Place(cluster.NewLayout(l.wanted, l.assignment.Owners, l.cfg.groups())),
		careful:   l.careful,
		token:     l.cfg.Random()<<32 | uint64(l.token),
		seed:      l.cfg.Random(),
	}
	done := make(chan recovered, 1)
	go func() { done <- l.recover(ctx, r) }()
	return done
}

// recover raises the epoch, reads the last commit, and has every worker start from there.
func (l *Leader) recover(ctx context.Context, r recovery) recovered {
	r.previous.wait()
	head, err := l.raiseEpoch(ctx, r)
	if err != nil {
		return recovered{err: err}
	}
	j, unfolded, err := journal.RecoverRoot(ctx, l.cfg.Ledger, head, l.cfg.Program.Tables()...)
	if err != nil {
		return recovered{err: err}
	}
	if s := l.cfg.Worker.Session(); s != nil && s.Journal != nil {
		j.Succeed(s.Journal)
	}
	if r.FoldFirst {
		if err := state.FoldGroups(ctx, l.cfg.Ledger, head); err != nil {
			return recovered{err: err}
		}
		if err := j.FoldAndTrim(ctx, state.Pace{}); err != nil {
			return recovered{err: err}
		}
	}
	e, err := openEpoch(ctx, &l.cfg, j, r)
	if err != nil {
		return recovered{err: err}
	}

	result := recovered{epoch: e}
	reached, lost := l.noteLoss(e)
	if !lost && r.previous != nil {
		result.missed = l.cfg.Feed.Missed(ctx, j)
	}
	result.err = e.join(l.roster, l.deposed, e.setup(reached, r.Budget), unfolded)
	if result.err != nil {
		e.cancel()
		e.wait()
	}
	return result
}

// raiseEpoch fences the store, makes it fit the program, and stores what the epoch before had seen of its input.
func (l *Leader) raiseEpoch(ctx context.Context, r recovery) (state.Head, error) {
	timing, stopTiming := context.WithCancel(ctx)
	defer stopTiming()
	_, watch := l.cfg.Monitor.Store.Watch(timing)
	fence := func(ctx context.Context) (head state.Head, err error) {
		err = watch.Time(func() (err error) {
			head, err = l.fence(ctx, r.token)
			return err
		})
		return head, err
	}
	head, err := fence(ctx)
	if err == nil {
		head, err = maintenance.Migrate(ctx, l.cfg.Ledger, head, l.cfg.Program, l.cfg.Logger, fence)
	}
	if err != nil {
		return head, err
	}
	watch.Start()
	if head, err = l.storeCatalog(ctx, head, r.token); err != nil {
		return head, err
	}
	return r.previous.storeSeen(ctx, head)
}

// storeCatalog stores the program's catalog, if the store has another. It then takes a new epoch, so that a server which
// loses the catalog refuses the commits too. Otherwise it would get rows of tables that it does not list.
func (l *Leader) storeCatalog(ctx context.Context, head state.Head, token uint64) (state.Head, error) {
	catalog, err := l.cfg.Program.Catalog.Fit(head)
	if err != nil || bytes.Equal(catalog.Encode(), head.Catalog) {
		return head, err
	}
	head.Catalog = catalog.Encode()
	if err := l.cfg.Ledger.Alter(ctx, head.Epoch, head.Catalog, nil); err != nil {
		return head, err
	}
	next, err := l.fence(ctx, token)
	if err != nil {
		return head, err
	}
	return next, state.CheckKept(ctx, l.cfg.Ledger, head, next)
}

// fence takes a new epoch, after which the store refuses every write of an earlier one.
func (l *Leader) fence(ctx context.Context, token uint64) (state.Head, error) {
	if err := l.mayFence(ctx); err != nil {
		return state.Head{}, err
	}
	head, err := l.cfg.Ledger.Fence(ctx, token)
	if err == nil {
		l.held = head.Epoch
	}
	return head, err
}

// mayFence checks the store before it is fenced. A program that does not fit must not oust one that does, and a
// process that has been replaced must not take the topology back.
func (l *Leader) mayFence(ctx context.Context) error {
	head, err := l.cfg.Ledger.Head(ctx)
	if err != nil {
		return err
	}
	first := l.held == batch.Epoch{}
	if err := head.Admit(l.held); !first && errors.Is(err, batch.ErrFenced) {
		return err
	}
	catalog, err := maintenance.Fit(l.cfg.Program, head)
	if err != nil || !first {
		return err
	}
	if catalog.Paused && l.cfg.Drain && !l.cfg.Clustered() {
		return batch.Errorf(batch.ErrInvalid, "the topology is paused, so a drain would never end: run `tine resume %s`", l.cfg.Target)
	}
	return maintenance.CheckErasures(ctx, l.cfg.Ledger, head, l.cfg.Program)
}

// noteLoss returns how far the sources had come in commits that the store
// has lost, by source, and reports whether it has only now lost some.
func (l *Leader) noteLoss(e *epoch) (reached map[string]map[string][]byte, lost bool) {
	head := e.journal.Head().Commit
	reached, last := l.cfg.Worker.Progress().LostFrom(head, e.history)
	if last.TxID > 0 {
		l.cfg.Logger.Warn("the store has lost commits, so their input is read again", "from", last.TxID, "to", head.TxID)
		l.cfg.Monitor.Lost(last.TxID, head.TxID)
	}
	return reached, last.TxID > 0
}

// recovered runs in the loop, and starts the epoch.
func (l *Leader) recovered(r recovered) {
	l.recovery = nil
	if r.err != nil {
		l.fail(batch.Epoch{}, r.err)
		return
	}
	e := r.epoch
	head := e.journal.Head().Commit
	l.logEpoch(e)
	l.epoch = e
	l.assignment.Owners = e.placement.OwnerIDs()

	event := coordinator.Recovered{Epoch: e.id, Committed: head.TxID}
	event.Config = machineConfig(&l.cfg, e.placement, e.careful, !e.fill.Ended())
	for _, sink := range l.cfg.Program.Sinks {
		event.Output = append(event.Output, e.journal.LastOwed(sink.Name))
	}
	l.step(event)
	l.cfg.Feed.Resume(r.missed, head)
	l.reassign()
	l.newest.Store(e)
	l.show() // The first update that the workers get has this health.
	e.start()
	time.AfterFunc(l.cfg.Grace(), l.cfg.Started) // A sink that hangs does not hold up the start.
}

func (l *Leader) logEpoch(e *epoch) {
	workers := e.placement.Workers
	if l.cfg.Clustered() && (l.epoch == nil || !slices.Equal(l.epoch.placement.Workers, workers)) {
		active := e.placement.Active()
		l.cfg.Logger.Info("leading", "workers", active, "standbys", len(workers)-active,
			"shards_moved", e.placement.Moved(l.assignment.Owners), "txid", e.history.Present().First)
	}
	if e.journal.Paused() && (l.epoch == nil || !l.epoch.journal.Paused()) {
		l.cfg.Logger.Warn("the topology is paused, and reads no input until `tine resume`")
	}
}
