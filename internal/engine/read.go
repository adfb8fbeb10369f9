package engine

import (
	"context"
	"errors"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Get returns the value of each encoded key, or nil, as of one commit.
func (e *Engine) Get(ctx context.Context, table state.TableID, keys [][]byte) (txid batch.TxID, values [][]byte, err error) {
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
		for shard, indexes := range byShard {
			some, found := make([][]byte, len(indexes)), make([][]byte, len(indexes))
			for n, i := range indexes {
				some[n] = keys[i]
			}
			if err := j.Cache().Table(table).Read(ctx, shard, txid, some, found); err != nil {
				return true, err
			}
			for n, i := range indexes {
				values[i] = found[n]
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
