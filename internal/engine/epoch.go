package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/state"
)

// grace is how long an epoch's goroutines get to end. One that hangs in a user's
// function is then left behind. It can do no harm: its reports are ignored, no
// reader sees what it prepares, and the store refuses its epoch.
const grace = 5 * time.Second

// epoch is all the work between one recovery and the next.
type epoch struct {
	*Engine
	id        batch.Epoch
	first     batch.TxID
	journal   *state.Journal
	history   state.History
	reach     *reach
	positions []map[string][]byte

	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup
	ended  sync.Once

	// Sinks outlast a failure until the next recovery, and then finish the write in
	// hand. Otherwise a step that keeps failing would keep committed output from them.
	sinkCtx     context.Context
	cancelSinks context.CancelFunc
	sinkWork    sync.WaitGroup
	closing     atomic.Bool

	batches    map[batch.TxID]*prepared // Those in flight. Only the leader's loop touches it.
	orders     chan order
	commits    chan *prepared
	flush      chan struct{} // Closed for a clean end.
	grown      chan struct{} // The journal has changed.
	backlogged atomic.Bool   // The last cut left input behind.
	deliverers []*deliverer
	refused    *refused
}

func newEpoch(e *Engine, journal *state.Journal, history state.History, positions []map[string][]byte) (*epoch, error) {
	ep := &epoch{
		Engine:    e,
		id:        journal.Head().Epoch,
		first:     journal.Head().Commit.TxID + 1,
		journal:   journal,
		history:   history,
		positions: positions,
		reach:     newReach(e.program.Sources, positions),
		batches:   map[batch.TxID]*prepared{},
		orders:    make(chan order, e.mostOrders()),
		commits:   make(chan *prepared, 1),
		flush:     make(chan struct{}),
		grown:     make(chan struct{}, 1),
	}
	for _, sink := range e.program.Sinks {
		ep.deliverers = append(ep.deliverers, &deliverer{epoch: ep, sink: sink, more: make(chan struct{}, 1)})
	}
	ep.refused = &refused{epoch: ep, committed: map[string]setAside{}}
	if i := slices.IndexFunc(e.program.Sources, func(s Source) bool { return s.Name == refusedName }); i >= 0 {
		ep.refused.source = i
		return ep, ep.refused.note(positions[i])
	}
	return ep, nil
}

// mostOrders bounds the orders that can be waiting: two for each batch in flight.
func (e *Engine) mostOrders() int { return 2*e.cfg.InFlight + 2 }

func (e *epoch) start(ctx context.Context) {
	e.ctx, e.cancel = context.WithCancel(ctx)
	e.sinkCtx, e.cancelSinks = context.WithCancel(ctx)
	tasks := e.topology().Run(e.ctx)
	e.work.Go(func() { <-tasks.Done() })
	e.spawn(&e.work, func() error {
		<-tasks.Stopping()
		return tasks.Err()
	})
	e.spawn(&e.work, e.commit)
	e.spawn(&e.work, e.fold)
	nudge(e.grown)
	for _, d := range e.deliverers {
		e.spawn(&e.sinkWork, d.run)
	}
}

func (e *epoch) spawn(group *sync.WaitGroup, work func() error) {
	group.Go(func() {
		if err := work(); err != nil {
			e.tell(func(l *leader) { l.machine.Failed(time.Now(), e.id, err) })
		}
	})
}

// tell has the leader's loop run an event, unless the epoch has ended by then.
func (e *epoch) tell(event func(*leader)) {
	e.post(e.ctx, func(l *leader) {
		if e.ctx.Err() == nil {
			event(l)
		}
	})
}

// await waits for the goroutines of an epoch that has been cancelled, if there is one.
func (e *epoch) await() {
	if e == nil {
		return
	}
	e.ended.Do(func() {
		e.closing.Store(true)
		e.awaitGroup(&e.sinkWork)
		if e.cancelSinks(); !e.awaitGroup(&e.work) || !e.awaitGroup(&e.sinkWork) {
			e.cfg.Logger.Warn("leaving behind a call that does not return: a function that can block should watch its context")
		}
	})
}

func (e *epoch) awaitGroup(group *sync.WaitGroup) (ended bool) {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(min(grace, e.cfg.Timeout)):
		return false
	}
}

// prepared collects what a batch has for the store.
type prepared struct {
	commit  batch.Commit
	changes []operator.Change
	records int
	after   []func()
}

// commit stores each batch that the leader hands over. In between, it checks
// that the store is still this epoch's.
func (e *epoch) commit() error {
	for {
		select {
		case b := <-e.commits:
			changes := operator.InSourceOrder(b.changes)
			if b.commit.TxID == e.first {
				changes = append(changes, e.history.Changes()...)
			}
			if err := e.journal.Commit(e.ctx, b.commit, changes); err != nil {
				return err
			}
			for _, f := range b.after {
				f()
			}
			e.reach.observe(changes)
			e.feed.publish(b.commit, changes)
			if err := e.refused.observe(b.changes); err != nil {
				return err
			}
			e.tell(func(l *leader) {
				l.records += int64(b.records)
				l.machine.Committed(time.Now(), batch.Attempt{TxID: b.commit.TxID, Epoch: e.id})
			})
			nudge(e.grown)
			for _, d := range e.deliverers {
				nudge(d.more)
			}
		case <-time.After(time.Second):
			if err := e.journal.Verify(e.ctx); err != nil {
				return err
			}
		case <-e.ctx.Done():
			return nil
		}
	}
}
