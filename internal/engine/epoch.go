package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
)

// epoch is the leader's work between one recovery and the next.
type epoch struct {
	*Engine
	leader    *leader
	id        batch.Epoch
	first     batch.TxID
	journal   *journal.Journal
	history   history.History
	reached   map[string]map[string][]byte // By source, as in [batch.Resume].
	caution   caution
	moved     []state.Change // The positions of the batch that is being committed.
	positions []map[string][]byte
	layout    layout
	crew      crew

	ctx    context.Context
	cancel context.CancelFunc
	begun  chan struct{} // Closed once the leader's loop knows of it.
	work   sync.WaitGroup
	ended  tasks.Once

	// Sinks outlast a failure until the next recovery, and then finish the write in
	// hand. Otherwise a step that keeps failing would keep committed output from them.
	sinkCtx     context.Context
	cancelSinks context.CancelFunc
	sinkWork    sync.WaitGroup
	closed      chan struct{} // When the next recovery begins.

	sightings sightings

	// Only the leader's loop touches these.
	batches  map[batch.TxID]*prepared // Those in flight.
	readings []reading                // The last of each reader.
	clocks   []*clock
	dryAt    int64             // When a drain had read all its input, or zero.
	tasks    []int             // In each stage.
	claims   map[[2]string]int // The reader of each source's partition.

	orders     chan order
	ticks      chan posted
	commits    chan *prepared
	flush      chan struct{} // Closed for a clean end.
	grown      chan struct{} // The journal has changed.
	news       chan struct{} // The workers should have a notice.
	catchesUp  atomic.Uint64 // The txid whose commit ends the last backlog, or MaxUint64 if it has yet to be cut.
	pausing    tasks.Lock
	paused     atomic.Bool
	deliverers []*deliverer
	refused    *refused
	intakes    map[string]*intake
	storm      winding
}

func newEpoch(ctx context.Context, l *leader, lay layout, journal *journal.Journal, history history.History, positions []map[string][]byte) (*epoch, error) {
	head := journal.Head()
	e := &epoch{
		Engine:    l.Engine,
		leader:    l,
		id:        head.Epoch,
		first:     head.Commit.TxID + 1,
		journal:   journal,
		history:   history,
		positions: positions,
		layout:    lay,
		closed:    make(chan struct{}),
		intakes:   map[string]*intake{},
		begun:     make(chan struct{}),
		batches:   map[batch.TxID]*prepared{},
		readings:  make([]reading, l.program.firstReader(len(l.program.Sources), &lay)),
		claims:    map[[2]string]int{},
		orders:    make(chan order, l.mostOrders()),
		ticks:     make(chan posted, 3*len(l.program.Clocks)*l.mostOrders()), // A batch has at most three for each clock.
		commits:   make(chan *prepared, 1),
		flush:     make(chan struct{}),
		news:      make(chan struct{}, 1),
		grown:     make(chan struct{}, 1),
	}
	catalog, err := state.ReadCatalog(head)
	if err != nil {
		return nil, err
	}
	e.paused.Store(catalog.Paused)
	for i, sink := range e.program.Sinks {
		e.deliverers = append(e.deliverers, &deliverer{epoch: e, sink: sink, meter: &e.meters.sinks[i], more: make(chan struct{}, 1)})
	}
	e.refused = &refused{epoch: e, committed: map[string]setAside{}}
	if i := slices.IndexFunc(e.program.Sources, func(s Source) bool { return s.Name == refusedName }); i >= 0 {
		e.refused.reader = e.program.firstReader(i, &lay)
		if err := e.refused.note(positions[i]); err != nil {
			return nil, err
		}
	}
	for _, stage := range e.program.Plan.Stages {
		e.tasks = append(e.tasks, len(lay.homes(stage)))
	}
	for _, homes := range lay.partHomes(e.program.Parts) {
		e.storm.running += len(homes)
	}
	if err := cmp.Or(e.openClocks(ctx), e.openIntakes(ctx)); err != nil {
		return nil, err
	}
	e.ctx, e.cancel = context.WithCancel(ctx)
	e.sinkCtx, e.cancelSinks = context.WithCancel(ctx)
	return e, nil
}

// mostOrders bounds the orders that can be waiting: two for each batch in flight.
func (e *Engine) mostOrders() int { return 2*e.cfg.InFlight + 2 }

