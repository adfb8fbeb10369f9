package reads

import (
	"context"
	"errors"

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

// StoredPage is a [backfill.Pager]. It starts again if a fold gets in its way.
func (v *View) StoredPage(ctx context.Context, table state.TableID, from []byte, limit int) (state.Page, error) {
	for failures := 0; ; failures++ {
		_, page, err := v.page(ctx, table, nil, from, limit)
		if !errors.Is(err, state.ErrOvertaken) {
			return page, err
		}
		if err := wait.Sleep(ctx, readBackoff.After(failures)); err != nil {
			return page, err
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
