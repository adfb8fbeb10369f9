package trident

import (
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
)

// CoGroup emits, for each key that either stream has in a batch, the records of
// both, in source order.
func CoGroup[K comparable, L, R any](left Grouped[K, L], right Grouped[K, R]) Grouped[K, ops.Groups[L, R]] {
	return coGroup(left, right, "CoGroup", func(groups ops.Groups[L, R], yield func(ops.Groups[L, R]) bool) { yield(groups) })
}

// Join emits each pair of records that share a key within one batch.
//
// Batches end anywhere, so only records that come from one source record are sure to meet. To match records whenever
// they arrive, use [JoinStreams], [IntervalJoin] or [AsOfJoin].
func Join[K comparable, L, R any](left Grouped[K, L], right Grouped[K, R]) Grouped[K, ops.Joined[L, R]] {
	return join(left, right, "Join", ops.JoinKind{})
}

// LeftJoin is [Join], and also emits each left record that has no partner.
func LeftJoin[K comparable, L, R any](left Grouped[K, L], right Grouped[K, R]) Grouped[K, ops.Joined[L, R]] {
	return join(left, right, "LeftJoin", ops.JoinKind{KeepLeft: true})
}

// RightJoin is [Join], and also emits each right record that has no partner.
func RightJoin[K comparable, L, R any](left Grouped[K, L], right Grouped[K, R]) Grouped[K, ops.Joined[L, R]] {
	return join(left, right, "RightJoin", ops.JoinKind{KeepRight: true})
}

// FullJoin is [Join], and also emits each record that has no partner.
func FullJoin[K comparable, L, R any](left Grouped[K, L], right Grouped[K, R]) Grouped[K, ops.Joined[L, R]] {
	return join(left, right, "FullJoin", ops.JoinKind{KeepLeft: true, KeepRight: true})
}

func join[K comparable, L, R any](left Grouped[K, L], right Grouped[K, R], name string, kind ops.JoinKind) Grouped[K, ops.Joined[L, R]] {
	return coGroup(left, right, name, func(groups ops.Groups[L, R], yield func(ops.Joined[L, R]) bool) { groups.Rows(kind, yield) })
}

func coGroup[K comparable, L, R, U any](
	left Grouped[K, L], right Grouped[K, R], name string, rows func(ops.Groups[L, R], func(U) bool),
) Grouped[K, U] {
	t := left.outlet.owner()
	n := t.add(graph.Node{Name: name, KeepsKey: true}, operator.CoGroup[K](keyCodec[K](t).Untyped, rows),
		graph.ByKey, left.outlet, right.outlet)
	n.fallible, n.mixes = true, true
	return streamOf[Pair[K, U]](n, operator.Main)
}
