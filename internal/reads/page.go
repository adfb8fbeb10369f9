package reads

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/operator"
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
	_, err := r.pin(ctx, func(v *View, _ batch.TxID) (bool, error) { // The pin also keeps the later txid that the page may be of.
		txid, rows, next, err := v.Cache.Table(table).Page(ctx, prefix, from, limit, func(of cache.Range) ([]state.Page, error) {
			return v.changed(ctx, table, of)
		})
		if err == nil {
			rows, err = v.whole(ctx, table, txid, rows)
		}
		if err != nil {
			return true, err
		}
		return true, use(v.at(txid), state.Page{Rows: rows, Next: next})
	})
	return err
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
