package engine

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/leader"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// Config is a program's settings, with the store and the cluster to run it on.
type Config struct {
	program.Settings
	Ledger state.Ledger
	// The rest is zero for a lone process. Address is this worker's on the network, and Build names its code.
	Registry       cluster.Registry
	Network        Network
	Address, Build string
}

// Engine is a running program. It is safe for concurrent use.
type Engine struct {
	// Reads answers from committed state, and LastCommit is the last commit that it can see.
	Reads      *reads.Reader
	LastCommit *reads.LastCommit
	// Leader takes commands and events to whichever worker leads.
	Leader *leader.Client
	// Stop asks this worker for a clean end.
	Stop func()

	cfg        Config
	program    *program.Program
	self       cluster.Member
	membership cluster.Membership // Set before any call is served.
	monitor    *monitor.Monitor
	worker     *worker.Worker
	feed       *reads.Feed
	vetter     *cluster.Vetter
	leading    atomic.Pointer[leader.Leader]

	life    context.Context // Ends with the engine. Cancelling it is like a crash.
	leaving context.Context // Ends with life, or earlier when Stop is called.
	stop    chan struct{}   // Closed by Stop alone, so that a leader never takes the end of life for a clean end.
	started func()
	done    chan struct{}
	err     error // Set before done is closed, as is left.
	left    bool
}

// Start runs a program until it is stopped, drained or has failed, or ctx ends.
// It returns once the tables can be read, and each sink has been tried.
func Start(ctx context.Context, p *program.Program, cfg Config) (*Engine, error) {
	if chance, ok := program.ChanceOf(ctx); ok {
		cfg.Chance = chance
	}
	started := make(chan struct{})
	life, end := context.WithCancel(ctx)
	e := &Engine{cfg: cfg, program: p, life: life, stop: make(chan struct{}), done: make(chan struct{})}
	var leave context.CancelFunc
	e.leaving, leave = context.WithCancel(life)
	e.Stop = sync.OnceFunc(func() {
		leave()
		close(e.stop)
	})
	e.started = sync.OnceFunc(func() { close(started) })
	e.self = cluster.Member{ID: fmt.Sprintf("%08x", uint32(cfg.Random())), Address: cfg.Address, Tasks: cfg.Parallelism}
	if cfg.Clustered() {
		e.self.Build = cfg.Build + "-" + p.Fingerprint(cfg.Drain)
	}
	e.wire(ctx)

	go e.monitor.Run(life)
	go func() {
		defer close(e.done)
		defer e.Reads.Close()
		e.err = e.run()
		end()
		if s := e.worker.Settled(); s != nil {
			s.Wait()
		}
	}()
	select {
	case <-started:
	case <-e.done:
	}
	if !wait.Closed(started) && e.err != nil {
		return nil, e.err
	}
	return e, nil
}

// wire makes the parts that last as long as the engine.
func (e *Engine) wire(ctx context.Context) {
	settings := &e.cfg.Settings
	ledger := e.cfg.Ledger
	e.monitor = monitor.New(e.program.Topology, settings, e.self)
	e.LastCommit = reads.NewLastCommit(e.done)
	e.feed = reads.NewFeed()
	_, groups := state.Split(ledger)
	e.worker = worker.New(worker.Config{
		Settings: settings, Program: e.program, Self: e.self, Ledger: ledger, Groups: groups, Peers: e.cfg.Network,
		Monitor: e.monitor, LastCommit: e.LastCommit,
		Life: e.life, Leaving: e.leaving, Following: e.started,
	})
	e.Reads = reads.New(ctx, reads.Config{
		Settings: settings, Views: views{e}, Feed: e.feed, Stopped: e.done,
		Ledger: ledger, Tables: e.program.Tables(), Catalog: e.program.Catalog, Overflows: e.program.Overflows,
	})
	e.Leader = &leader.Client{
		Settings: settings, Program: e.program, Locator: locator{e}, Peers: e.cfg.Network, Progress: e.worker.Progress(), Stopped: e.done,
	}
	e.vetter = &cluster.Vetter{
		Self: e.self, Peers: e.cfg.Network, Store: settings.Store, Head: ledger.Head, Input: e.program, Patience: settings.Patience,
		View: func() (cluster.View, <-chan struct{}) { return e.membership.View() },
	}
}

// lead runs this worker as the leader, until it stops or is replaced.
func (e *Engine) lead() leader.Outcome {
	l := leader.New(leader.Config{
		Settings: &e.cfg.Settings, Program: e.program, Ledger: e.cfg.Ledger,
		Worker: e.worker, Monitor: e.monitor, Feed: e.feed, LastCommit: e.LastCommit,
		Self: e.self, Membership: e.membership, Peers: e.cfg.Network, Vet: e.vetter.Check, Started: e.started,
	})
	e.leading.Store(l)
	defer e.leading.Store(nil)
	return l.Run(e.life, e.stop)
}

// Wait returns why the program ended, once it has.
func (e *Engine) Wait() error {
	<-e.done
	return e.err
}

// Health returns how the program is doing.
func (e *Engine) Health() monitor.Health {
	h := e.monitor.Health()
	last, _ := e.LastCommit.Get()
	if e.leading.Load() == nil {
		h.TxID = max(h.TxID, last.TxID)
	}
	if wait.Closed(e.done) {
		h.Stopped = true
		h.Trouble = cmp.Or(e.err, h.Trouble)
		h.Left = e.left
		h.Held = false
		return h
	}
	_, out := views{e}.Current()
	h.Trouble = cmp.Or(out, h.Trouble, e.membership.Trouble())
	h.Ready = out == nil && e.leaving.Err() == nil
	return h
}

// Metrics returns this worker's metrics. It asks no other worker, so it works even when the cluster does not.
func (e *Engine) Metrics() query.Metrics {
	m := e.monitor.Metrics()
	m.Leader = e.Leader.OwnStatus(e.life)
	return m
}
