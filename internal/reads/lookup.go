package reads

import (
	"context"
	"math"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/cluster/clusterpb"
	"github.com/tine/tine/state"
)

// lookUp asks for the values of some keys, at a txid that is pinned or not yet committed.
type lookUp struct {
	Table     state.TableID
	TxID      batch.TxID
	Keys      [][]byte
	MostBytes int
}

// Read returns the values of some keys as of a txid, from whichever workers own them. It is an [operator.Read].
func (v *View) Read(ctx context.Context, table state.TableID, txid batch.TxID, keys [][]byte) ([][]byte, error) {
	return v.lookUp(ctx, lookUp{table, txid, keys, math.MaxInt})
}

// lookUp asks the owners of the keys, in parallel.
func (v *View) lookUp(ctx context.Context, all lookUp) ([][]byte, error) {
	if len(v.Layout.Workers) == 1 {
		return v.lookUpHere(ctx, all)
	}
	byOwner := map[int][]int{}
	for i, key := range all.Keys {
		if len(key) > batch.MaxKeySize { // No table has it.
			continue
		}
		owner := v.Layout.Owners[batch.ShardOf(key)]
		byOwner[owner] = append(byOwner[owner], i)
	}
	values := make([][]byte, len(all.Keys))
	group, ctx := errgroup.WithContext(ctx)
	for owner, indexes := range byOwner {
		group.Go(func() (err error) {
			var found [][]byte
			some := all
			some.Keys = pick(all.Keys, indexes)
			if owner == v.Self {
				found, err = v.lookUpHere(ctx, some)
			} else {
				found, err = v.lookUpAt(ctx, v.Layout.Workers[owner], some)
			}
			for n, value := range found {
				values[indexes[n]] = value
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return values, all.fits(sizeOf(values))
}

// sizedKeys is how many keys are read before the size of their values is looked at.
const sizedKeys = 16

// lookUpHere reads each run of keys that are of one shard in one call.
func (v *View) lookUpHere(ctx context.Context, l lookUp) ([][]byte, error) {
	values := make([][]byte, len(l.Keys))
	size := 0
	table := v.Cache.Table(l.Table)
	for from, to := 0, 0; from < len(l.Keys); from = to {
		shard := batch.ShardOf(l.Keys[from])
		to++
		for to < len(l.Keys) && batch.ShardOf(l.Keys[to]) == shard && (to-from < sizedKeys || l.MostBytes == math.MaxInt) {
			to++
		}
		if err := table.Read(ctx, shard, l.TxID, l.Keys[from:to], values[from:to]); err != nil {
			return nil, err
		}
		size += sizeOf(values[from:to])
		if size > l.MostBytes {
			break
		}
	}
	if err := l.fits(size); err != nil {
		return nil, err
	}
	return values, nil
}

func (l lookUp) fits(size int) error {
	if size > l.MostBytes {
		return batch.Errorf(batch.ErrTooLarge, "the values are over the limit of %d MiB for one request: ask for fewer keys",
			l.MostBytes>>20)
	}
	return nil
}

func sizeOf(values [][]byte) (size int) {
	for _, value := range values {
		size += len(value)
	}
	return size
}

func pick(all [][]byte, indexes []int) [][]byte {
	some := make([][]byte, len(indexes))
	for n, i := range indexes {
		some[n] = all[i]
	}
	return some
}

// lookUpAt asks another worker for keys of its shards.
func (v *View) lookUpAt(ctx context.Context, owner cluster.Member, l lookUp) (values [][]byte, _ error) {
	size := 0
	for len(values) < len(l.Keys) {
		request := &clusterpb.GetRequest{
			Epoch: cluster.EpochToProto(v.Epoch), Table: cluster.TableToProto(l.Table), Txid: uint64(l.TxID), MostBytes: int64(l.MostBytes),
		}
		room := cluster.FragmentBytes
		for _, key := range l.Keys[len(values):] {
			if room <= 0 {
				break
			}
			request.Keys = append(request.Keys, key)
			room -= len(key) + 4
		}
		response, err := v.Peers.Tables(owner).Get(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, value := range state.Rows(response.GetRows()).All() {
			values = append(values, value)
			size += len(value)
		}
		if err := l.fits(size); err != nil {
			return nil, err
		}
	}
	return values, nil
}
