package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/state"
)

// leader drives the coordinator's machine. Only its loop touches it, and the
// loop never waits for a task, a worker or the store.
type leader struct {
	*Engine
	machine *coordinator.Machine
	token   uint32 // The lower half of its epochs' tokens.
	events  chan func()
	ended   chan struct{}
	result  error // Set before ended is closed.

	roster     *roster
	assignment cluster.Assignment
	wanted     []cluster.Worker
	rebalances bool
	regroups   bool

	caution      caution // For the next epoch.
	carefulUntil time.Time

	epoch    *epoch                // The newest, which may have ended.
	newest   atomic.Pointer[epoch] // The same, for other goroutines.
	recovery chan recovered
	held     batch.Epoch // The last that this process took. Only a recovery touches it.

	stopBy   time.Time // When a clean end stops waiting for the sinks.
	stopping bool      // The machine has been told.
	stopsAll bool
	waiters  []waiter
	records  int64
	observer observer
}

type waiter struct {
	until func() bool
	done  chan struct{}
}

// errDeposed is a leader whose turn is over.
var errDeposed = errors.New("another worker leads")

func newLeader(e *Engine) *leader {
	l := &leader{Engine: e, token: uint32(e.cfg.Random()), events: make(chan func()), ended: make(chan struct{})}
	l.roster = &roster{Engine: e, changed: make(chan struct{}, 1), cutOff: make(chan error, 1)}
	l.observer.totals = []totals{{time.Now(), e.annals.metrics()}}
	l.machine = coordinator.New(e.program.machine(e.cfg, &layout{Workers: []cluster.Worker{e.self}}, false))
	return l
}

