package trident

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
)

// Pair is a value with its key.
type Pair[K, V any] = batch.Pair[K, V]

// Grouped is a stream whose records have keys. Any stream of pairs is one, so the
// output of a keyed step can feed the next without a new [GroupBy], and then its
// records need not move.
//
// A key is a string, an integer or a bool, a struct or array of those, or a type
// such as netip.Addr that marshals itself as text. Encoded, it has at most 16 KiB.
type Grouped[K comparable, T any] = Stream[Pair[K, T]]

// GroupBy gives each record a key. Records move only when a later step needs
// those of one key together.
func GroupBy[T any, K comparable](s Stream[T], key func(T) K) Grouped[K, T] {
	return streamOf[Pair[K, T]](s.outlet.local(graph.Node{Name: "GroupBy", OnlyKeys: true}, key != nil, operator.Key(key)), operator.Main)
}

// All is the one key of [GroupAll].
type All = struct{}

// GroupAll gives all records one key, for a table that holds a single value.
func GroupAll[T any](s Stream[T]) Grouped[All, T] {
	n := s.outlet.local(graph.Node{Name: "GroupAll", OnlyKeys: true}, true, operator.Key(func(T) All { return All{} }))
	return streamOf[Pair[All, T]](n.infallible(), operator.Main)
}

// MapValues replaces each value with the result of a function, and keeps its key.
func MapValues[K comparable, T, U any](s Grouped[K, T], f func(T) U) Grouped[K, U] {
	spec := operator.Map(func(p Pair[K, T]) Pair[K, U] { return Pair[K, U]{Key: p.Key, Value: f(p.Value)} })
	return streamOf[Pair[K, U]](s.outlet.oneToOne(graph.Node{Name: "MapValues", KeepsKey: true}, f != nil, spec), operator.Main)
}

// Values drops the keys.
func Values[K comparable, T any](s Grouped[K, T]) Stream[T] {
	return streamOf[T](s.outlet.values(operator.TypeOf[T]()), operator.Main)
}

func (o outlet) values(of *operator.Type) *node {
	return o.oneToOne(graph.Node{Name: "Values"}, true, operator.Values(o.records, of)).infallible()
}
