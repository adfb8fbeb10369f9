package operator

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
)

// Query is a step that looks up each record's key in a table, as of the end of
// the record's own batch. It reads each key once, a shard at a time.
func Query[K comparable, T, V any](table Table[K, V]) Spec {
	return Spec{Routers: []Router{byKey[K, T](table.Keys)}, Open: func(s *Step) Operator {
		return &query[K, T, V]{
			held: held[K, T]{step: s, keys: table.Keys},
			view: newShardView(s, table),
			out:  newEmitter[batch.Pair[K, ops.Found[T, V]]](s, Main),
		}
	}}
}

type query[K comparable, T, V any] struct {
	held[K, T]
	view *shardView[K, V]
	out  *Emitter[batch.Pair[K, ops.Found[T, V]]]
}

func (q *query[K, T, V]) Push(input int, p Parcel) error {
	q.keep(input, clone(p.(batch.Chunk[batch.Pair[K, T]])))
	return nil
}

func (q *query[K, T, V]) Finish() error {
	var answers []*Cell[V] // For each record, or nil if it was set aside.
	err := q.eachShard(func(shard batch.Shard) error {
		if answers == nil {
			answers = make([]*Cell[V], len(q.records))
		}
		return q.answer(shard, answers)
	})
	if err != nil {
		return err
	}
	for i, cell := range answers {
		if r := q.records[i]; cell != nil {
			found := ops.Found[T, V]{Record: r.Value, Value: cell.Value, OK: cell.Exists}
			q.out.emitFrom(r.place, batch.Pair[K, ops.Found[T, V]]{Key: r.Key, Value: found})
		}
	}
	q.reset()
	return q.out.finish()
}

func (q *query[K, T, V]) answer(shard batch.Shard, answers []*Cell[V]) error {
	q.view.keys = q.appendKeys(q.view.keys)
	if err := q.view.load(shard); err != nil {
		return err
	}
	cells := make([]Cell[V], len(q.view.keys))
	for i, stored := range q.view.stored {
		if cells[i].Exists = stored != nil; stored != nil {
			if err := q.view.Values.Decode(stored, &cells[i].Value); err != nil {
				return q.view.failed(q.view.keys[i], err)
			}
		}
		for _, record := range q.group(i) {
			answers[record] = &cells[i]
		}
	}
	return q.view.store()
}
