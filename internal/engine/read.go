package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// getKeys is how many keys are read before the size of their values is looked at.
const getKeys = 16

// Get returns the value of each encoded key, or nil, as of one commit. It fails
// with [batch.ErrTooLarge] once the values have more than mostBytes.
func (e *Engine) Get(ctx context.Context, table state.TableID, keys [][]byte, mostBytes int) (txid batch.TxID, values [][]byte, err error) {
	byShard := map[batch.Shard][]int{}
	for i, key := range keys {
		shard := batch.ShardOf(key)
		byShard[shard] = append(byShard[shard], i)
	}
	values = make([][]byte, len(keys))
	err = e.read(ctx, func(j *state.Journal) (bool, error) {
		var unpin func()
		txid, unpin = j.Cache().Pin()
		defer unpin()
		size := 0
		for shard, all := range byShard {
			for indexes := range slices.Chunk(all, getKeys) {
				var some, found [getKeys][]byte
				for n, i := range indexes {
					some[n] = keys[i]
				}
				if err := j.Cache().Table(table).Read(ctx, shard, txid, some[:len(indexes)], found[:len(indexes)]); err != nil {
					return true, err
				}
				for n, i := range indexes {
					values[i], size = found[n], size+len(found[n])
				}
				if size > mostBytes {
					return false, batch.Errorf(batch.ErrTooLarge, "the values are over the limit of %d MiB for one request: ask for fewer keys", mostBytes>>20)
				}
			}
		}
		return true, nil
	})
	return txid, values, err
}

// Page is [state.Table.Page].
func (e *Engine) Page(ctx context.Context, table state.TableID, prefix, from []byte, limit int) (txid batch.TxID, rows state.Rows, next []byte, err error) {
	err = e.read(ctx, func(j *state.Journal) (_ bool, err error) {
		txid, rows, next, err = j.Cache().Table(table).Page(ctx, prefix, from, limit)
		return true, err
	})
	return txid, rows, next, err
}

// Scan visits the rows of a table as of one commit, and returns its txid.
func (e *Engine) Scan(ctx context.Context, table state.TableID, visit func(key, value []byte) error) (txid batch.TxID, err error) {
	err = e.read(ctx, func(j *state.Journal) (untouched bool, err error) {
		untouched = true
		txid, err = j.Scan(ctx, table, func(key, value []byte) error {
			untouched = false
			return visit(key, value)
		})
		return untouched, err
	})
	return txid, err
}

// read starts a read again at the newest commit, for as long as folds and
// recoveries get in its way and it may be repeated.
func (e *Engine) read(ctx context.Context, read func(*state.Journal) (repeatable bool, err error)) error {
	for pause := time.Duration(0); ; pause = min(2*pause+time.Millisecond, 100*time.Millisecond) {
		stopped := e.Health().Stopped
		repeatable, err := read(e.journal.Load())
		if stopped || !repeatable || !errors.Is(err, state.ErrOvertaken) && !errors.Is(err, state.ErrDiverged) {
			return err
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}
