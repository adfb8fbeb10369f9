package engine

import (
	"context"
	"math"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// lookUp asks for the values of some keys, at a txid that is pinned or not yet committed.
type lookUp struct {
	Table     state.TableID
	TxID      batch.TxID
	Keys      [][]byte
	MostBytes int
}

// readTable is an [operator.Read].
func (s *shift) readTable(ctx context.Context, table state.TableID, txid batch.TxID, keys [][]byte) ([][]byte, error) {
	return s.lookUp(ctx, lookUp{table, txid, keys, math.MaxInt})
}

// lookUp asks each key's owner, and all of them at once.
func (s *shift) lookUp(ctx context.Context, all lookUp) ([][]byte, error) {
	if len(s.Layout.Workers) == 1 {
		return s.lookUpHere(ctx, all)
	}
	byOwner := map[int][]int{}
	for i, key := range all.Keys {
		owner := s.Layout.Owners[batch.ShardOf(key)]
		byOwner[owner] = append(byOwner[owner], i)
	}
	values := make([][]byte, len(all.Keys))
	group, ctx := errgroup.WithContext(ctx)
	for owner, indexes := range byOwner {
		group.Go(func() (err error) {
			var found [][]byte
			some := all
			if some.Keys = pick(all.Keys, indexes); owner == s.You {
				found, err = s.lookUpHere(ctx, some)
			} else {
				found, err = ask[[][]byte](ctx, s.Engine, s.Layout.Workers[owner], toRead, s.Head.Epoch, some)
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

func (e *Engine) readForPeer(ctx context.Context, epoch batch.Epoch, l lookUp) ([][]byte, error) {
	s, err := e.shiftIn(epoch)
	if err != nil || s.cache.Table(l.Table) == nil { // A standby may have a table that is yet to be.
		return nil, err
	}
	unpin, err := s.cache.PinAt(l.TxID)
	if err != nil {
		return nil, err
	}
	defer unpin()
	return s.lookUpHere(ctx, l)
}

// sizedKeys is how many keys are read before the size of their values is looked at.
const sizedKeys = 16

// lookUpHere reads each run of keys that are of one shard in one call.
func (s *shift) lookUpHere(ctx context.Context, l lookUp) ([][]byte, error) {
	values, size, table := make([][]byte, len(l.Keys)), 0, s.cache.Table(l.Table)
	for from, to := 0, 0; from < len(l.Keys); from = to {
		shard := batch.ShardOf(l.Keys[from])
		for to++; to < len(l.Keys) && batch.ShardOf(l.Keys[to]) == shard && (to-from < sizedKeys || l.MostBytes == math.MaxInt); {
			to++
		}
		if err := table.Read(ctx, shard, l.TxID, l.Keys[from:to], values[from:to]); err != nil {
			return nil, err
		}
		if size += sizeOf(values[from:to]); size > l.MostBytes {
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
		return batch.Errorf(batch.ErrTooLarge, "the values are over the limit of %d MiB for one request: ask for fewer keys", l.MostBytes>>20)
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
