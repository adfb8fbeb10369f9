package storm

import (
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/callsite"
	"github.com/tine/tine/internal/codec"
)

// Stream is one output of a spout or a bolt. Its methods, and [Fields], are the groupings:
// each makes an [Input] for a bolt. The tuples of a stream that no bolt takes are dropped.
type Stream[T any] struct {
	from *component
	name Named[T]
}

// Named is the name of a stream of T, for a spout or bolt that has more than one.
//
//	const refused storm.Named[Order] = "refused"
type Named[T any] string

// Default is the name of the stream that [Output.Emit] emits to.
const Default = "default"

// Node is a [SpoutNode] or a [BoltNode].
type Node interface{ node() *component }

func (s Stream[T]) node() *component {
	if s.from == nil {
		panic(callsite.Outside() + ": this stream was never assigned: it must come from a function of package storm")
	}
	return s.from
}

// Of returns the stream of this name that a spout or bolt has.
func (n Named[T]) Of(node Node) Stream[T] {
	node.node().topology.check(batch.CheckName("stream", string(n)))
	return Stream[T]{node.node(), n}
}

// Input is a stream with its grouping.
type Input[T any] struct {
	from             *component
	stream, grouping string
	// tap makes a sender pass each tuple of the stream to deliver, once for each task that is to get it.
	tap func(sender *task, to receivers, deliver func(task int, value T))
}

// receivers is the tasks of a bolt, as one sender sees them.
type receivers struct {
	firstID int
	all     []int
	local   []int
}

const none, direct = "none", "direct"

func group[T any](s Stream[T], name string, bind func(sender *task, to receivers, deliver func(int, T)) func(T)) Input[T] {
	return Input[T]{s.node(), string(s.name), name, func(sender *task, to receivers, deliver func(int, T)) {
		out := s.name.outlet(sender)
		if name == direct {
			out.directTaps = append(out.directTaps, bind(sender, to, deliver))
		} else {
			out.taps = append(out.taps, bind(sender, to, deliver))
		}
	}}
}

func roundRobin[T any](sender *task, among []int, deliver func(int, T)) func(T) {
	next := sender.Index % len(among)
	return func(value T) {
		deliver(among[next], value)
		next++
		if next == len(among) {
			next = 0
		}
	}
}

// Shuffle deals the tuples to the tasks in turn.
func (s Stream[T]) Shuffle() Input[T] {
	return group(s, "shuffle", func(sender *task, to receivers, deliver func(int, T)) func(T) {
		return roundRobin(sender, to.all, deliver)
	})
}

// LocalOrShuffle is Shuffle among the tasks on the sender's worker, or among all if there are none.
func (s Stream[T]) LocalOrShuffle() Input[T] {
	return group(s, "local or shuffle", func(sender *task, to receivers, deliver func(int, T)) func(T) {
		if len(to.local) == 0 {
			return roundRobin(sender, to.all, deliver)
		}
		return roundRobin(sender, to.local, deliver)
	})
}

// All gives every task each tuple.
func (s Stream[T]) All() Input[T] {
	return group(s, "all", func(_ *task, to receivers, deliver func(int, T)) func(T) {
		return func(value T) {
			for task := range to.all {
				deliver(task, value)
			}
		}
	})
}

// Global gives all tuples to the first task.
func (s Stream[T]) Global() Input[T] {
	return group(s, "global", func(_ *task, _ receivers, deliver func(int, T)) func(T) {
		return func(value T) { deliver(0, value) }
	})
}

// None runs the bolt in its sender's goroutine, with a task for each of the sender's. It must be the bolt's only input.
func (s Stream[T]) None() Input[T] {
	return group(s, none, func(sender *task, _ receivers, deliver func(int, T)) func(T) {
		return func(value T) { deliver(sender.Index, value) }
	})
}

// Direct gives each tuple to the task that its sender names with [Output.EmitDirect].
func (s Stream[T]) Direct() Input[T] {
	return group(s, direct, func(sender *task, to receivers, deliver func(int, T)) func(T) {
		return func(value T) {
			if task := sender.direct - to.firstID; task >= 0 && task < len(to.all) {
				deliver(task, value)
			}
		}
	})
}

// Custom lets pick choose the tasks for each tuple: it calls to with the index of each, from 0 to tasks-1. All
// senders share pick, so it must be safe for concurrent use.
func (s Stream[T]) Custom(pick func(value T, tasks int, to func(index int))) Input[T] {
	if pick == nil {
		s.node().topology.check(errors.New("the function of a custom grouping is nil"))
	}
	return group(s, "custom", func(sender *task, to receivers, deliver func(int, T)) func(T) {
		var current T
		send := func(index int) {
			if index < 0 || index >= len(to.all) {
				sender.misused(fmt.Errorf("a custom grouping picked task %d of %d", index, len(to.all)))
			} else {
				deliver(index, current)
			}
		}
		return func(value T) {
			current = value
			pick(value, len(to.all), send)
		}
	})
}

// Fields gives all tuples with one key to one task. A key is of a type that a table's key can have.
func Fields[T any, K comparable](s Stream[T], key func(T) K) Input[T] {
	keys, err := codec.NewKeyCodec[K]()
	s.node().topology.check(err)
	if key == nil {
		s.from.topology.check(errors.New("the function of a fields grouping is nil"))
	}
	return group(s, "fields", func(_ *task, to receivers, deliver func(int, T)) func(T) {
		var k K
		var scratch []byte
		return func(value T) {
			k = key(value)
			deliver(int(xxh3.Hash(keys.Bytes(&k, &scratch))>>32*uint64(len(to.all))>>32), value)
		}
	})
}

// As converts an input's tuples in their senders, so that a bolt can take streams of several types.
func As[T, U any](in Input[T], convert func(T) U) Input[U] {
	return Input[U]{in.from, in.stream, in.grouping, func(sender *task, to receivers, deliver func(int, U)) {
		in.tap(sender, to, func(task int, value T) { deliver(task, convert(value)) })
	}}
}
