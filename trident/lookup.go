package trident

import (
	"context"
	"maps"

	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
)

// Queryable is what [StateQuery] reads: a [Table], a [Static] map or a [Lookup].
type Queryable[K comparable, V any] interface {
	queried() (*Table[K, V], Lookup[K, V])
}

func (t Table[K, V]) queried() (*Table[K, V], Lookup[K, V]) { return &t, nil }

// Lookup is a table kept elsewhere. It gets a few hundred different keys at a
// time, and returns the values of those that have one. Its answers are no part
// of a transaction.
type Lookup[K comparable, V any] func(ctx context.Context, keys []K) (map[K]V, error)

func (l Lookup[K, V]) queried() (*Table[K, V], Lookup[K, V]) { return nil, l }

// Static returns a table that holds a copy of a map.
func Static[K comparable, V any](rows map[K]V) Lookup[K, V] {
	rows = maps.Clone(rows)
	return func(context.Context, []K) (map[K]V, error) { return rows, nil }
}

// StateQuery looks up each record's key. A [Table] is read at the owner of the
// key, as the record's own batch leaves it: with all the updates of that batch,
// and none of a later one. In a [Query] it is read as of the query's txid. Other
// tables are read wherever the record is.
func StateQuery[K comparable, T, V any](s Grouped[K, T], from Queryable[K, V]) Grouped[K, ops.Found[T, V]] {
	var table *Table[K, V]
	var lookup Lookup[K, V]
	if from != nil {
		table, lookup = from.queried()
	}
	t := s.outlet.owner()
	if table == nil {
		spec := operator.MapChunk(lookUpAll[K, T](lookup))
		n := s.outlet.local(graph.Node{Name: "StateQuery", KeepsKey: true}, lookup != nil, spec)
		return streamOf[Pair[K, ops.Found[T, V]]](n, operator.Main)
	}
	like := graph.Node{Name: "StateQuery " + table.stored.Name, KeepsKey: true, AtOwner: true}
	if t.root().owns(table.outlet) && t.parent == nil {
		like.After = []int{table.outlet.node.index}
	}
	n := t.add(like, operator.Query[K, T](table.stored), graph.ByKey, s.outlet)
	n.fallible = true
	return streamOf[Pair[K, ops.Found[T, V]]](n, operator.Main)
}

// FoundValues has the value that [StateQuery] found for each record, and nothing
// for a record whose key has none.
func FoundValues[K comparable, T, V any](s Grouped[K, ops.Found[T, V]]) Stream[V] {
	spec := operator.Each(func(_ context.Context, record Pair[K, ops.Found[T, V]], emit func(V)) error {
		if record.Value.OK {
			emit(record.Value.Value)
		}
		return nil
	})
	return streamOf[V](s.outlet.local(graph.Node{Name: "FoundValues"}, true, spec).infallible(), operator.Main)
}

func lookUpAll[K comparable, T, V any](lookup Lookup[K, V]) func(context.Context, []Pair[K, T]) ([]Pair[K, ops.Found[T, V]], error) {
	return func(ctx context.Context, records []Pair[K, T]) ([]Pair[K, ops.Found[T, V]], error) {
		values, err := lookup(ctx, distinctKeys(records))
		if err != nil {
			return nil, err
		}
		results := make([]Pair[K, ops.Found[T, V]], len(records))
		for i, r := range records {
			value, ok := values[r.Key]
			results[i] = Pair[K, ops.Found[T, V]]{Key: r.Key, Value: ops.Found[T, V]{Record: r.Value, Value: value, OK: ok}}
		}
		return results, nil
	}
}

func distinctKeys[K comparable, T any](records []Pair[K, T]) (keys []K) {
	seen := make(map[K]bool, len(records))
	for _, r := range records {
		if !seen[r.Key] {
			seen[r.Key] = true
			keys = append(keys, r.Key)
		}
	}
	return keys
}
