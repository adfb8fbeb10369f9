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
	return groupAs(s, "GroupBy", key)
}

func groupAs[T any, K comparable](s Stream[T], name string, key func(T) K) Grouped[K, T] {
	return local[Pair[K, T]](s, graph.Node{Name: name, OnlyKeys: true}, key != nil, operator.Key(key))
}

// All is the one key of [GroupAll].
type All = struct{}

// GroupAll gives all records one key, for a table that holds a single value.
func GroupAll[T any](s Stream[T]) Grouped[All, T] {
	return infallible(groupAs(s, "GroupAll", func(T) All { return All{} }))
}

// MapValues replaces each value with the result of a function, and keeps its key.
func MapValues[K comparable, T, U any](s Grouped[K, T], f func(T) U) Grouped[K, U] {
	return mapAs(s, graph.Node{Name: "MapValues", KeepsKey: true}, f != nil, func(p Pair[K, T]) Pair[K, U] {
		return Pair[K, U]{Key: p.Key, Value: f(p.Value)}
	})
}

// Values drops the keys.
func Values[K comparable, T any](s Grouped[K, T]) Stream[T] {
	return infallible(mapAs(s, graph.Node{Name: "Values"}, true, func(p Pair[K, T]) T { return p.Value }))
}

// infallible marks a step that runs nothing of the user's, and so has no dead letters.
func infallible[T any](s Stream[T]) Stream[T] {
	s.outlet.node.fallible = false
	return s
}
