package operator

import (
	"cmp"
	"context"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/ops"
)

// Cell is a key's value, while a function works on it.
type Cell[V any] struct {
	Value  V
	Exists bool
	// Set says that the batch has set the value, which is news even if it is the same.
	Set bool
}

// KeyedFunc works on one record and the value of its key.
type KeyedFunc[K comparable, T, V, U any] func(ctx context.Context, record batch.Pair[K, T], cell *Cell[V], emit func(U)) error

// Ordered is a step that takes each key's value through the key's records, in
// source order. Input 0 has the records. The others, as many as deletes, have
// keys to delete, as Pair[K, struct{}].
func Ordered[K comparable, T, V, U any](table Table[K, V], deletes int, call KeyedFunc[K, T, V, U]) Spec {
	spec := Spec{Routers: []Router{byKey[K, T](table.Keys)}}
	for range deletes {
		spec.Routers = append(spec.Routers, byKey[K, struct{}](table.Keys))
	}
	spec.Open = func(s *Step) Operator { return newOrdered(s, table, call) }
	return spec
}

func newOrdered[K comparable, T, V, U any](s *Step, table Table[K, V], call KeyedFunc[K, T, V, U]) *ordered[K, T, V, U] {
	o := &ordered[K, T, V, U]{held: held[K, T]{step: s, keys: table.Keys}, view: newShardView(s, table), call: call}
	o.out = newEmitter[batch.Pair[K, U]](s, Main)
	o.emit = func(u U) { o.results = append(o.results, result[U]{o.inHand, u}) }
	o.replay = Replay{Play: o.play, Save: o.save, Restore: o.restore, Store: o.settle, Retry: s.retry, Failed: o.setAside}
	return o
}

// Reduce is [Ordered] with an aggregator for its function.
func Reduce[K comparable, T, A any](table Table[K, A], deletes int, agg ops.Aggregator[T, A]) Spec {
	agg = agg.Complete()
	return Ordered(table, deletes, func(_ context.Context, record batch.Pair[K, T], cell *Cell[A], _ func(struct{})) error {
		return reduce(agg, cell, record.Value)
	})
}

// reduce takes a record into a cell. The aggregator must be complete.
func reduce[T, A any](agg ops.Aggregator[T, A], cell *Cell[A], record T) (err error) {
	if cell.Exists {
		cell.Value, err = agg.Add(cell.Value, record)
	} else {
		cell.Value, err = agg.Init(record)
	}
	cell.Exists, cell.Set = true, true
	return err
}

type ordered[K comparable, T, V, U any] struct {
	held[K, T]
	view   *shardView[K, V]
	call   KeyedFunc[K, T, V, U]
	emit   func(U)
	replay Replay
	out    *Emitter[batch.Pair[K, U]]

	cell    Cell[V]
	saved   checkpoint
	key     int // The number of the one in hand.
	inHand  int
	results []result[U]
	fatal   error
}

// checkpoint is a key's progress: its encoded value or nil, and the output so far.
type checkpoint struct {
	value   []byte
	set     bool
	results int
}

type result[U any] struct {
	record int
	value  U
}

func (o *ordered[K, T, V, U]) Push(input int, p Parcel) error {
	if input == 0 {
		o.keep(input, clone(p.(batch.Chunk[batch.Pair[K, T]])))
	} else {
		o.keep(input, convert[K](p, func(struct{}) (none T) { return none }))
	}
	return nil
}

func (o *ordered[K, T, V, U]) Finish() error {
	if err := o.eachShard(o.finishShard); err != nil {
		return err
	}
	// Keys took turns, and the output goes on in the order of the input.
	order := make([]int, len(o.results))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(o.results[a].record-o.results[b].record, a-b) })
	for _, i := range order {
		from := o.records[o.results[i].record]
		o.out.emitFrom(from.place, batch.Pair[K, U]{Key: from.Key, Value: o.results[i].value})
	}
	clear(o.results)
	o.results = o.results[:0]
	o.reset()
	return cmp.Or(o.out.finish(), o.view.out.finish())
}

func (o *ordered[K, T, V, U]) finishShard(shard batch.Shard) error {
	o.view.Keys = o.appendKeys(o.view.Keys)
	if err := o.view.load(shard); err != nil {
		return err
	}
	for i, stored := range o.view.Stored {
		o.key, o.saved = i, checkpoint{value: stored, results: len(o.results)}
		if err := o.replay.Run(o.group(i)); err != nil {
			return cmp.Or(o.fatal, o.view.failed(o.view.Keys[i], err))
		}
	}
	return o.view.store()
}

func (o *ordered[K, T, V, U]) play(record int) error {
	r := o.records[record]
	switch {
	case o.step.halted.Load():
		return o.step.Err()
	case r.input > 0:
		o.cell = Cell[V]{}
		return nil
	}
	o.inHand = record
	return o.call(o.step.ctx, *r.Pair, &o.cell, o.emit)
}

func (o *ordered[K, T, V, U]) setAside(record int, err error) error {
	o.fatal = o.step.setAside(o.records[record].place, o.records[record].show, err)
	return o.fatal
}

func (o *ordered[K, T, V, U]) save() error {
	return saveCell(&o.saved, o.view.table.Values, &o.cell, len(o.results))
}

// saveCell leaves a checkpoint as it was if the value cannot be stored.
func saveCell[V any](into *checkpoint, codec *codec.Codec[V], cell *Cell[V], results int) (err error) {
	next := checkpoint{set: cell.Set, results: results}
	if cell.Exists {
		next.value, err = codec.Append([]byte{}, &cell.Value)
	}
	if err == nil {
		*into = next
	}
	return err
}

func (o *ordered[K, T, V, U]) restore() error {
	o.results = o.results[:o.saved.results]
	if o.cell = (Cell[V]{Exists: o.saved.value != nil, Set: o.saved.set}); !o.cell.Exists {
		return nil
	}
	return o.view.table.Values.Decode(o.saved.value, &o.cell.Value)
}

// settle stores what the batch has made of the key in hand. A value that was changed in
// place counts as set, since later records of the batch have seen the change.
func (o *ordered[K, T, V, U]) settle() error {
	i := o.key
	if !o.cell.Exists {
		o.view.Set(i, nil)
		return nil
	}
	changed, err := o.view.put(i, &o.cell.Value)
	if err != nil || !changed && !o.cell.Set {
		return err
	}
	return o.view.announce(i, &o.cell.Value)
}
