package operator

import (
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
)

// Query is a step that looks up each record's key in a table, as of the end of
// the record's own batch. It reads each key once, and all in one call.
//
//go:noinline
func Query[K comparable, T, V any](t Table[K, V]) Spec {
	type found = batch.Pair[K, ops.Found[T, V]]
	return newQuery(t.erased(), TypeOf[batch.Pair[K, T]](), TypeOf[V](), TypeOf[found](), func(to, from, value Record, ok bool) {
		pair := (*batch.Pair[K, T])(from)
		*(*found)(to) = found{Key: pair.Key, Value: ops.Found[T, V]{Record: pair.Value, Value: *(*V)(value), OK: ok}}
	})
}

type query struct {
	held
	table table
	value *Type
	out   *emitter
	// join sets a record of the output, from one of the input and the value of its key.
	join func(to, from, value Record, ok bool)
}

func newQuery(t table, in, value, out *Type, join func(to, from, value Record, ok bool)) Spec {
	return Spec{Routers: []Router{byKey(in, t.keys)}, Open: func(s *Step) Operator {
		return &query{held: held{step: s, keys: t.keys}, table: t, value: value, out: newEmitter(s, Main, out), join: join}
	}}
}

func (q *query) Finish() error {
	keys, numbers, err := q.distinctKeys()
	if err != nil {
		return err
	}
	stored, err := q.step.read(q.step.ctx, q.table.id, q.step.TxID, keys)
	if err != nil {
		return fmt.Errorf("read %s: %w", q.table.id, err)
	}
	values := q.value.Make(len(keys))
	for i, encoded := range stored {
		if encoded == nil {
			continue
		}
		if err := q.table.values.Decode(encoded, values.At(i)); err != nil {
			return q.table.failedAt(q.step, keys[i], err)
		}
	}
	for i, n := range numbers {
		r := q.records[i]
		if n > 0 {
			q.join(q.out.addFrom(r.place), r.pair, values.At(n-1), stored[n-1] != nil)
		}
	}
	q.reset()
	return q.out.finish()
}

// distinctKeys also returns the number of each record's key, from 1. A record that was set aside has 0.
func (q *query) distinctKeys() (keys [][]byte, numbers []int, err error) {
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
