package engine_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/engine"
	"github.com/tine/tine/internal/leader"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/programtest"
	"github.com/tine/tine/internal/rpc"
	"github.com/tine/tine/internal/rpc/rpctest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

var must = programtest.Must

func alone(ledger state.Ledger, seed uint64) engine.Config {
	return engine.Config{Settings: *programtest.Settings(seed), Ledger: ledger}
}

func start(ctx context.Context, t *testing.T, c *programtest.Copy, cfg engine.Config) *engine.Engine {
	t.Helper()
	e, err := engine.Start(ctx, c.Program(t), cfg)
	must(t, err)
	t.Cleanup(func() { _ = e.Wait() })
	return e
}

func command(t *testing.T, e *engine.Engine, verb leader.Verb) query.Status {
	t.Helper()
	status, err := e.Leader.Command(t.Context(), leader.Command{Verb: verb})
	must(t, err)
	return status
}

// The bubble also fails the test if a goroutine outlives the engine.
func TestAnEngineIsReadyFromItsStartUntilItStops(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		c := &programtest.Copy{Lines: []string{"a", "b", "c"}}
		e := start(t.Context(), t, c, alone(programtest.Ledger(t), 1))
		if h := e.Health(); !h.Ready || h.Stopped {
			t.Errorf("at the start: %+v", h)
		}
		command(t, e, leader.CatchUp)
		e.Stop()
		must(t, e.Wait())
		if h := e.Health(); h != (monitor.Health{TxID: 2, Records: 3, Stopped: true}) {
			t.Errorf("at the end: %+v", h)
		}
		if _, err := e.LastCommit.Await(t.Context(), 3); !errors.Is(err, cluster.ErrStopped) {
			t.Errorf("a wait for a commit that will never come got %v", err)
		}
	})
}

func TestAnEngineGoesOnWhereACrashLeftOff(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		ledger := programtest.Ledger(t)
		ctx, crash := context.WithCancel(t.Context())
		c := &programtest.Copy{Lines: strings.Fields("a b c d e f g h i"), Committed: crash}
		if e, err := engine.Start(ctx, c.Program(t), alone(ledger, 1)); err == nil && !errors.Is(e.Wait(), context.Canceled) {
			t.Errorf("the crash ended it with %v", e.Wait())
		}
		cfg := alone(ledger, 2)
		cfg.Drain = true
		e := start(t.Context(), t, c, cfg)
		must(t, e.Wait())
		if !slices.Equal(c.Output(), c.Lines) || !e.Health().Drained {
			t.Errorf("the sink has %q, and the health is %+v", c.Output(), e.Health())
		}
	})
}

func TestAProgramThatDoesNotFitDisturbsNoOther(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		ledger := programtest.Ledger(t)
		c := &programtest.Copy{Lines: []string{"a"}}
		command(t, start(t.Context(), t, c, alone(ledger, 1)), leader.CatchUp)
		before, err := ledger.Head(t.Context())
		must(t, err)

		renamed := c.Program(t)
		renamed.Catalog.Sources = []string{"other"}
		listed := &registry{}
		clustered := alone(shared{ledger}, 2)
		clustered.Patience = time.Second
		clustered.Registry = listed
		for _, cfg := range []engine.Config{alone(ledger, 2), clustered} {
			if _, err := engine.Start(t.Context(), renamed, cfg); !errors.Is(err, batch.ErrMismatch) {
				t.Errorf("got %v", err)
			}
		}
		clustered.Ledger = ledger
		if _, err := engine.Start(t.Context(), c.Program(t), clustered); !errors.Is(err, batch.ErrInvalid) {
			t.Errorf("a cluster on a file got %v", err)
		}
		if after, err := ledger.Head(t.Context()); err != nil || after.Epoch != before.Epoch || len(listed.workers) > 0 {
			t.Errorf("the epoch went from %v to %v (%v), and the registry has %v", before.Epoch, after.Epoch, err, listed.workers)
		}
	})
}

// shared passes a file off as a store that a cluster can use.
type shared struct{ state.Ledger }

func (s shared) Traits() state.Traits {
	traits := s.Ledger.Traits()
	traits.Shared = true
	return traits
}

// registry lists workers in memory. It keeps no assignment.
type registry struct {
	mu      sync.Mutex
	workers []cluster.Member
	changed chan struct{}
}

func (r *registry) set(self cluster.Member, listed bool) (empty bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.workers = slices.DeleteFunc(slices.Clone(r.workers), func(m cluster.Member) bool { return m == self })
	if listed {
		r.workers = append(r.workers, self)
	}
	if r.changed != nil {
		close(r.changed)
	}
	r.changed = make(chan struct{})
	return len(r.workers) == 0
}

func (r *registry) Join(_ context.Context, _ string, self cluster.Member) (cluster.Membership, error) {
	r.set(self, true)
	return membership{r, self}, nil
}

type membership struct {
	*registry
	self cluster.Member
}

func (m membership) View() (cluster.View, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return cluster.View{Workers: m.workers}, m.changed
}

func (membership) Evict(context.Context, cluster.Member) (bool, error) { return false, nil }

func (membership) Assign(cluster.Assignment) {}
func (membership) Trouble() error            { return nil }
func (m membership) Resign()                 { m.set(m.self, true) }
func (m membership) Leave() bool             { return m.set(m.self, false) }

// startPair returns a leader and its follower, on a topology that is paused before it has read anything.
func startPair(t *testing.T, c *programtest.Copy) (first, second *engine.Engine) {
	ledger := shared{programtest.Ledger(t)}
	head, err := ledger.Fence(t.Context(), 1)
	must(t, err)
	must(t, ledger.Alter(t.Context(), head.Epoch, state.Catalog{Paused: true}.Encode(), nil))
	listed := &registry{}
	join := func(seed uint64) *engine.Engine {
		cfg := alone(ledger, seed)
		cfg.Patience = 10 * time.Second
		cfg.Registry = listed
		transport, _, address := rpctest.Listen(t, cfg.Patience)
		cfg.Network, cfg.Address = rpc.Peers{Transport: transport}, address
		return start(t.Context(), t, c, cfg)
	}
	return join(1), join(2)
}

func TestTwoWorkersShareBatchesAndStopTogether(t *testing.T) {
	// The third line goes to a task of the follower, and comes back as output. It is over the limit of both servers.
	c := &programtest.Copy{Lines: []string{"a", "b", strings.Repeat("c", 5<<20), "d", "e"}}
	first, second := startPair(t, c)
	command(t, second, leader.Resume)
	command(t, second, leader.CatchUp)
	if !slices.Equal(c.Output(), c.Lines) {
		t.Errorf("the sink has %.5q", c.Output())
	}
	if stage := second.Metrics().Components[1]; stage.Records.Total != 2 {
		t.Errorf("the follower has taken %d records, want 2", stage.Records.Total)
	}
	command(t, first, leader.StopAll)
	must(t, errors.Join(first.Wait(), second.Wait()))
}

func TestAFollowerTakesOverFromALeaderThatLeaves(t *testing.T) {
	c := &programtest.Copy{Lines: []string{"a", "b", "c"}}
	first, second := startPair(t, c)
	first.Stop()
	must(t, first.Wait())
	command(t, second, leader.Resume)
	command(t, second, leader.CatchUp)
	if !slices.Equal(c.Output(), c.Lines) || !first.Health().Left {
		t.Errorf("the sink has %q, and the health of the old leader is %+v", c.Output(), first.Health())
	}
}
