package operator

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/tasks"
)

// Router is how the parcels of one input go to another task.
type Router struct {
	// Open sets up the sending side of an edge.
	Open func(Edge) func(Parcel) error
	// Wire returns their form between workers, or why they have none.
	Wire func() (Wire, error)
}

// Edge leads from one task to the tasks of another stage, which are numbered through all workers.
type Edge struct {
	Route graph.Route
	// Sender is the number of the task that sends, among those of its worker.
	Sender int
	Spread
	// Send gives a parcel away.
	Send func(task int, p Parcel) error
}

// Spread is where a stage's tasks are, as one worker sees them.
type Spread struct {
	Tasks int
	// Near is those of this worker.
	Near Span
	// Owners has the task of each shard.
	Owners *[batch.Shards]int
}

// Span is a range of tasks.
type Span struct{ First, Count int }

// only returns the one task that a Local or a Global route leads to.
func (e Edge) only() int {
	if e.Route == graph.Global {
		return 0
	}
	return e.Near.First + e.Sender%e.Near.Count
}

func chunkRouter[T any](open func(Edge) func(Parcel) error, record func() (field[T], error)) Router {
	return Router{Open: open, Wire: func() (Wire, error) {
		f, err := record()
		return chunkWire[T]{f}, err
	}}
}

// anywhere routes records without looking at them.
func anywhere[T any]() Router { return chunkRouter(blindly[T], valueField[T]) }

func blindly[T any](e Edge) func(Parcel) error {
	next := e.Near.First + e.Sender
	return func(p Parcel) error {
		c := clone(p.(batch.Chunk[T]))
		switch e.Route {
		case graph.Broadcast:
			for task := range e.Tasks {
				if err := e.Send(task, c); err != nil {
					return err
				}
			}
			return nil
		case graph.Shuffle:
			n := len(c.Records)
			for i, parts := 0, min(n, e.Tasks); i < parts; i++ {
				next = (next + 1) % e.Tasks
				if err := e.Send(next, part(c, i*n/parts, (i+1)*n/parts)); err != nil {
					return err
				}
			}
			return nil
		default:
			return e.Send(e.only(), c)
		}
	}
}

// scatter routes each record to the task that pick names.
func scatter[T any](e Edge, pick func(*T) int) func(Parcel) error {
	var picks []int
	sizes := make([]int, e.Tasks)
	return func(p Parcel) error {
		c := p.(batch.Chunk[T])
		picks = picks[:0]
		clear(sizes)
		for len(picks) < len(c.Records) {
			err := tasks.Protect(func() error {
				for len(picks) < len(c.Records) {
					picks = append(picks, pick(&c.Records[len(picks)]))
				}
				return nil
			})
			if err != nil {
				picks = append(picks, e.Near.First) // Its key does not encode, as the step that gets it will say.
			}
		}
		for _, task := range picks {
			sizes[task]++
		}
		parts := make([]batch.Chunk[T], e.Tasks)
		for task, n := range sizes {
			if n > 0 {
				parts[task] = batch.Chunk[T]{Origin: c.Origin, Records: make([]T, 0, n), Offsets: make([]int64, 0, n)}
			}
		}
		for i, task := range picks {
			to := &parts[task]
			to.Records, to.Offsets = append(to.Records, c.Records[i]), append(to.Offsets, c.Offsets[i])
		}
		for task, n := range sizes {
			if n > 0 {
				if err := e.Send(task, parts[task]); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func byKey[K comparable, T any](keys *codec.KeyCodec[K]) Router {
	return chunkRouter(func(e Edge) func(Parcel) error {
		if e.Route != graph.ByKey {
			return blindly[batch.Pair[K, T]](e)
		}
		var scratch []byte
		return scatter(e, func(p *batch.Pair[K, T]) int { return e.Owners[batch.ShardOf(keys.Bytes(&p.Key, &scratch))] })
	}, func() (field[batch.Pair[K, T]], error) { return pairField[K, T](keys) })
}

// PartitionByKey is a step that passes its records on, at the owners of their keys.
func PartitionByKey[K comparable, T any](keys *codec.KeyCodec[K]) Spec {
	spec := Pass[batch.Pair[K, T]](1)
	spec.Routers[0] = byKey[K, T](keys)
	return spec
}

// PartitionByNumber is a step that passes on the values of its pairs, at the tasks
// that their keys name, modulo the number of tasks.
func PartitionByNumber[T any]() Spec {
	spec := Map(func(p batch.Pair[int, T]) T { return p.Value })
	spec.Routers[0].Open = func(e Edge) func(Parcel) error {
		if e.Route != graph.Custom {
			return blindly[batch.Pair[int, T]](e)
		}
		return scatter(e, func(p *batch.Pair[int, T]) int { return (p.Key%e.Tasks + e.Tasks) % e.Tasks })
	}
	return spec
}
