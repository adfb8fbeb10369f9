package trident

import (
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
)

func (s Stream[T]) move(name string, route graph.Route, spec operator.Spec) Stream[T] {
	t := s.outlet.owner()
	return streamOf[T](t, t.add(graph.Node{Name: name, OnlyMoves: true}, spec, route, s.outlet), operator.Main)
}

// Shuffle spreads the records evenly over the tasks of a new stage.
func (s Stream[T]) Shuffle() Stream[T] {
	return s.move("Shuffle", graph.Shuffle, operator.Pass[T](1))
}

// Global moves all records to one task.
func (s Stream[T]) Global() Stream[T] { return s.move("Global", graph.Global, operator.Pass[T](1)) }

// Broadcast gives every task of a new stage each record.
func (s Stream[T]) Broadcast() Stream[T] {
	return s.move("Broadcast", graph.Broadcast, operator.Pass[T](1))
}

// Partition moves each record to the task whose number a function returns, modulo
// the number of tasks.
func (s Stream[T]) Partition(task func(T) int) Stream[T] {
	t := s.outlet.owner()
	t.require(task != nil, "the function of Partition")
	pick := t.add(graph.Node{Name: "pick a task", OnlyKeys: true}, operator.Key(task), graph.Fused, s.outlet)
	pick.fallible = true
	move := t.add(graph.Node{Name: "Partition", OnlyMoves: true}, operator.PartitionByNumber[T](), graph.Custom, outlet{t, pick, operator.Main})
	return streamOf[T](t, move, operator.Main)
}

// PartitionBy is [GroupBy], and moves the records of each key to one task at once.
func PartitionBy[T any, K comparable](s Stream[T], key func(T) K) Grouped[K, T] {
	spec := operator.PartitionByKey[K, T](keyCodec[K](s.outlet.owner()))
	return GroupBy(s, key).move("PartitionBy", graph.ByKey, spec)
}

// Parallelism sets the number of tasks for the step that made the stream, and so
// for all that is fused with it. Of two numbers for one stage, the higher wins.
// Raise it for a function that mostly waits.
func (s Stream[T]) Parallelism(tasks int) Stream[T] {
	s.outlet.owner().check(checkParallelism(tasks))
	s.outlet.node.Tasks = max(tasks, 0)
	return s
}

func checkParallelism(tasks int) error {
	if tasks < 1 || tasks > batch.Shards {
		return fmt.Errorf("the parallelism is %d, and must be from 1 to %d", tasks, batch.Shards)
	}
	return nil
}
