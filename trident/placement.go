package trident

import (
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
)

// move adds a step that only repartitions.
func (o outlet) move(name string, route graph.Route) outlet {
	return o.moveBy(name, route, operator.Pass(o.records, 1))
}

func (o outlet) moveBy(name string, route graph.Route, spec operator.Spec) outlet {
	return o.then(o.owner().add(graph.Node{Name: name, OnlyMoves: true}, spec, route, o))
}

func (o outlet) partition(hasFunc bool, task func(operator.Record) int) outlet {
	o.owner().require(hasFunc, "the function of Partition")
	picked := o.then(o.local(graph.Node{Name: "pick a task", OnlyKeys: true}, true, operator.Pick(o.records, task)))
	return picked.moveBy("Partition", graph.Custom, operator.Partition(o.records))
}

func (o outlet) setParallelism(tasks int) {
	o.owner().check(checkParallelism(tasks))
	o.node.Tasks = max(tasks, 0)
}

// Shuffle spreads the records evenly over the tasks of a new stage.
//
//go:noinline
func (s Stream[T]) Shuffle() Stream[T] {
	return Stream[T]{s.outlet.move("Shuffle", graph.Shuffle)}
}

// Global moves all records to one task.
//
//go:noinline
func (s Stream[T]) Global() Stream[T] { return Stream[T]{s.outlet.move("Global", graph.Global)} }

// Broadcast gives every task of a new stage each record.
//
//go:noinline
func (s Stream[T]) Broadcast() Stream[T] {
	return Stream[T]{s.outlet.move("Broadcast", graph.Broadcast)}
}

// Partition moves each record to the task whose number a function returns, modulo
// the number of tasks.
//
//go:noinline
func (s Stream[T]) Partition(task func(T) int) Stream[T] {
	return Stream[T]{s.outlet.partition(task != nil, func(r operator.Record) int { return task(*(*T)(r)) })}
}

// PartitionBy is [GroupBy], and moves the records of each key to one task at once.
func PartitionBy[T any, K comparable](s Stream[T], key func(T) K) Grouped[K, T] {
	keys := keyCodec[K](s.outlet.owner())
	pairs := GroupBy(s, key).outlet
	return Grouped[K, T]{pairs.moveBy("PartitionBy", graph.ByKey, operator.PartitionByKey(pairs.records, keys.Untyped))}
}

// Parallelism sets the number of tasks for the step that made the stream, and so
// for all that is fused with it. Of two numbers for one stage, the higher wins.
// Raise it for a function that mostly waits.
//
//go:noinline
func (s Stream[T]) Parallelism(tasks int) Stream[T] {
	s.outlet.setParallelism(tasks)
	return s
}

func checkParallelism(tasks int) error {
	if tasks < 1 || tasks > batch.Shards {
		return fmt.Errorf("the parallelism is %d, and must be from 1 to %d", tasks, batch.Shards)
	}
	return nil
}
