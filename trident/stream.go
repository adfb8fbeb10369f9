package trident

import (
	"cmp"
	"context"
	"iter"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/state"
)

// Go compiles every method of Stream again for each type of stream in a program, whether it is used or not.
// So the methods only wrap the user's function, and leave the rest to an outlet. They are not inlined, which
// would copy them into the wrappers that Go makes for each type.

// Stream is the output of a step. To fork it, use it more than once.
type Stream[T any] struct{ outlet outlet }

//go:noinline
func streamOf[T any](n *node, port int) Stream[T] {
	return Stream[T]{outlet{n.topology, n, port, operator.TypeOf[T]()}}
}

// From reads a source. The name identifies its positions in the store.
func From[T any](t *Topology, name string, source batch.Source[T]) Stream[T] {
	t.claim(state.Positions, name)
	t.require(source != nil, "the source")
	// How a source is shared may depend on flags that have yet to be parsed.
	erase := func() operator.Source { return operator.NewSource(name, source) }
	n := t.add(graph.Node{Name: "source " + name}, operator.Spec{}, graph.Fused)
	n.fallible = true
	n.spec = func(int) operator.Spec { return erase().Spec }
	t.sources = append(t.sources, func() program.Source { return program.Source{Source: erase(), Node: n.index} })
	return streamOf[T](n, operator.Main)
}

// Map replaces each record with the result of a function.
func Map[T, U any](s Stream[T], f func(T) U) Stream[U] {
	return streamOf[U](s.outlet.oneToOne(graph.Node{Name: "Map"}, f != nil, operator.Map(f)), operator.Main)
}

// FlatMap replaces each record with any number of others. For a function that
// returns a slice, wrap the result in [slices.Values].
func FlatMap[T, U any](s Stream[T], f func(T) iter.Seq[U]) Stream[U] {
	return streamOf[U](s.outlet.local(graph.Node{Name: "FlatMap"}, f != nil, operator.FlatMap(f)), operator.Main)
}

// Each is the general step: its function emits any number of records, and may
// fail. What a failed call has emitted is dropped. emit is valid only during the
// call, and on one goroutine at a time. ctx ends when the attempt is given up.
//
// An error is retried a few times, and then stops the topology. Mark it with
// [Transient] or [BadRecord] to change that.
func Each[T, U any](s Stream[T], f func(ctx context.Context, record T, emit func(U)) error) Stream[U] {
	return streamOf[U](s.outlet.local(graph.Node{Name: "Each"}, f != nil, operator.Each(f)), operator.Main)
}

// MapChunk is [Map] for bulk look-ups: its function takes a run of records, as a
// rule a few hundred, and returns one result for each, in order. If it panics or
// reports a [BadRecord], the run is halved until the record is found.
func MapChunk[T, U any](s Stream[T], f func(ctx context.Context, records []T) ([]U, error)) Stream[U] {
	return streamOf[U](s.outlet.local(graph.Node{Name: "MapChunk"}, f != nil, operator.MapChunk(f)), operator.Main)
}

// Filter keeps the records for which a function returns true.
//
//go:noinline
func (s Stream[T]) Filter(keep func(T) bool) Stream[T] {
	return Stream[T]{s.outlet.filter(keep != nil, func(r operator.Record) bool { return keep(*(*T)(r)) })}
}

// Peek shows each record to a function, for logging or debugging. The function
// also sees the records of attempts that fail, and so may see one twice.
//
//go:noinline
func (s Stream[T]) Peek(look func(T)) Stream[T] {
	return Stream[T]{s.outlet.peek(look != nil, func(r operator.Record) { look(*(*T)(r)) })}
}

// Merge has the records of all its streams. It moves none of them.
func Merge[T any](first Stream[T], more ...Stream[T]) Stream[T] {
	t := first.outlet.owner()
	inputs := []outlet{first.outlet}
	for _, s := range more {
		inputs = append(inputs, s.outlet)
	}
	n := t.add(graph.Node{Name: "Merge", KeepsKey: true}, operator.Pass(first.outlet.records, len(inputs)), graph.Fused, inputs...)
	return streamOf[T](n, operator.Main)
}

// Named names the step that made the stream, in plans, errors and dead letters. No table depends on this name, but a
// kept dead letter finds its step by it.
//
//go:noinline
func (s Stream[T]) Named(name string) Stream[T] {
	s.outlet.name(name)
	return s
}

func (o outlet) filter(hasFunc bool, keep func(operator.Record) bool) outlet {
	return o.then(o.local(graph.Node{Name: "Filter", KeepsKey: true}, hasFunc, operator.Filter(o.records, keep)))
}

func (o outlet) peek(hasFunc bool, look func(operator.Record)) outlet {
	return o.then(o.oneToOne(graph.Node{Name: "Peek", KeepsKey: true}, hasFunc, operator.Peek(o.records, look)))
}

func (o outlet) name(name string) {
	o.owner().check(batch.CheckName("step", name))
	n := cmp.Or(o.node.helps, o.node)
	n.Name = name
	n.Named = true
}
