package leader

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/state"
)

// Config is what a [Leader] needs.
type Config struct {
	*program.Settings
	Program *program.Program
	Ledger  state.Ledger
	Worker  Worker
	Monitor *monitor.Monitor
	// Feed is told of each commit, and LastCommit is only read.
	Feed       *reads.Feed
	LastCommit *reads.LastCommit

	Self       cluster.Member
	Membership cluster.Membership
	Peers      Peers
	// Vet says why a worker cannot be given work. See [cluster.Vetter.Check].
	Vet func(context.Context, cluster.Member) error
	// Started is called once the tables can be read and each sink has been tried, perhaps more than once.
	Started func()
}

// groups counts those of the ledger, which is zero unless it is a [state.Grouped].
func (c *Config) groups() int {
	_, groups := state.Split(c.Ledger)
	return len(groups)
}

// Worker is the leader's own process, as one of the workers.
type Worker interface {
	Join(context.Context, worker.Setup, iter.Seq2[state.Change, error], *worker.Host) (*worker.Session, error)
	Session() *worker.Session
	Progress() *worker.Progress
	Confirm(context.Context, batch.Epoch) error
}

// Leader is one term of a worker as the leader. Only its loop touches its fields, unless they say otherwise.
type Leader struct {
	cfg      Config
	machine  *coordinator.Machine
	observer *monitor.Observer
	token    uint32 // The lower half of its epochs' tokens.

	calls   chan func() // Functions that requests want the loop to run.
	waiters []waiter
	deposed chan struct{} // Closed when the loop has ended.
	ended   chan struct{} // Closed after that, once result is set.
	result  error

	roster     *cluster.Roster
	assignment cluster.Assignment
	wanted     []cluster.Member
	rebalances bool

	epoch    *epoch                // The newest, which may have ended.
	newest   atomic.Pointer[epoch] // The same, for other goroutines.
	recovery <-chan recovered      // Nil unless one is under way.
	held     batch.Epoch           // The last epoch that this leader took. Only a recovery changes it.

	careful      bool // As in [operator.Task], for the next epoch.
	carefulUntil time.Time
	stopping     bool
	stopsAll     bool
	records      int64
}

// New returns a leader that has yet to run.
func New(cfg Config) *Leader {
	alone := cluster.Layout{Workers: []cluster.Member{cfg.Self}}
	l := &Leader{
		cfg:      cfg,
		observer: cfg.Monitor.NewObserver(),
		token:    uint32(cfg.Random()),
		calls:    make(chan func()),
		deposed:  make(chan struct{}),
		ended:    make(chan struct{}),
		roster:   cluster.NewRoster(cfg.Self, cfg.Vet, cfg.Logger),
	}
	l.machine = coordinator.New(machineConfig(&l.cfg, cfg.Program.Place(alone), false, false))
	return l
}

// Run leads until the topology ends, another worker leads, or ctx ends. Closing stop asks for a clean end.
func (l *Leader) Run(ctx context.Context, stop <-chan struct{}) Outcome {
	working, cancel := context.WithCancel(ctx)
	err := l.loop(working, stop)
	cancel()
	if l.recovery != nil {
		<-l.recovery
	}
	l.epoch.wait()
	if err != nil {
		l.storeLastSeen(ctx)
	}
	l.roster.Wait()
	return l.finish(err)
}

func (l *Leader) loop(ctx context.Context, stop <-chan struct{}) error {
	view, viewChanged := l.cfg.Membership.View()
	l.takeOver(ctx, view)
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for ctx.Err() == nil {
		timersIn := l.measure()
		for action := l.machine.Next(time.Now()); action != nil; action = l.machine.Next(time.Now()) {
			if exit, ok := action.(coordinator.Exit); ok {
				return l.checkExit(ctx, exit.Err)
			}
			l.do(ctx, action)
		}
		l.show()
		l.setAlarm(alarm, timersIn)

		events, reports, work := l.epoch.channels()
		select {
		case event := <-events:
			l.handle(event)
		case report := <-reports:
			l.takeReport(report)
		case w := <-work:
			l.handle(l.epoch.takeWork(w))
		case r := <-l.recovery:
			l.recovered(r)
		case call := <-l.calls:
			call()
		case <-l.cfg.Monitor.Sampled():
			l.observer.Sample(l.view())
		case <-l.roster.Changed():
			l.reassign()
		case <-viewChanged:
			view, viewChanged = l.cfg.Membership.View()
			if leader, known := view.Leader(); known && leader.ID != l.cfg.Self.ID {
				return ErrDeposed
			}
			l.roster.Update(ctx, view)
		case err := <-l.roster.CutOff():
			return err
		case <-stop:
			stop = nil
			l.stop()
		case <-alarm.C:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// do begins an action, and does not wait for it.
func (l *Leader) do(ctx context.Context, action coordinator.Action) {
	e := l.epoch
	switch a := action.(type) {
	case coordinator.Recover:
		l.recovery = l.beginRecovery(ctx, a)
	case coordinator.Cut:
		e.cut(a, l.machine.Waiting)
	case coordinator.Process:
		e.process(a.Attempt.TxID)
	case coordinator.Commit:
		e.commits <- e.settle(a.Attempt.TxID)
	case coordinator.Publish:
		e.publishes <- e.batches[a.Attempt.TxID]
	case coordinator.Deliver:
		e.deliverers[a.Sink].Deliver(a.Hurry)
	case coordinator.Fold:
		wait.Nudge(e.folds)
	case coordinator.WindDown:
		e.windDown()
	case coordinator.GiveUp:
		l.cfg.Logger.Warn("some tuples are still under way, and their messages are failed", "waited", a.Waited)
	case coordinator.Abort:
		l.abort(a.Cause)
	}
}

func (l *Leader) step(event coordinator.Event) { l.machine.Step(time.Now(), event) }

// handle takes an event from one of the epoch's goroutines.
func (l *Leader) handle(event coordinator.Event) {
	if !l.running() {
		return
	}
	switch e := event.(type) {
	case coordinator.Failed:
		l.fail(e.Epoch, e.Err)
		return
	case coordinator.Published:
		b := l.epoch.batches[e.Attempt.TxID]
		delete(l.epoch.batches, e.Attempt.TxID)
		l.records += int64(b.records)
		l.relax(b.letters.Count)
		l.epoch.jobs.published(b)
	}
	l.step(event)
}

func (l *Leader) abort(cause error) {
	if cause != nil {
		l.cfg.Logger.Warn("retrying from the last commit", "txid", l.machine.Status().Committed+1, "cause", cause)
		l.observer.Retrying(cause, l.view())
	}
	if l.epoch != nil {
		l.epoch.cancel()
	}
}

// measure gives the machine a [coordinator.Measured]. It returns how long it is until timers may be due, or zero.
func (l *Leader) measure() time.Duration {
	if l.epoch == nil {
		return 0
	}
	measured := l.epoch.measure()
	measured.Awaited = len(l.waiters) > 0
	timers, timersIn := l.epoch.clocks.Due(l.machine.Status())
	measured.Timers = timers
	l.step(measured)
	return timersIn
}

func (l *Leader) setAlarm(alarm *time.Timer, timersIn time.Duration) {
	deadline, ok := l.machine.Deadline()
	switch {
	case ok && (timersIn == 0 || time.Until(deadline) < timersIn):
		alarm.Reset(time.Until(deadline))
	case timersIn > 0:
		alarm.Reset(timersIn)
	default:
		alarm.Stop()
	}
}

func (l *Leader) running() bool { return l.epoch != nil && l.epoch.ctx.Err() == nil }
