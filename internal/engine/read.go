package engine

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/state"
)

// Get returns the value of each encoded key, or nil, as of one commit. It fails
// with [batch.ErrTooLarge] once the values have more than mostBytes.
func (e *Engine) Get(ctx context.Context, table state.TableID, keys [][]byte, mostBytes int) (txid batch.TxID, values [][]byte, err error) {
	err = e.read(ctx, func(s *shift) (_ bool, err error) {
		var unpin func()
		txid, unpin = s.cache.Pin()
		defer unpin()
		values, err = s.lookUp(ctx, lookUp{table, txid, keys, mostBytes})
		return true, err
	})
	return txid, values, err
}

// Page is [cache.Table.Page].
func (e *Engine) Page(ctx context.Context, table state.TableID, prefix, from []byte, limit int) (txid batch.TxID, rows state.Rows, next []byte, err error) {
	err = e.read(ctx, func(s *shift) (_ bool, err error) {
		txid, rows, next, err = s.cache.Table(table).Page(ctx, prefix, from, limit, func(w cache.Range) ([]state.Page, error) {
			parts := make([]state.Page, s.Layout.active())
			group, ctx := errgroup.WithContext(ctx)
			for worker := range parts {
				group.Go(func() (err error) {
					if worker == s.You {
						parts[worker], err = s.cache.Table(table).Changed(w)
					} else {
						parts[worker], err = ask[state.Page](ctx, e, s.Layout.Workers[worker], toPage, s.Head.Epoch, pageRequest{table, w})
					}
					return err
				})
			}
			return parts, group.Wait()
		})
		return true, err
	})
	return txid, rows, next, err
}

type pageRequest struct {
	Table  state.TableID
	Window cache.Range
}

func (e *Engine) pageForPeer(_ context.Context, epoch batch.Epoch, r pageRequest) (state.Page, error) {
	s, err := e.shiftIn(epoch)
	if err != nil || s.cache.Table(r.Table) == nil { // A standby may have a table that is yet to be.
		return state.Page{}, err
	}
	return s.cache.Table(r.Table).Changed(r.Window)
}

// read starts a read again at the newest commit, for as long as folds and recoveries get
// in its way and it may be repeated. A worker that is out of reach is given up after
// the time that the cluster needs to do without it.
func (e *Engine) read(ctx context.Context, read func(*shift) (repeatable bool, err error)) error {
	var giveUp time.Time
	for failures := 0; ; failures++ {
		stopped := e.stopped()
		s, err := e.readable(ctx, stopped)
		if err != nil {
			return err
		}
		repeatable, err := read(s)
		switch stale := errors.Is(err, state.ErrOvertaken) || errors.Is(err, state.ErrDiverged); {
		case !repeatable || stopped && !e.clustered():
			return err
		case stale:
			e.snapshot.CompareAndSwap(s, nil)
		case !errors.Is(err, errUnreached):
			return err
		case giveUp.IsZero():
			giveUp = time.Now().Add(2 * e.cfg.Cluster.Patience)
		case time.Now().After(giveUp):
			return err
		}
		if err := sleep(ctx, retry.Backoff{First: time.Millisecond, Most: 100 * time.Millisecond}.After(failures)); err != nil {
			return err
		}
	}
}

func (e *Engine) readable(ctx context.Context, stopped bool) (*shift, error) {
	if s := e.shift.Load(); !stopped || !e.clustered() && s != nil {
		return s, e.standing(s)
	}
	if s := e.snapshot.Load(); s != nil {
		return s, nil
	}
	// A worker that has ended has no peers, so it reads as the only one, from the store.
	for {
		head, err := e.cfg.Ledger.Head(ctx)
		if err != nil {
			return nil, err
		}
		s := &shift{Engine: e, briefing: briefing{Head: head, Layout: layout{Workers: []cluster.Worker{e.self}}}}
		var unfolded []state.Change
		if s.journal, unfolded, err = journal.Recover(ctx, e.cfg.Ledger, head, e.program.tables()...); err == nil {
			err = s.load(ctx, nil, handOut(unfolded))
		}
		if err == nil {
			e.snapshot.Store(s)
		}
		if !errors.Is(err, state.ErrDiverged) {
			return s, err
		}
	}
}
