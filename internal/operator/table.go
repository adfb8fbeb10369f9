package operator

import (
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/state"
)

// Table says how a keyed step's keys and values are encoded, and where they are
// kept. With no Name they are not kept: they start from nothing in each batch.
type Table[K comparable, V any] struct {
	Name   string
	Keys   *codec.KeyCodec[K]
	Values *codec.Codec[V]
}

// ID names the table in the store.
func (t Table[K, V]) ID() state.TableID { return state.TableID{Kind: state.Values, Name: t.Name} }

func oversized(key []byte) error {
	return batch.Errorf(batch.ErrTooLarge, "a key of %d bytes is over the limit of %d KiB: shorten or hash such keys, or set them aside as dead letters", len(key), batch.MaxKeySize>>10)
}

// shardView is a task's hold on a table, one shard of one batch at a time.
type shardView[K comparable, V any] struct {
	table Table[K, V]
	step  *Step
	cache *cache.Table // Nil if the values are not kept.
	out   *Emitter[batch.Pair[K, V]]

	cache.Draft
	shard   batch.Shard
	scratch []byte
}

func newShardView[K comparable, V any](s *Step, t Table[K, V]) *shardView[K, V] {
	return &shardView[K, V]{table: t, scratch: []byte{}, step: s, cache: s.cache.Table(t.ID()), out: newEmitter[batch.Pair[K, V]](s, NewValues)}
}

// load reads the values of v.Keys into v.Stored.
func (v *shardView[K, V]) load(shard batch.Shard) error {
	if v.shard = shard; v.step.loading != nil && v.cache != nil {
		if err := v.step.loading(shard, v.Keys); err != nil {
			return err
		}
	}
	if err := v.Load(v.step.ctx, v.cache, shard, v.step.TxID); err != nil {
		return fmt.Errorf("read %s: %w", v.table.ID(), err)
	}
	return v.step.Err()
}

// put sets the value of key i, and reports whether that changed it.
func (v *shardView[K, V]) put(i int, value *V) (changed bool, err error) {
	if v.cache == nil {
		return true, nil
	}
	v.scratch, err = v.table.Values.Append(v.scratch[:0], value)
	return err == nil && v.Set(i, v.scratch), err
}

// announce emits key i with its new value, which the step must not touch again.
func (v *shardView[K, V]) announce(i int, value *V) error {
	if v.step.updated != nil {
		v.step.updated(v.shard, v.Keys[i])
	}
	if len(v.step.Outputs[NewValues]) == 0 {
		return nil
	}
	pair := batch.Pair[K, V]{Value: *value}
	if err := v.table.Keys.Decode(v.Keys[i], &pair.Key); err != nil {
		return err
	}
	v.out.Emit(pair)
	return nil
}

func (v *shardView[K, V]) failed(key []byte, err error) error {
	return v.table.failedAt(v.step, key, err)
}

// failedAt names a key in an error.
func (t Table[K, V]) failedAt(s *Step, key []byte, err error) error {
	text, _ := t.Keys.Schema().JSON(key)
	return s.failed("", fmt.Errorf("at key %.200s: %w", text, err))
}

// store shows the shard's changes to later batches, and hands them to the commit.
func (v *shardView[K, V]) store() error {
	rows, err := v.Write()
	if len(rows) > 0 {
		v.step.addChange(Change{Change: state.Change{Table: v.table.ID(), Shard: v.shard, Rows: rows}})
	}
	return err
}
