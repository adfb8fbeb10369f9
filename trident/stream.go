package trident

import (
	"cmp"
	"context"
	"iter"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/engine"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/state"
)

// Stream is the output of a step. To fork it, use it more than once.
type Stream[T any] struct{ outlet outlet }

func streamOf[T any](t *Topology, n *node, port int) Stream[T] { return Stream[T]{outlet{t, n, port}} }

// From reads a source. The name identifies its positions in the store.
func From[T any](t *Topology, name string, source batch.Source[T]) Stream[T] {
	t.claim(state.Positions, name)
	t.require(source != nil, "the source")
	// How a source is shared may depend on flags that have yet to be parsed.
	erase := func() operator.Source { return operator.NewSource(name, source) }
	n := t.add(graph.Node{Name: "source " + name}, operator.Spec{}, graph.Fused)
	n.fallible, n.spec = true, func(int) operator.Spec { return erase().Spec }
	t.sources = append(t.sources, func() engine.Source { return engine.Source{Source: erase(), Node: n.index} })
	return streamOf[T](t, n, operator.Main)
}

// local adds a step that runs a function of the user's, wherever the records are.
func local[U, T any](s Stream[T], like graph.Node, hasFunc bool, spec operator.Spec) Stream[U] {
	t := s.outlet.owner()
	t.require(hasFunc, "the function of "+like.Name)
	n := t.add(like, spec, graph.Fused, s.outlet)
	n.fallible = true
	return streamOf[U](t, n, operator.Main)
}

func each[T, U any](s Stream[T], like graph.Node, hasFunc bool, bind func(context.Context, *operator.Emitter[U]) func(T) error) Stream[U] {
	return local[U](s, like, hasFunc, operator.Each(bind))
}

func mapAs[T, U any](s Stream[T], like graph.Node, hasFunc bool, f func(T) U) Stream[U] {
	mapped := local[U](s, like, hasFunc, operator.Map(f))
	mapped.outlet.node.single = s.outlet.node.single
	return mapped
}

// Map replaces each record with the result of a function.
func Map[T, U any](s Stream[T], f func(T) U) Stream[U] {
	return mapAs(s, graph.Node{Name: "Map"}, f != nil, f)
}

// FlatMap replaces each record with any number of others. For a function that
// returns a slice, wrap the result in [slices.Values].
func FlatMap[T, U any](s Stream[T], f func(T) iter.Seq[U]) Stream[U] {
	return each(s, graph.Node{Name: "FlatMap"}, f != nil, func(_ context.Context, out *operator.Emitter[U]) func(T) error {
		yield := out.Yielder()
		return func(record T) error {
			if results := f(record); results != nil {
				results(yield)
			}
			return nil
		}
	})
}

// Each is the general step: its function emits any number of records, and may
// fail. What a failed call has emitted is dropped. emit is valid only during the
// call, and on one goroutine at a time. ctx ends when the attempt is given up.
//
// An error is retried a few times, and then stops the topology. Mark it with
// [Transient] or [BadRecord] to change that.
func Each[T, U any](s Stream[T], f func(ctx context.Context, record T, emit func(U)) error) Stream[U] {
	return each(s, graph.Node{Name: "Each"}, f != nil, func(ctx context.Context, out *operator.Emitter[U]) func(T) error {
		emit := out.Emitter()
		return func(record T) error { return f(ctx, record, emit) }
	})
}

// MapChunk is [Map] for bulk look-ups: its function takes a run of records, as a
// rule a few hundred, and returns one result for each, in order. If it panics or
// reports a [BadRecord], the run is halved until the record is found.
func MapChunk[T, U any](s Stream[T], f func(ctx context.Context, records []T) ([]U, error)) Stream[U] {
	return local[U](s, graph.Node{Name: "MapChunk"}, f != nil, operator.MapChunk(f))
}

// Filter keeps the records for which a function returns true.
func (s Stream[T]) Filter(keep func(T) bool) Stream[T] {
	return each(s, graph.Node{Name: "Filter", KeepsKey: true}, keep != nil, func(_ context.Context, out *operator.Emitter[T]) func(T) error {
		return func(record T) error {
			if keep(record) {
				out.Emit(record)
			}
			return nil
		}
	})
}

// Peek shows each record to a function, for logging or debugging. The function
// also sees the records of attempts that fail, and so may see one twice.
func (s Stream[T]) Peek(look func(T)) Stream[T] {
	return mapAs(s, graph.Node{Name: "Peek", KeepsKey: true}, look != nil, func(record T) T {
		look(record)
		return record
	})
}

// Merge has the records of all its streams. It moves none of them.
func Merge[T any](first Stream[T], more ...Stream[T]) Stream[T] {
	t, inputs := first.outlet.owner(), []outlet{first.outlet}
	for _, s := range more {
		inputs = append(inputs, s.outlet)
	}
	n := t.add(graph.Node{Name: "Merge", KeepsKey: true}, operator.Pass[T](len(inputs)), graph.Fused, inputs...)
	return streamOf[T](t, n, operator.Main)
}

// Named names the step that made the stream, in plans, errors and dead letters.
// Nothing stored depends on this name.
func (s Stream[T]) Named(name string) Stream[T] {
	s.outlet.owner().check(batch.CheckName("step", name))
	cmp.Or(s.outlet.node.helps, s.outlet.node).Name = name
	return s
}
