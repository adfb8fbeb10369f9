package trident

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/engine"
	"github.com/tine/tine/internal/leader"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/shell"
	"github.com/tine/tine/state"
)

// Handle is a running topology. It is safe for concurrent use.
type Handle struct {
	topology *Topology
	queries  map[*Topology]*reads.Query
	served   served
	catalog  state.Catalog
	store    state.Store
	name     string
	engine   *engine.Engine
}

// Start runs a topology in this process, from where its last commit left off. It
// returns once the tables can be read. It fails if the graph is wrong, or if what
// the store holds does not fit it.
//
// The topology runs until it is closed, is drained or fails. If ctx ends, it stops
// at once, as in a crash, and loses nothing. Close the store afterwards.
func Start(ctx context.Context, t *Topology, store state.Store, options ...Option) (*Handle, error) {
	c, s, err := t.compile(options)
	if err != nil {
		return nil, err
	}
	if err := t.checkCallTimes(s.Timeout); err != nil {
		return nil, err
	}
	if store == nil {
		return nil, batch.Errorf(batch.ErrInvalid, "the store is nil: open one with bolt.Open")
	}
	s.Name = s.name
	s.Ledger = store.Ledger(s.name)
	switch {
	case s.InboxOf == "":
	case s.InboxOf == s.name || len(t.inboxes) == 0:
		return nil, batch.Errorf(batch.ErrInvalid, "to read the inbox of %q, a topology needs an inbox, and another name: "+
			"give one with --name, or WithName", s.InboxOf)
	default:
		s.InboxLedger = store.Ledger(s.InboxOf)
	}
	s.Logger = s.Logger.With("topology", s.name)
	s.Store = store.String()
	s.Target = "--state " + shell.Quote(store.String()) + " --topology " + shell.Quote(s.name)
	e, err := engine.Start(ctx, c.program, s.Config)
	if err != nil {
		return nil, err
	}
	return &Handle{
		topology: t,
		queries:  c.queries,
		served:   served{maps.Clone(t.served.queries), maps.Clone(t.served.tables), maps.Clone(t.served.inboxes)},
		catalog:  c.program.Catalog,
		store:    store,
		name:     s.name,
		engine:   e,
	}, nil
}

// Wait waits for the topology to end, and returns why: nil after a drain or a Close.
func (h *Handle) Wait() error { return h.engine.Wait() }

// Close stops reading, commits the batches that are under way, and returns what [Handle.Wait] would. It waits for
// sinks for up to the batch timeout, and what they still lack is delivered at the next start. A worker of a cluster
// hands its part over to the others.
func (h *Handle) Close() error {
	h.engine.Stop()
	return h.engine.Wait()
}

// CatchUp waits until the sources have nothing more, and all that they had is
// committed and delivered. Input that never pauses keeps it waiting.
func (h *Handle) CatchUp(ctx context.Context) error {
	if h.topology.storm != nil {
		return batch.Errorf(batch.ErrInvalid, "spouts never catch up: start the topology with WithDrain, and Wait")
	}
	_, err := h.engine.Leader.Command(ctx, leader.Command{Verb: leader.CatchUp})
	if !errors.Is(err, cluster.ErrStopped) {
		return err
	}
	if err := h.Wait(); err != nil || h.Health().Drained {
		return err
	}
	return errors.New("the topology was closed before it caught up")
}

// Await waits until a txid is committed. Every read after that sees it or a later one.
// Meanwhile batches start as soon as there is input, whatever they cost.
func (h *Handle) Await(ctx context.Context, txid batch.TxID) error {
	if err := h.awaitCommit(ctx, txid); err != nil {
		return fmt.Errorf("waiting for txid %d: %w", txid, err)
	}
	return nil
}

func (h *Handle) awaitCommit(ctx context.Context, txid batch.TxID) error {
	for {
		committed, err := h.engine.LastCommit.Await(ctx, 0)
		if err != nil || committed >= txid {
			return err
		}
		// A leader that does not answer must not keep the caller from the commit of the next one.
		hurrying, cancel := context.WithCancel(ctx)
		go func() { _, _ = h.engine.Leader.Command(hurrying, leader.Command{Verb: leader.Hurry}) }()
		_, err = h.engine.LastCommit.Await(ctx, committed+1)
		cancel()
		if err != nil {
			return err
		}
	}
}

// Backup writes all that the topology has stored, as of one commit, while it goes on running. [state.Restore] loads
// it.
func (h *Handle) Backup(ctx context.Context, w io.Writer) (state.BackupInfo, error) {
	return state.Backup(ctx, h.store, h.name, w)
}

// Health says how a topology is doing.
type Health struct {
	// TxID is that of the last commit.
	TxID batch.TxID
	// Records counts the source records that have been committed since this leader began,
	// and Late all that ever came too late for a window or a join.
	Records, Late int64
	// Backlog and Lag estimate the bytes and the records that the sources have yet to read.
	Backlog, Lag int64
	// Undelivered says that a sink has yet to get some committed output.
	Undelivered bool
	// Held says that the sources are waiting for room in the journal or the cache,
	// and Paused for [Handle.Resume].
	Held, Paused bool
	// Ready says that this process can answer queries, and is not ending.
	Ready bool
	// Trouble is the failure that is being retried, or that stopped the topology.
	// It is nil while all is well.
	Trouble error
	// Stopped says that the topology has ended, and Drained that it finished a drain first.
	// Left says that only this worker has ended, and the cluster may go on.
	Stopped, Drained, Left bool
}

// Health returns how the topology is doing. It never waits.
func (h *Handle) Health() Health { return Health(h.engine.Health()) }

// Ready reports whether this process can answer queries, and is not ending.
func (h *Handle) Ready() bool { return h.Health().Ready }