func (l *leader) run() (err error) {
	ctx, cancel := context.WithCancel(l.life)
	l.leading.Store(l)
	defer func() {
		cancel()
		if l.recovery != nil {
			<-l.recovery
		}
		l.epoch.await()
		if err != nil {
			l.storeLastSightings()
		}
		l.roster.vetting.Wait()
		l.finish(err)
	}()
	view, viewed := l.member.View()
	l.takeOver(ctx, view)
	alarm, leaving := time.NewTimer(0), l.leaving.Done()
	defer alarm.Stop()
	for {
		l.steer()
		wait := l.gauge()
		for action := l.machine.Next(time.Now()); action != nil; action = l.machine.Next(time.Now()) {
			if exit, ok := action.(coordinator.Exit); ok {
				return l.verdict(ctx, exit.Err)
			}
			l.do(ctx, action)
		}
		l.publish()
		alarm.Stop()
		if deadline, ok := l.machine.Deadline(); ok && (wait == 0 || time.Until(deadline) < wait) {
			alarm.Reset(time.Until(deadline))
		} else if wait > 0 {
			alarm.Reset(wait)
		}
		select {
		case event := <-l.events:
			event()
		case r := <-l.recovery:
			l.recovered(r)
		case <-l.roster.changed:
			l.reassign()
		case <-viewed:
			view, viewed = l.member.View()
			if leader, known := view.Leader(); known && leader.ID != l.self.ID {
				return errDeposed
			}
			l.roster.update(ctx, view)
		case err := <-l.roster.cutOff:
			return err
		case <-leaving:
			leaving = nil
			l.stop()
		case <-alarm.C:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// verdict keeps a leader that has been replaced from ending the topology over what it
// finds: its heir has moved the sinks' marks, and let the sources trim what it had not read.
func (l *leader) verdict(ctx context.Context, err error) error {
	if err == nil || l.epoch == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	if now := l.confirm(ctx, l.epoch.id); errors.Is(now, state.ErrTakenOver) {
		return now
	}
	return err
}

// takeOver goes on from the last leader's assignment, with the workers that are there.
func (l *leader) takeOver(ctx context.Context, view cluster.View) {
	if l.assignment = view.Assignment; l.assignment.Build != l.self.Build {
		l.assignment = cluster.Assignment{Build: l.self.Build}
	}
	l.member.Assign(l.assignment)
	l.roster.update(ctx, view)
	l.roster.awaitFirst()
	l.reassign()
}

func (l *leader) reassign() {
	l.wanted, l.assignment.LeftOut = l.roster.wanted(l.assignment.Tasks), l.roster.leftOut()
	l.regroups = l.epoch != nil && (l.rebalances || l.caution != l.epoch.caution || !slices.Equal(l.wanted, l.epoch.layout.Workers))
	l.machine.HandOver(l.handsOver())
	l.member.Assign(l.assignment)
}

// handsOver reports whether this worker is leaving a topology that goes on.
func (l *leader) handsOver() bool { return !l.stopBy.IsZero() && !l.stopsAll && len(l.wanted) > 1 }

// post has the loop run an event, unless the loop or ctx ends first.
func (l *leader) post(ctx context.Context, event func()) bool {
	select {
	case l.events <- event:
		return true
	case <-ctx.Done():
	case <-l.ended:
	}
	return false
}

func (l *leader) do(ctx context.Context, action coordinator.Action) {
	switch a := action.(type) {
	case coordinator.Recover:
		l.rebalances = false
		l.reassign()
		l.recovery = l.beginRecovery(ctx, newLayout(l.wanted, l.assignment.Owners))
	case coordinator.Abort:
		if a.Cause != nil {
			l.retrying(a.Cause)
		}
		if l.epoch != nil {
			l.epoch.cancel()
		}
	case coordinator.Cut:
		b := &prepared{began: time.Now(), size: a.Size, cutAt: l.cfg.Now().UnixMicro(), final: a.Final, finished: make([]int, len(l.epoch.tasks)), timings: map[string]*timing{}}
		if empty := l.epoch.batches[a.Attempt.TxID]; empty != nil {
			b.left = empty.left
		}
		l.epoch.batches[a.Attempt.TxID] = b
		l.epoch.passOver(b, l.machine.Waiting)
		l.epoch.orders <- order{TxID: a.Attempt.TxID, Limits: a.Limits}
	case coordinator.Process:
		l.epoch.orders <- order{TxID: a.Attempt.TxID}
		l.epoch.batches[a.Attempt.TxID].cut = true
		l.epoch.tick()
	case coordinator.Commit:
		b := l.epoch.batches[a.Attempt.TxID]
		delete(l.epoch.batches, a.Attempt.TxID)
		b.commit = l.epoch.history.Commit(a.Attempt.TxID)
		l.epoch.settleClocks(b)
		l.epoch.commits <- b
	case coordinator.Flush:
		close(l.epoch.flush)
	}
}

func (l *leader) fail(epoch batch.Epoch, err error) {
	if l.machine.Current(epoch) && l.mend(err) {
		l.machine.Lost(time.Now(), epoch, err)
	} else {
		l.machine.Failed(time.Now(), epoch, err)
	}
}

func (l *leader) recovered(r recovered) {
	if l.recovery = nil; r.err != nil {
		l.fail(batch.Epoch{}, r.err)
		return
	}
	e, head := r.epoch, r.epoch.journal.Head()
	if l.clustered() && (l.epoch == nil || !slices.Equal(l.epoch.layout.Workers, e.layout.Workers)) {
		l.cfg.Logger.Info("leading", "workers", e.layout.active(), "standbys", len(e.layout.Workers)-e.layout.active(), "shards_moved", e.layout.moved(l.assignment.Owners), "txid", e.first)
	}
	if l.epoch == nil && e.paused.Load() {
		l.cfg.Logger.Warn("the topology is paused, and reads no input until `tine resume`")
	}
	l.epoch, l.assignment.Owners = e, e.layout.ownerIDs()
	l.machine.Reconfigure(l.program.machine(l.cfg, &e.layout, e.caution.Careful))
	l.machine.Recovered(e.id, head.Commit.TxID)
	l.feed.resume(r.missed, head.Commit)
	l.reassign()
	e.start()
	l.newest.Store(e)
	l.publish()
	l.enlisted(e.crew.own)
	time.AfterFunc(min(grace, l.cfg.Timeout), l.start) // A sink that hangs does not hold up the start.
}

// gauge tells the machine how full the journal and the caches are, and whether timers are due. It returns
// how long it is until some may be, or zero.
func (l *leader) gauge() time.Duration {
	if l.epoch == nil {
		return 0
	}
	timers, wait := l.epoch.timers(l.machine.Status())
	l.machine.Time(timers)
	l.machine.Hold(l.epoch.full() || l.epoch.paused.Load())
	status := l.machine.Status()
	awaited := status.Quiet && (l.cfg.Drain || len(l.waiters) > 0)
	hurried := awaited || !l.stopBy.IsZero() && status.InFlight == 0
	for _, d := range l.epoch.deliverers {
		d.hurry(hurried || l.epoch.journal.Kept(d.sink.Name) >= l.cfg.JournalBytes/2)
	}
	giveUp := !l.stopBy.IsZero() && !time.Now().Before(l.stopBy)
	l.machine.Owe(l.epoch.storm.unfinished() && !l.stopping || !giveUp && slices.ContainsFunc(l.epoch.deliverers, func(d *deliverer) bool {
		return d.busy() && (l.stopBy.IsZero() || d.trouble == nil)
	}))
	return wait
}

func (l *leader) stop() {
	if l.stopBy.IsZero() {
		l.stopBy = time.Now().Add(l.cfg.Timeout)
		time.AfterFunc(l.cfg.Timeout, func() { l.post(context.Background(), func() {}) })
	}
	l.reassign()
}

func (l *leader) publish() Health {
	status := l.machine.Status()
	h := Health{TxID: status.Committed, Records: l.records, Trouble: status.Trouble}
	if e := l.epoch; e != nil {
		h.Held, h.Paused, h.Undelivered = e.full(), e.paused.Load(), e.journal.Backlog().Owing
		for _, d := range e.deliverers {
			h.Trouble = cmp.Or(h.Trouble, d.trouble, d.slow())
		}
		if !slices.ContainsFunc(e.deliverers, func(d *deliverer) bool { return !d.opened && d.trouble == nil }) {
			defer l.start()
		}
		for _, c := range e.clocks {
			h.Late += c.stored.Late
		}
		for _, r := range e.readings {
			h.Backlog, h.Lag = h.Backlog+r.Backlog, h.Lag+r.Lag
		}
	}
	h.Drained = status.Drained && !h.Undelivered && !l.epoch.storm.unfinished()
	l.timeWait(status, l.health.Swap(&h).TxID != h.TxID)
	l.waiters = slices.DeleteFunc(l.waiters, func(w waiter) bool {
		if !w.until() {
			return false
		}
		close(w.done)
		return true
	})
	return h
}

// goesOn reports whether what has ended the loop only ends this worker's turn to lead.
func (l *leader) goesOn(err error) bool {
	return l.clustered() && (errors.Is(err, errDeposed) || errors.Is(err, errCutOff) || errors.Is(err, state.ErrTakenOver))
}

func (l *leader) finish(err error) {
	goesOn := l.goesOn(err)
	if h := l.publish(); h.Undelivered && !goesOn && !l.handsOver() {
		l.cfg.Logger.Warn("some committed output has not reached its sink, and will be delivered at the next start")
	}
	if l.epoch != nil && !errors.Is(err, errSinkRefused) {
		l.start()
	}
	l.result = err
	if l.leading.Store(nil); goesOn {
		l.feed.dropAll()
	}
	close(l.ended)
}
