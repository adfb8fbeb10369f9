package operator

import (
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
)

// Query is a step that looks up each record's key in a table, as of the end of
// the record's own batch. It reads each key once, and all in one call.
func Query[K comparable, T, V any](table Table[K, V]) Spec {
	return Spec{Routers: []Router{byKey[K, T](table.Keys)}, Open: func(s *Step) Operator {
		return &query[K, T, V]{held: held[K, T]{step: s, keys: table.Keys}, table: table, out: newEmitter[batch.Pair[K, ops.Found[T, V]]](s, Main)}
	}}
}

type query[K comparable, T, V any] struct {
	held[K, T]
	table Table[K, V]
	out   *Emitter[batch.Pair[K, ops.Found[T, V]]]
}

func (q *query[K, T, V]) Push(input int, p Parcel) error {
	q.keep(input, clone(p.(batch.Chunk[batch.Pair[K, T]])))
	return nil
}

func (q *query[K, T, V]) Finish() error {
	keys, numbers, err := q.distinctKeys()
	if err != nil {
		return err
	}
	cells, err := q.lookUp(keys)
	if err != nil {
		return err
	}
	for i, n := range numbers {
		if r := q.records[i]; n > 0 {
			found := ops.Found[T, V]{Record: r.Value, Value: cells[n-1].Value, OK: cells[n-1].Exists}
			q.out.emitFrom(r.place, batch.Pair[K, ops.Found[T, V]]{Key: r.Key, Value: found})
		}
	}
	q.reset()
	return q.out.finish()
}

// distinctKeys also returns the number of each record's key, from 1. A record that was set aside has 0.
func (q *query[K, T, V]) distinctKeys() (keys [][]byte, numbers []int, err error) {
	var copies []byte
	err = q.eachShard(func(batch.Shard) error {
		if numbers == nil {
			numbers = make([]int, len(q.records))
		}
		for i := range q.groups.Len() {
			start := len(copies)
			copies = append(copies, q.groups.Key(i)...)
			keys = append(keys, copies[start:])
			for _, record := range q.group(i) {
				numbers[record] = len(keys)
			}
		}
		return q.step.Err()
	})
	return keys, numbers, err
}

func (q *query[K, T, V]) lookUp(keys [][]byte) ([]Cell[V], error) {
	stored, err := q.step.read(q.step.ctx, q.table.ID(), q.step.TxID, keys)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", q.table.ID(), err)
	}
	cells := make([]Cell[V], len(keys))
	for i, value := range stored {
		if cells[i].Exists = value != nil; value != nil {
			if err := q.table.Values.Decode(value, &cells[i].Value); err != nil {
				return nil, q.table.failedAt(q.step, keys[i], err)
			}
		}
	}
	return cells, nil
}
