package leader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/backfill"
	"github.com/tine/tine/internal/delivery"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/state"
)

// epoch is the leader's work between one recovery and the next.
type epoch struct {
	cfg       *Config
	id        batch.Epoch
	journal   *journal.Journal
	history   history.History
	positions []map[string][]byte // Where each source began.
	placement *program.Placement
	careful   bool

	workers    *workers
	owners     *owners
	deliverers []*delivery.Deliverer
	refused    *delivery.Refused
	fill       backfill.Progress // As the epoch began.
	inboxes    map[string]openInbox
	jobs       jobs
	seen       seenPositions

	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup
	ended  wait.Once
	// Sinks and inboxes outlast ctx: see [delivery.Lifetime].
	closing       chan struct{}
	lastingCtx    context.Context
	cancelLasting context.CancelFunc
	lastingWork   sync.WaitGroup

	// These carry messages to the leader's loop.
	events  chan coordinator.Event
	reports chan worker.Report
	// These carry messages from the loop. Each has room for all that the loop may send, so it never blocks.
	orders             chan worker.Order
	ticks              chan eventtime.StageTick
	commits, publishes chan *prepared
	folds              chan struct{}
	urgency            atomic.Int32 // A [state.Urgency].

	// Only the leader's loop touches these.
	batches map[batch.TxID]*prepared // Those in flight.
	clocks  *eventtime.Clocks
	reads   []lastRead        // By reader.
	claims  map[[2]string]int // The reader of each source's partition.
}

// openEpoch sets up an epoch from a journal's last commit: its history, positions, clocks and sinks.
func openEpoch(ctx context.Context, cfg *Config, j *journal.Journal, r recovery) (_ *epoch, err error) {
	p := cfg.Program
	head := j.Head()
	e := &epoch{
		cfg:       cfg,
		id:        head.Epoch,
		journal:   j,
		placement: r.placement,
		careful:   r.careful,
		inboxes:   map[string]openInbox{},
		closing:   make(chan struct{}),
		events:    make(chan coordinator.Event),
		reports:   make(chan worker.Report),
		orders:    make(chan worker.Order, cfg.MostOrders()),
		ticks:     make(chan eventtime.StageTick, 3*len(p.Clocks)*cfg.MostOrders()), // A batch has at most three for each clock.
		commits:   make(chan *prepared, 1),
		publishes: make(chan *prepared, 1),
		folds:     make(chan struct{}, 1),
		batches:   map[batch.TxID]*prepared{},
		reads:     make([]lastRead, r.placement.FirstReader(len(p.Sources))),
		claims:    map[[2]string]int{},
	}
	e.owners = newOwners(cfg.groups(), r.placement.Active(), e.foldUrgency)
	if e.history, err = journal.ReadHistory(ctx, cfg.Ledger, head, r.seed); err != nil {
		return nil, err
	}
	for _, open := range []func(context.Context) error{e.openSources, e.openFill, e.openJobs, e.openClocks, e.openSinks} {
		if err := open(ctx); err != nil {
			return nil, err
		}
	}
	e.ctx, e.cancel = context.WithCancel(ctx)
	e.lastingCtx, e.cancelLasting = context.WithCancel(ctx)
	return e, nil
}

func (e *epoch) openSources(ctx context.Context) error {
	for _, source := range e.cfg.Program.Sources {
		positions, err := state.ReadPositions(ctx, e.cfg.Ledger, e.journal.Head(), source.Name)
		if err != nil {
			return err
		}
		e.positions = append(e.positions, positions)
		if source.Inbox == nil {
			continue
		}
		if err := e.openInbox(ctx, source, positions); err != nil {
			return fmt.Errorf("inbox %s: %w", source.Name, err)
		}
	}
	return nil
}

func (e *epoch) openClocks(ctx context.Context) (err error) {
	p := e.cfg.Program
	cfg := eventtime.Config{First: e.history.Present().First, Drain: e.cfg.Drain, Now: e.cfg.Now, Logger: e.cfg.Logger}
	cfg.Scan = func(table state.TableID, visit func(key, value []byte) error) error {
		return state.Scan(ctx, e.cfg.Ledger, e.journal.Head(), table, visit)
	}
	cfg.Readers = map[string]int{}
	for i, source := range p.Sources {
		cfg.Readers[source.Name] = e.placement.Readers(i)
	}
	for stage := range p.Plan.Stages {
		cfg.Tasks = append(cfg.Tasks, e.placement.Tasks(stage))
	}
	e.clocks, err = eventtime.Open(p.Clocks, cfg)
	return err
}

// positionsOf returns nil if the program has no such source.
func (e *epoch) positionsOf(source string) map[string][]byte {
	if i := slices.IndexFunc(e.cfg.Program.Sources, func(s program.Source) bool { return s.Name == source }); i >= 0 {
		return e.positions[i]
	}
	return nil
}

func (e *epoch) openFill(context.Context) (err error) {
	e.fill, err = backfill.ProgressOf(e.journal.Head(), e.positionsOf(state.FillSource))
	return err
}

