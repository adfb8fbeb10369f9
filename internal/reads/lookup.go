package reads

import (
	"cmp"
	"context"
	"math"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// LookUp asks for the values of some keys, at a txid that is pinned or not yet committed.
type LookUp struct {
	Table     state.TableID
	TxID      batch.TxID
	Keys      [][]byte
	MostBytes int
}

// Read returns the values of some keys as of a txid, from whichever workers own them. It is an [operator.Read].
func (v *View) Read(ctx context.Context, table state.TableID, txid batch.TxID, keys [][]byte) ([][]byte, error) {
	return v.lookUp(ctx, LookUp{table, txid, keys, math.MaxInt})
}

// readFilled is Read for a query, or for a caller who reads a map or a list.
func (v *View) readFilled(ctx context.Context, table state.TableID, txid batch.TxID, keys [][]byte) ([][]byte, error) {
	if err := v.Filled.Check(table, txid); err != nil {
		return nil, err
	}
	return v.Read(ctx, table, txid, keys)
}

// lookUp returns whole values.
func (v *View) lookUp(ctx context.Context, all LookUp) ([][]byte, error) {
	values, err := v.askOwners(ctx, all)
	if overflow := v.Overflows[all.Table]; overflow != nil && err == nil {
		err = cmp.Or(v.at(all.TxID).Join(ctx, overflow, all.Keys, values), all.Fits(sizeOf(values)))
	}
	return values, err
}

// askOwners asks those of the keys, in parallel.
func (v *View) askOwners(ctx context.Context, all LookUp) ([][]byte, error) {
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
				found, err = v.peer(owner).Get(ctx, v.Epoch, some)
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
	return values, all.Fits(sizeOf(values))
}

// sizedKeys is how many keys are read before the size of their values is looked at.
const sizedKeys = 16

// lookUpHere reads each run of keys that are of one shard in one call.
func (v *View) lookUpHere(ctx context.Context, l LookUp) ([][]byte, error) {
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
	if err := l.Fits(size); err != nil {
		return nil, err
	}
	return values, nil
}

// Fits returns [batch.ErrTooLarge] if the values have more bytes than were asked for.
func (l LookUp) Fits(size int) error {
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
