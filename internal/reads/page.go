package reads

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/state"
)

// Page is [cache.Table.Page], over the caches of all workers.
func (r *Reader) Page(
	ctx context.Context, table state.TableID, prefix, from []byte, limit int,
) (txid batch.TxID, page state.Page, err error) {
	// No key is this long, so the rest cannot change the page. It would only make a request too large for a worker.
	prefix = prefix[:min(len(prefix), 2*batch.MaxKeySize)]
	from = from[:min(len(from), 2*batch.MaxKeySize)]
	err = r.retry(ctx, func(v *View) (_ bool, err error) {
		txid, page.Rows, page.Next, err = v.Cache.Table(table).Page(ctx, prefix, from, limit, func(of cache.Range) ([]state.Page, error) {
			return v.changed(ctx, table, of)
		})
		return true, err
	})
	return txid, page, err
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
