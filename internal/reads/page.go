package reads

import (
	"context"
	"errors"
	"math"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/state"
)

// Page is [cache.Table.Page], over the caches of all workers.
func (r *Reader) Page(
	ctx context.Context, table state.TableID, prefix, from []byte, limit int,
) (txid batch.TxID, page state.Page, err error) {
	err = r.PageAt(ctx, table, prefix, from, limit, func(at operator.Snapshot, found state.Page) error {
		txid, page = at.TxID, found
		return nil
	})
	return txid, page, err
}

// PageAt passes a page to a function that may read more as of the same commit. It may call that again.
func (r *Reader) PageAt(
	ctx context.Context, table state.TableID, prefix, from []byte, limit int, use func(operator.Snapshot, state.Page) error,
) error {
	// No key is this long, so the rest cannot change the page. It would only make a request too large for a worker.
	prefix = prefix[:min(len(prefix), 2*batch.MaxKeySize)]
	from = from[:min(len(from), 2*batch.MaxKeySize)]
	_, err := r.pin(ctx, func(v *View, pinned batch.TxID) (bool, error) { // The pin also keeps the later txid that the page may be of.
		if err := v.Filled.Check(table, pinned); err != nil {
			return true, err
		}
		txid, page, err := v.page(ctx, table, prefix, from, limit)
		if err == nil {
			page.Rows, err = v.whole(ctx, table, txid, page.Rows)
		}
		if err != nil {
			return true, err
		}
		return true, use(v.at(txid), page)
	})
	return err
}

func (v *View) page(ctx context.Context, table state.TableID, prefix, from []byte, limit int) (batch.TxID, state.Page, error) {
	txid, rows, next, err := v.Cache.Table(table).Page(ctx, prefix, from, limit, func(of cache.Range) ([]state.Page, error) {
		return v.changed(ctx, table, of)
	})
	return txid, state.Page{Rows: rows, Next: next}, err
}

// StoredPage reads rows as they are stored, as of the last commit. A table that the program does not keep is empty.
func (v *View) StoredPage(ctx context.Context, table state.TableID, prefix, from []byte, limit int) (page state.Page, err error) {
	if v.Cache.Table(table) == nil {
		return page, nil
	}
	err = outlastFolds(ctx, func() (err error) {
		_, page, err = v.page(ctx, table, prefix, from, limit)
		return err
	})
	return page, err
}

// StoredRows is [View.StoredPage] for the values of some keys, with nil for none.
func (v *View) StoredRows(ctx context.Context, table state.TableID, keys [][]byte) (values [][]byte, err error) {
	err = outlastFolds(ctx, func() (err error) {
		txid, unpin := v.Cache.Pin()
		defer unpin()
		values, err = v.askOwners(ctx, LookUp{table, txid, keys, math.MaxInt})
		return err
	})
	return values, err
}

// outlastFolds starts a read again if a fold gets in its way.
func outlastFolds(ctx context.Context, read func() error) error {
	for failures := 0; ; failures++ {
		if err := read(); !errors.Is(err, state.ErrOvertaken) {
			return err
		}
		if err := wait.Sleep(ctx, readBackoff.After(failures)); err != nil {
			return err
		}
	}
}

// changed asks every worker that has shards.
func (v *View) changed(ctx context.Context, table state.TableID, of cache.Range) ([]state.Page, error) {
	parts := make([]state.Page, max(1, v.Layout.Active()))
	group, ctx := errgroup.WithContext(ctx)
	for worker := range parts {
		group.Go(func() (err error) {
			if worker == v.Self {
				parts[worker], err = v.Cache.Table(table).Changed(of)
			} else {
				parts[worker], err = v.peer(worker).Changed(ctx, v.Epoch, table, of)
			}
			return err
		})
	}
	return parts, group.Wait()
}