func (e *epoch) openSinks(context.Context) (err error) {
	p := e.cfg.Program
	if e.refused, err = delivery.NewRefused(e.journal, e.positionsOf(state.RefusedSource)); err != nil {
		return err
	}
	for i, sink := range p.Sinks {
		e.deliverers = append(e.deliverers, delivery.New(delivery.Config{
			Settings: e.cfg.Settings,
			Sink:     sink,
			Journal:  e.journal,
			History:  e.history,
			Refused:  e.refused,
			Meter:    e.cfg.Monitor.Meter(p.SinkComponent(i)),
			Delivered: func(mark batch.TxID, healed bool) {
				e.tell(coordinator.Delivered{Epoch: e.id, Sink: i, Mark: mark, Healed: healed})
			},
			Failed: func(err error) {
				e.cfg.Monitor.Retrying(err.Error())
				e.tell(coordinator.DeliveryFailed{Epoch: e.id, Sink: i, Err: err})
			},
		}))
	}
	return nil
}

// setup returns what the workers are told. budget is as in [coordinator.Recover].
func (e *epoch) setup(reached map[string]map[string][]byte, budget int) worker.Setup {
	s := worker.Setup{
		Head: e.journal.Head(), Era: e.history.Present(), Layout: e.placement.Layout,
		Positions: e.positions, Careful: e.careful, Budget: budget * batchBudget, Fills: e.fill.Pending(),
	}
	for _, source := range e.cfg.Program.Sources {
		s.Reached = append(s.Reached, reached[source.Name])
	}
	return s
}

// join begins every worker's session.
func (e *epoch) join(roster suspects, deposed <-chan struct{}, setup worker.Setup, unfolded []state.Change) error {
	host := &worker.Host{Journal: e.journal, Deposed: deposed, Orders: e.orders, Ticks: e.ticks, Reports: e.reports, NoteCut: e.noteCut}
	host.GroupOrders = e.owners.orders
	host.Edits = e.jobs.edits
	host.Sources = map[string]operator.Source{state.RefusedSource: operator.NewSource[batch.KeptLetter](state.RefusedSource, e.refused)}
	host.Sources[state.FillSource] = operator.NewSource(state.FillSource, e.fill.Source(e.cfg.Program.Derived, e.page, e.cfg.Logger))
	for _, source := range e.cfg.Program.Sources {
		if source.Inbox != nil {
			host.Sources[source.Name] = source.Inbox.Typed(e.inboxes[source.Name].Log)
		}
	}
	e.workers = newWorkers(e.ctx, e.cfg, roster, &e.placement.Layout, e.journal.Paused)
	err := e.workers.join(setup, unfolded, host, &e.work)
	if e.workers.own == nil {
		return err
	}
	for _, ack := range e.workers.acks {
		e.journal.CountParts(ack.Replayed)
	}
	return cmp.Or(e.checkInboxes(), err)
}

// page is for the backfill, which is first read once every worker has joined.
func (e *epoch) page(ctx context.Context, table state.TableID, from []byte, limit int) (state.Page, error) {
	return e.workers.own.StoredPage(ctx, table, nil, from, limit)
}

// start runs the epoch's goroutines. The machine must know of the epoch first.
func (e *epoch) start() {
	e.sendTicks()
	e.spawn(&e.work, e.workers.awaitFailure)
	e.spawn(&e.work, e.workers.keepInTouch)
	e.spawn(&e.work, e.runCommitter)
	e.spawn(&e.work, e.runFolder)
	e.spawn(&e.work, e.runJobs)
	for _, d := range e.deliverers {
		e.spawn(&e.lastingWork, func() error { return d.Run(delivery.Lifetime{Epoch: e.ctx, Closing: e.closing, Calls: e.lastingCtx}) })
	}
	for _, in := range e.inboxes {
		e.spawn(&e.lastingWork, func() error { return in.run(e.lastingCtx, e.closing) })
	}
}

func (e *epoch) spawn(group *sync.WaitGroup, work func() error) {
	group.Go(func() {
		if err := work(); err != nil {
			e.tell(coordinator.Failed{Epoch: e.id, Err: err})
		}
	})
}

// tell passes an event to the leader's loop, unless the epoch ends first.
func (e *epoch) tell(event coordinator.Event) { send(e.ctx, e.events, event) }

// channels returns the channels that the leader's loop must receive from. They are nil if there is no epoch.
func (e *epoch) channels() (<-chan coordinator.Event, <-chan worker.Report, <-chan jobWork) {
	if e == nil {
		return nil, nil, nil
	}
	return e.events, e.reports, e.jobs.done
}

func (e *epoch) measure() coordinator.Measured {
	backlog := e.journal.Backlog()
	m := coordinator.Measured{JournalBytes: backlog.Bytes, Unfolded: backlog.Unfolded, Paused: e.journal.Paused()}
	m.Job = e.jobs.state()
	m.CacheFull = e.workers.full.Load()
	m.CacheEvicting = e.workers.evicting.Load()
	for _, sink := range e.cfg.Program.Sinks {
		m.Undelivered = append(m.Undelivered, e.journal.Kept(sink.Name))
	}
	return m
}

func (e *epoch) windDown() {
	e.workers.ending.Store(true)
	wait.Nudge(e.workers.news)
}

// wait waits for the goroutines of an epoch that has been cancelled, if there is one.
func (e *epoch) wait() {
	if e == nil {
		return
	}
	e.ended.Do(func() {
		grace := e.cfg.Grace()
		close(e.closing)
		wait.Group(&e.lastingWork, grace)
		e.cancelLasting()
		if !wait.Group(&e.work, grace) || !wait.Group(&e.lastingWork, grace) {
			e.cfg.LogLeftBehind()
		}
		if e.workers.own != nil {
			e.workers.own.Wait()
		}
	})
}
