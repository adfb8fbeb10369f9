package trident

import (
	"errors"

	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
)

// aggregate adds the step behind every aggregation. Its results are on the port NewValues.
func aggregate[K comparable, T, A any](
	s Grouped[K, T], like graph.Node, need graph.Route, table operator.Table[K, A], agg ops.Aggregator[T, A],
) *node {
	t := s.outlet.owner()
	t.check(checkAggregator(agg))
	like.Combines = agg.Merge != nil
	n := t.add(like, operator.Spec{}, need, s.outlet)
	n.fallible = true
	n.spec = func(inputs int) operator.Spec {
		if n.Combines {
			return operator.Combine(table, agg)
		}
		return operator.Reduce(table, inputs-1, agg)
	}
	return n
}

func checkAggregator[T, A any](agg ops.Aggregator[T, A]) error {
	if agg.Complete().Add == nil {
		return errors.New("the aggregator is incomplete: it needs Add, or Init and Merge, and Top needs a positive number")
	}
	return nil
}

// aggregateBatch aggregates within each batch. The accumulator is not stored, but
// it must be storable, since encoding it is how a failed call is undone.
func aggregateBatch[K comparable, T, A any](s Grouped[K, T], name string, need graph.Route, agg ops.Aggregator[T, A]) Grouped[K, A] {
	t := s.outlet.owner()
	table := operator.Table[K, A]{Keys: keyCodec[K](t), Values: valueCodec[A](t)}
	return streamOf[Pair[K, A]](aggregate(s, graph.Node{Name: name, KeepsKey: true}, need, table, agg), operator.NewValues)
}

func aggregateAll[T, A any](s Stream[T], name string, need graph.Route, agg ops.Aggregator[T, A]) Stream[A] {
	keyed := aggregateBatch(GroupAll(s), name, need, agg)
	results := Values(keyed)
	if need == graph.Global && s.outlet.topology.parent != nil && agg.Zero != nil {
		zero := operator.OrZero(results.outlet.records, func() operator.Record { return operator.Record(new(agg.Zero())) })
		results.outlet = results.outlet.then(results.outlet.local(graph.Node{Name: "zero if empty"}, true, zero))
	}
	results.outlet.node.helps = keyed.outlet.node
	results.outlet.node.single = need == graph.Global
	return results
}

// Aggregate emits one result for each batch that has records. For a result over
// all batches, use [PersistentAggregate] on [GroupAll].
func Aggregate[T, A any](s Stream[T], agg ops.Aggregator[T, A]) Stream[A] {
	return aggregateAll(s, "Aggregate", graph.Global, agg)
}

// AggregateByKey emits one result for each key of each batch.
func AggregateByKey[K comparable, T, A any](s Grouped[K, T], agg ops.Aggregator[T, A]) Grouped[K, A] {
	return aggregateBatch(s, "AggregateByKey", graph.ByKey, agg)
}

// PartitionAggregate is [Aggregate] within each task: it moves no records, and
// emits one result for each task that has some.
func PartitionAggregate[T, A any](s Stream[T], agg ops.Aggregator[T, A]) Stream[A] {
	return aggregateAll(s, "PartitionAggregate", graph.Fused, agg)
}

// PartitionAggregateByKey is [AggregateByKey] within each task: it moves no
// records, so a key has a result in each task that has records of it.
func PartitionAggregateByKey[K comparable, T, A any](s Grouped[K, T], agg ops.Aggregator[T, A]) Grouped[K, A] {
	return aggregateBatch(s, "PartitionAggregateByKey", graph.Fused, agg)
}

// PersistentAggregate keeps a result for each key, over all batches, in a table.
// The name identifies the table in the store.
func PersistentAggregate[K comparable, T, A any](s Grouped[K, T], name string, agg ops.Aggregator[T, A]) Table[K, A] {
	table := newTable[K, A](s.outlet.owner(), name)
	table.outlet.node = aggregate(s, tableNode(table.stored.Name), graph.ByKey, table.stored, agg)
	table.outlet.node.writes = []string{table.stored.Name}
	return table
}
