package reads

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/backfill"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/state"
)

// View is the tables as one worker can read them in one epoch. It stays readable after the epoch has ended.
type View struct {
	Epoch  batch.Epoch
	Layout *cluster.Layout
	// Self is this worker's number in the layout, and Cache has its shards.
	Self  int
	Cache *cache.Cache
	Peers Peers
	// Overflows has that of each table which has one.
	Overflows map[state.TableID]*operator.Overflow
	// Filled keeps callers from a derived table that is not complete.
	Filled backfill.Gate
	// Journal is nil on a follower.
	Journal *journal.Journal
	// Deposed is set on the leader, and is closed once it no longer leads.
	Deposed <-chan struct{}
}

// Views is where a [Reader] finds its views.
type Views interface {
	// Current returns the newest view, or why this worker cannot answer reads.
	Current() (*View, error)
	// In returns the view of an epoch, or [state.ErrOvertaken].
	In(batch.Epoch) (*View, error)
}

// Config is what a [Reader] needs.
type Config struct {
	*program.Settings
	Views Views
	Feed  *Feed
	// These four are for reading the store directly, once a worker of a cluster has ended.
	Ledger    state.Ledger
	Tables    []state.TableID
	Catalog   state.Catalog
	Overflows map[state.TableID]*operator.Overflow
	// Stopped is closed once the worker has ended.
	Stopped <-chan struct{}
}

// Reader answers the reads of one worker's callers. It is safe for concurrent use.
type Reader struct {
	cfg      Config
	snapshot atomic.Pointer[View]
	queries  chan struct{} // A semaphore, with an element for each running query.
	locals   localsPool
}

// New returns a reader. The per-task values of queries are set up under ctx.
func New(ctx context.Context, cfg Config) *Reader {
	r := &Reader{cfg: cfg, queries: make(chan struct{}, mostQueries)}
	r.locals.ctx, r.locals.cancel = context.WithCancel(ctx)
	r.locals.onError = cfg.LogClose
	return r
}

// Close tears down the per-task values that are kept for later queries. Reads still work.
func (r *Reader) Close() { r.locals.close() }

func (r *Reader) stopped() bool { return wait.Closed(r.cfg.Stopped) }

// Get returns the value of each encoded key, or nil, as of one commit. It fails
// with [batch.ErrTooLarge] once the values have more than mostBytes.
func (r *Reader) Get(ctx context.Context, table state.TableID, keys [][]byte, mostBytes int) (txid batch.TxID, values [][]byte, err error) {
	txid, err = r.pin(ctx, func(v *View, txid batch.TxID) (_ bool, err error) {
		if err = v.Filled.Check(table, txid); err == nil {
			values, err = v.lookUp(ctx, LookUp{table, txid, keys, mostBytes})
		}
		return true, err
	})
	return txid, values, err
}

// At runs a read of any tables as of one commit. It may run it again.
func (r *Reader) At(ctx context.Context, read func(operator.Snapshot) error) error {
	_, err := r.pin(ctx, func(v *View, txid batch.TxID) (bool, error) {
		return true, read(operator.Snapshot{Read: v.readFilled, TxID: txid})
	})
	return err
}

// pin runs a read at the last published txid, and returns that txid. Until the read has returned, the cache of
// every worker keeps the values of that txid. It retries as retry does.
func (r *Reader) pin(ctx context.Context, read func(*View, batch.TxID) (repeatable bool, _ error)) (txid batch.TxID, err error) {
	err = r.retry(ctx, func(v *View) (bool, error) {
		var unpin func()
		txid, unpin = v.Cache.Pin()
		defer unpin()
		return read(v, txid)
	})
	return txid, err
}

// retry runs a read against the newest view. If the read says that it is repeatable, it starts again whenever a
// fold or a recovery gets in its way. It gives up on an unreachable worker after the time that the cluster needs
// to replace it.
func (r *Reader) retry(ctx context.Context, read func(*View) (repeatable bool, _ error)) error {
	var giveUp time.Time
	for failures := 0; ; failures++ {
		stopped := r.stopped()
		v, err := r.view(ctx, stopped)
		if err != nil {
			return err
		}
		repeatable, err := read(v)
		switch {
		case !repeatable || stopped && !r.cfg.Clustered():
			return err
		case errors.Is(err, state.ErrOvertaken) || errors.Is(err, state.ErrDiverged):
			r.snapshot.CompareAndSwap(v, nil)
		case !errors.Is(err, cluster.ErrUnreached):
			return err
		case giveUp.IsZero():
			giveUp = time.Now().Add(2 * r.cfg.Patience)
		case time.Now().After(giveUp):
			return err
		}
		if err := wait.Sleep(ctx, readBackoff.After(failures)); err != nil {
			return err
		}
	}
}

var readBackoff = retry.Backoff{First: time.Millisecond, Most: 100 * time.Millisecond}

func (r *Reader) view(ctx context.Context, stopped bool) (*View, error) {
	if v, err := r.cfg.Views.Current(); !stopped || !r.cfg.Clustered() && err == nil {
		return v, err
	}
	if v := r.snapshot.Load(); v != nil {
		return v, nil
	}
	for {
		v, err := r.viewOfStore(ctx)
		if err == nil {
			r.snapshot.Store(v)
		}
		if !errors.Is(err, state.ErrDiverged) {
			return v, err
		}
	}
}

// viewOfStore is for a worker that has ended. It has no peers, so it reads as the only one.
func (r *Reader) viewOfStore(ctx context.Context) (*View, error) {
	head, err := r.cfg.Ledger.Head(ctx)
	if err != nil {
		return nil, err
	}
	j, unfolded, err := journal.Recover(ctx, r.cfg.Ledger, head, r.cfg.Tables...)
	if err != nil {
		return nil, err
	}
	positions, err := state.ReadPositions(ctx, r.cfg.Ledger, head, state.FillSource)
	if err != nil {
		return nil, err
	}
	fill, err := backfill.ProgressOf(head, positions)
	if err != nil {
		return nil, err
	}
	cfg := cache.Config{Tables: r.cfg.Tables, Budget: r.cfg.CacheBytes}
	for shard := range cfg.Shards {
		cfg.Shards[shard] = true
	}
	c, err := cache.New(ctx, r.cfg.Ledger, head, cfg)
	for i := 0; i < len(unfolded) && err == nil; i++ {
		err = c.Load(unfolded[i])
	}
	alone := &cluster.Layout{Workers: make([]cluster.Member, 1)}
	filled := backfill.NewGate(head, fill.Pending(), r.cfg.Catalog)
	return &View{Epoch: head.Epoch, Layout: alone, Cache: c, Overflows: r.cfg.Overflows, Filled: filled, Journal: j}, err
}
