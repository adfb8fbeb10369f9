package reads

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/cluster/clusterpb"
	"github.com/tine/tine/state"
)

// Page is [cache.Table.Page], over the caches of all workers.
func (r *Reader) Page(
	ctx context.Context, table state.TableID, prefix, from []byte, limit int,
) (txid batch.TxID, page state.Page, err error) {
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
				return err
			}
			page, err := v.Peers.Tables(v.Layout.Workers[worker]).Changed(ctx, &clusterpb.ChangedRequest{
				Epoch: cluster.EpochToProto(v.Epoch), Table: cluster.TableToProto(table),
				Prefix: of.Prefix, From: of.From, End: of.End, Limit: int64(of.Limit),
				After: uint64(of.After), Txid: uint64(of.TxID),
			})
			parts[worker] = state.Page{Rows: page.GetRows(), Next: page.GetNext()}
			return err
		})
	}
	return parts, group.Wait()
}
