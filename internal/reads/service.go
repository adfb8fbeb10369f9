package reads

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/state"
)

// Tables is what one worker reads from another. A call of another epoch fails with [state.ErrOvertaken].
type Tables interface {
	// Get returns the value of each key, or nil. The keys are of the callee's shards.
	Get(context.Context, batch.Epoch, LookUp) ([][]byte, error)
	// Changed is [cache.Table.Changed] on the callee's cache.
	Changed(context.Context, batch.Epoch, state.TableID, cache.Range) (state.Page, error)
	// Scan and Watch are those of the leader's [Reader]. They read at no earlier txid than seen.
	Scan(_ context.Context, _ batch.Epoch, _ state.TableID, seen batch.TxID, visit func(key, value []byte) error) (batch.TxID, error)
	Watch(_ context.Context, _ batch.Epoch, _ state.TableID, seen batch.TxID, yield func(Commit) error) error
}

// Peers reaches the tables of other workers.
type Peers interface {
	Tables(cluster.Member) Tables
}

func (v *View) peer(worker int) Tables { return v.Peers.Tables(v.Layout.Workers[worker]) }

// Service returns this worker's tables, for the others to read.
func (r *Reader) Service() Tables { return service{r} }

type service struct{ reader *Reader }

func (s service) Get(ctx context.Context, epoch batch.Epoch, l LookUp) ([][]byte, error) {
	v, err := s.reader.cfg.Views.In(epoch)
	if err != nil {
		return nil, err
	}
	if v.Cache.Table(l.Table) == nil { // A standby may ask for a table that is yet to be.
		return make([][]byte, len(l.Keys)), nil
	}
	unpin, err := v.Cache.PinAt(l.TxID)
	if err != nil {
		return nil, err
	}
	defer unpin()
	return v.lookUpHere(ctx, l)
}

func (s service) Changed(_ context.Context, epoch batch.Epoch, table state.TableID, of cache.Range) (state.Page, error) {
	v, err := s.reader.cfg.Views.In(epoch)
	if err != nil || v.Cache.Table(table) == nil { // As in Get.
		return state.Page{}, err
	}
	return v.Cache.Table(table).Changed(of)
}

func (s service) Scan(
	ctx context.Context, epoch batch.Epoch, table state.TableID, seen batch.TxID, visit func(key, value []byte) error,
) (batch.TxID, error) {
	v, err := s.reader.cfg.Views.In(epoch)
	if err != nil {
		return 0, err
	}
	return s.reader.scan(ctx, v, table, seen, visit)
}

func (s service) Watch(ctx context.Context, epoch batch.Epoch, table state.TableID, seen batch.TxID, yield func(Commit) error) error {
	v, err := s.reader.cfg.Views.In(epoch)
	if err != nil {
		return err
	}
	return s.reader.watch(ctx, v, table, seen, yield)
}
