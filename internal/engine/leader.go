package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/state"
)

// leader drives the coordinator's machine. Only its loop touches it, and the
// loop never waits for a task or the store.
type leader struct {
	*Engine
	machine *coordinator.Machine
	token   uint64

	epoch    *epoch // The newest, which may have ended.
	recovery chan recovered
	held     batch.Epoch // The last that this process took. Only a recovery touches it.

	stopBy  time.Time // When a clean end stops waiting for the sinks.
	waiters []chan struct{}
	records int64
	backlog []int64 // For each source, as are the next.
	more    []bool
}

type recovered struct {
	epoch  *epoch
	missed []unreported
	err    error
}

func newLeader(e *Engine) *leader {
	n := len(e.program.Sources)
	return &leader{Engine: e, machine: e.program.machine(e.cfg), token: e.cfg.Random(), backlog: make([]int64, n), more: make([]bool, n)}
}

func (l *leader) run(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		if l.recovery != nil {
			<-l.recovery
		}
		l.epoch.await()
		l.publish(true, err)
	}()
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		l.gauge()
		for action := l.machine.Next(time.Now()); action != nil; action = l.machine.Next(time.Now()) {
			if exit, ok := action.(coordinator.Exit); ok {
				return exit.Err
			}
			l.do(ctx, action)
		}
		l.publish(false, nil)
		alarm.Stop()
		if deadline, ok := l.machine.Deadline(); ok {
			alarm.Reset(time.Until(deadline))
		}
		select {
		case event := <-l.events:
			event(l)
		case r := <-l.recovery:
			l.recovered(ctx, r)
		case <-alarm.C:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

func (l *leader) do(ctx context.Context, action coordinator.Action) {
	switch a := action.(type) {
	case coordinator.Recover:
		done, previous := make(chan recovered, 1), l.epoch
		l.recovery = done
		seed, full := l.cfg.Random(), errors.Is(l.machine.Status().Trouble, state.ErrFull)
		go func() {
			previous.await()
			var r recovered
			if r.epoch, r.err = l.recover(ctx, seed, full); r.err == nil {
				if previous != nil && r.epoch.continues(previous) {
					r.missed = l.feed.missed(ctx, r.epoch.journal)
				}
			}
			done <- r
		}()
	case coordinator.Abort:
		l.cfg.Logger.Warn("retrying from the last commit", "txid", l.machine.Status().Committed+1, "cause", a.Cause)
		if l.epoch != nil {
			l.epoch.cancel()
		}
	case coordinator.Cut:
		l.epoch.batches[a.Attempt.TxID] = &prepared{}
		l.epoch.orders <- order{attempt: a.Attempt, limits: a.Limits}
	case coordinator.Process:
		l.epoch.orders <- order{attempt: a.Attempt}
	case coordinator.Commit:
		b := l.epoch.batches[a.Attempt.TxID]
		delete(l.epoch.batches, a.Attempt.TxID)
		b.commit = l.epoch.history.Commit(a.Attempt.TxID)
		l.epoch.commits <- b
	case coordinator.Flush:
		close(l.epoch.flush)
	}
}

func (l *leader) recovered(ctx context.Context, r recovered) {
	if l.recovery = nil; r.err != nil {
		l.machine.Failed(time.Now(), batch.Epoch{}, r.err)
		return
	}
	first := l.epoch == nil
	if !first {
		r.epoch.succeed(l.epoch)
	}
	l.epoch = r.epoch
	l.machine.Recovered(l.epoch.id, l.epoch.journal.Head().Commit.TxID)
	l.journal.Store(l.epoch.journal)
	l.feed.resume(r.missed, l.epoch.journal.Head().Commit)
	l.epoch.start(ctx)
	if first {
		l.publish(false, nil)
		close(l.started)
	}
}

// report takes in what a reader or a task has for a batch.
func (l *leader) report(r report) {
	b := l.epoch.batches[r.attempt.TxID]
	b.changes = append(b.changes, r.changes...)
	if r.reading == nil {
		l.machine.Finished(time.Now(), r.attempt, r.stage)
		return
	}
	b.records += r.reading.Records
	l.backlog[r.reading.Source], l.more[r.reading.Source] = r.backlog, r.reading.More
	l.epoch.backlogged.Store(slices.Contains(l.more, true))
	l.machine.Read(r.attempt, *r.reading)
}

// gauge tells the machine how full the journal and the cache are.
func (l *leader) gauge() {
	if l.epoch == nil {
		return
	}
	l.machine.Hold(l.epoch.full())
	status := l.machine.Status()
	hurried := status.Quiet && (l.cfg.Drain || len(l.waiters) > 0) || !l.stopBy.IsZero() || l.epoch.journal.Backlog().Bytes >= l.cfg.JournalBytes/2
	for _, d := range l.epoch.deliverers {
		d.hurry(hurried)
	}
	giveUp := !l.stopBy.IsZero() && !time.Now().Before(l.stopBy)
	l.machine.Owe(!giveUp && slices.ContainsFunc(l.epoch.deliverers, func(d *deliverer) bool {
		return d.busy() && (l.stopBy.IsZero() || d.trouble == nil)
	}))
}

func (l *leader) stop() {
	if l.machine.Stop(); l.stopBy.IsZero() {
		l.stopBy = time.Now().Add(l.cfg.Timeout)
		time.AfterFunc(l.cfg.Timeout, func() { l.post(context.Background(), func(*leader) {}) })
	}
}

func (l *leader) awaitIdle(idle chan struct{}) {
	for source := range l.program.Sources {
		l.machine.Woke(source)
	}
	l.waiters = append(l.waiters, idle)
}

func (l *leader) publish(stopped bool, err error) {
	status := l.machine.Status()
	h := Health{TxID: status.Committed, Records: l.records, Trouble: cmp.Or(err, status.Trouble), Stopped: stopped}
	for _, bytes := range l.backlog {
		h.Backlog += bytes
	}
	if l.epoch != nil {
		h.Held, h.Undelivered = !stopped && l.epoch.full(), l.epoch.journal.Backlog().Owing
		for _, d := range l.epoch.deliverers {
			h.Trouble = cmp.Or(h.Trouble, d.trouble, d.slow)
		}
	}
	h.Drained = status.Drained && !h.Undelivered
	if stopped && h.Undelivered {
		l.cfg.Logger.Warn("some committed output has not reached its sink, and will be delivered at the next start")
	}
	l.health.Store(&h)
	if status.Idle && !h.Undelivered {
		for _, idle := range l.waiters {
			close(idle)
		}
		l.waiters = nil
	}
}