func (e *epoch) start() {
	close(e.begun)
	e.spawn(&e.work, func() error {
		err := <-e.crew.own.failure
		return e.blame(e.crew.own.culprit(err), err)
	})
	for _, f := range e.crew.followers {
		e.spawn(&e.work, func() error {
			<-f.broken.Done()
			return context.Cause(f.broken)
		})
	}
	if len(e.crew.followers) > 0 || e.program.Storm != nil {
		e.spawn(&e.work, e.keepInTouch)
	}
	e.spawn(&e.work, e.commit)
	e.spawn(&e.work, e.fold)
	nudge(e.grown)
	for _, d := range e.deliverers {
		e.spawn(&e.sinkWork, d.run)
	}
	for _, in := range e.intakes {
		e.spawn(&e.sinkWork, in.run)
	}
}

func (e *epoch) spawn(group *sync.WaitGroup, work func() error) {
	group.Go(func() {
		if err := work(); err != nil {
			e.tell(func(l *leader) { l.fail(e.id, err) })
		}
	})
}

// tell has the leader's loop run an event, unless the epoch has ended by then.
func (e *epoch) tell(event func(*leader)) {
	select {
	case <-e.begun:
	case <-e.ctx.Done():
		return
	}
	e.leader.post(e.ctx, func() {
		if e.ctx.Err() == nil {
			event(e.leader)
		}
	})
}

func (e *epoch) closing() bool {
	select {
	case <-e.closed:
		return true
	default:
		return false
	}
}

// await waits for the goroutines of an epoch that has been cancelled, if there is one.
func (e *epoch) await() {
	if e == nil {
		return
	}
	e.ended.Do(func() {
		close(e.closed)
		e.awaitGroup(&e.sinkWork)
		if e.cancelSinks(); !e.awaitGroup(&e.work) || !e.awaitGroup(&e.sinkWork) {
			e.leaveBehind()
		}
		if e.crew.own != nil {
			e.crew.own.await()
		}
	})
}

// prepared collects what a batch has for the store.
type prepared struct {
	commit  batch.Commit
	changes []operator.Change
	records int
	letters operator.Letters
	began   time.Time

	// The rest is for the clocks.
	size       int
	cutAt      int64 // Silence is measured up to here: what comes later is in later batches.
	cut, final bool
	left       []left
	finished   []int // The tasks of each stage that have.
	timings    map[string]*timing
}

// commit stores each batch that the leader hands over. In between, it checks
// that the store is still this epoch's.
func (e *epoch) commit() error {
	ctx, store := e.meters.store.Watch(e.ctx)
	for {
		select {
		case b := <-e.commits:
			changes := operator.InSourceOrder(b.changes)
			var seen []state.Change
			if b.commit.TxID == e.first {
				seen = state.SeenChanges(e.journal.Head())
				changes = slices.Concat(seen, changes, state.PositionChanges(state.HistorySource, e.history.Rows()))
			}
			e.moved = nil
			for _, c := range changes {
				if c.Table.Kind == state.Positions {
					e.moved = append(e.moved, c)
				}
			}
			store.Start()
			stored, err := e.journal.Commit(ctx, b.commit, changes)
			store.Stop()
			if err == nil {
				err = e.announce(func(n *notice) { n.Commit, n.Moved = b.commit, e.moved })
			}
			if err != nil {
				return err
			}
			e.journal.Publish(stored)
			e.annals.commit(b.commit.TxID, b.records, time.Since(b.began), b.letters)
			e.feed.publish(b.commit, changes)
			if err := e.refused.observe(b.changes); err != nil {
				return err
			}
			e.tell(func(l *leader) {
				l.records += int64(b.records)
				l.relax(b.letters.Count)
				l.machine.Committed(time.Now(), batch.Attempt{TxID: b.commit.TxID, Epoch: e.id})
			})
			nudge(e.grown)
			for _, d := range e.deliverers {
				nudge(d.more)
			}
			if len(seen) > 0 {
				if err := e.dropSightings(); err != nil {
					return err
				}
			}
		case <-time.After(time.Second):
			if err := store.Time(func() error { return e.journal.Verify(e.ctx) }); err != nil {
				return err
			}
		case <-e.ctx.Done():
			return nil
		}
	}
}
