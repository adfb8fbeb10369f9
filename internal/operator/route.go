package operator

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/panics"
)

// Router is how the parcels of one input go to another task.
type Router struct {
	// Open sets up the sending side of an edge.
	Open func(Edge) func(Parcel) error
	// Wire returns their form between workers, or why they have none.
	Wire func() (Wire, error)
	// Records is the type of their records, if they have any.
	Records *Type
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

// anywhere routes records without looking at them.
func anywhere(t *Type) Router {
	return Router{Records: t, Open: blindly, Wire: func() (Wire, error) { return newChunkWire(t, nil) }}
}

func blindly(e Edge) func(Parcel) error {
	next := e.Near.First + e.Sender
	return func(p Parcel) error {
		c := p.(chunk).clone()
		switch e.Route {
		case graph.Broadcast:
			for task := range e.Tasks {
				if err := e.Send(task, c); err != nil {
					return err
				}
			}
			return nil
		case graph.Shuffle:
			parts := min(c.n, e.Tasks)
			for i := range parts {
				next = (next + 1) % e.Tasks
				if err := e.Send(next, c.part(i*c.n/parts, (i+1)*c.n/parts)); err != nil {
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
func scatter(e Edge, pick func(c *chunk, i int) int) func(Parcel) error {
	picks := make([][]int32, e.Tasks)
	var c chunk
	return func(p Parcel) error {
		c = p.(chunk)
		defer func() { c = chunk{} }()
		for i := 0; i < c.n; i++ {
			err := panics.Catch(func() error {
				for ; i < c.n; i++ {
					task := pick(&c, i)
					picks[task] = append(picks[task], int32(i))
				}
				return nil
			})
			if err != nil { // Its key does not encode, as the step that gets it will say.
				picks[e.Near.First] = append(picks[e.Near.First], int32(i))
			}
		}
		for task, some := range picks {
			if len(some) == 0 {
				continue
			}
			picks[task] = some[:0]
			part := c.gather(c.typ.Make(len(some)), make([]int64, len(some)), some)
			part.given = true
			if err := e.Send(task, part); err != nil {
				return err
			}
		}
		return nil
	}
}

// byKey routes pairs to the owners of their keys.
func byKey(t *Type, keys *codec.Key) Router {
	open := func(e Edge) func(Parcel) error {
		if e.Route != graph.ByKey {
			return blindly(e)
		}
		var scratch []byte
		return scatter(e, func(c *chunk, i int) int { return e.Owners[batch.ShardOf(keys.Bytes(c.At(i), &scratch))] })
	}
	return Router{Records: t, Open: open, Wire: func() (Wire, error) { return newChunkWire(t, keys) }}
}

// PartitionByKey is a step that passes its pairs on, at the owners of their keys.
func PartitionByKey(t *Type, keys *codec.Key) Spec {
	spec := Pass(t, 1)
	spec.Routers[0] = byKey(t, keys)
	return spec
}

// Partition is a step that passes its records on, at the tasks that a [Pick] has named, modulo the number of tasks.
func Partition(t *Type) Spec {
	spec := Pass(t, 1)
	spec.Routers[0].Open = func(e Edge) func(Parcel) error {
		if e.Route != graph.Custom {
			return blindly(e)
		}
		return scatter(e, func(c *chunk, i int) int { return (c.tasks[i]%e.Tasks + e.Tasks) % e.Tasks })
	}
	return spec
}
