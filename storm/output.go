package storm

import (
	"fmt"
	"slices"
)

// Tuple is a value on its way to a bolt. Other tasks may share the value, and a spout may send it again, so it must not be changed.
type Tuple[T any] struct {
	Value  T
	Anchor Anchor
	From   *Sender
}

// Sender says where a tuple came from.
type Sender struct {
	Component, Stream string
	Task              int
}

// Anchor is a tuple's place in the trees of some messages. The zero Anchor is in none.
type Anchor struct {
	treeEdge
	more *[]treeEdge
}

// treeEdge is the root of a tree, and the id of the edge that leads to a tuple in it.
type treeEdge struct{ root, edge uint64 }

func (a Anchor) others() []treeEdge {
	if a.more == nil {
		return nil
	}
	return *a.more
}

// Output is how one task emits and acks. Only that task's goroutine may use it, except for [Output.Do].
type Output[T any] struct {
	t    *task
	main *outlet[T]
}

func newOutput[T any](t *task) *Output[T] { return &Output[T]{t, Named[T](Default).outlet(t)} }

// Emitter is any [Output].
type Emitter interface{ task() *task }

func (o *Output[T]) task() *task { return o.t }

// Emit sends a tuple to the default stream, and waits while its receivers are behind. It joins the
// trees of its anchors, which must not have been acked yet. With none, nothing replays it if it is lost.
func (o *Output[T]) Emit(value T, anchors ...Anchor) { o.main.emit(o.t, 0, value, anchors) }

// EmitDirect is Emit to the task with an ID, whose bolt takes the stream by [Stream.Direct].
func (o *Output[T]) EmitDirect(task int, value T, anchors ...Anchor) {
	o.main.emit(o.t, directTo(task), value, anchors)
}

// Emit is [Output.Emit] to the stream of this name.
func (n Named[T]) Emit(out Emitter, value T, anchors ...Anchor) {
	n.outlet(out.task()).emit(out.task(), 0, value, anchors)
}

// EmitDirect is [Output.EmitDirect] to the stream of this name.
func (n Named[T]) EmitDirect(out Emitter, task int, value T, anchors ...Anchor) {
	n.outlet(out.task()).emit(out.task(), directTo(task), value, anchors)
}

// directTo keeps the ID 0, which no task has, from meaning that none was named.
func directTo(task int) int {
	if task == 0 {
		return -1
	}
	return task
}

// Receivers returns the IDs of the tasks that the last tuple went to. The slice is valid until the next emit.
func (o *Output[T]) Receivers() []int {
	if h, ok := o.t.host.(interface{ Receivers() []int }); ok {
		return h.Receivers()
	}
	return o.t.receivers
}

// Ack says, once, that a tuple has been dealt with.
func (o *Output[T]) Ack(a Anchor) {
	o.t.acked++
	o.t.host.Ack(a)
}

// Fail fails a tuple's trees, and their spouts are told at once. The cause is logged, and shown in the status.
func (o *Output[T]) Fail(a Anchor, cause error) {
	o.t.failed++
	o.t.host.Fail(a, cause)
}

// Extend restarts the time-out of a tuple's trees.
func (o *Output[T]) Extend(a Anchor) { o.t.host.Extend(a) }

// Do asks the task's goroutine to make a call soon, in which it can emit and ack. Do is safe on any goroutine, and
// never waits. An error of the call ends the task. No call is made once the task's Finish is due.
func (o *Output[T]) Do(call func() error) { o.t.host.Do(call) }

// outlet is one stream of one task.
type outlet[T any] struct {
	name             string
	taps, directTaps []func(T)
}

func (o *outlet[T]) streamName() string { return o.name }

func (n Named[T]) outlet(t *task) *outlet[T] {
	for _, o := range t.outlets {
		if typed, ok := o.(*outlet[T]); ok && typed.name == string(n) {
			return typed
		} else if o.streamName() == string(n) {
			t.misused(fmt.Errorf("its stream %q is given two types", n))
		}
	}
	o := &outlet[T]{name: string(n)}
	t.outlets = append(t.outlets, o)
	return o
}

func (o *outlet[T]) emit(t *task, direct int, value T, anchors []Anchor) {
	t.roots = t.roots[:0]
	t.receivers = t.receivers[:0]
	t.direct = direct
	for _, a := range anchors {
		if a.root != 0 {
			t.roots = append(t.roots, a.root)
		}
		for _, m := range a.others() {
			t.roots = append(t.roots, m.root)
		}
	}
	if len(anchors) > 1 {
		slices.Sort(t.roots)
		t.roots = slices.Compact(t.roots)
	}
	t.emitted++
	for _, tap := range o.taps {
		tap(value)
	}
	before := len(t.receivers)
	for _, tap := range o.directTaps {
		tap(value)
	}
	switch {
	case t.hosted && len(o.taps) == 0:
		t.misused(fmt.Errorf("its host does not forward the stream %q", o.name))
	case len(t.receivers) > before || t.hosted:
	case direct != 0:
		t.misused(fmt.Errorf("task %d does not take the stream %q by a direct grouping", direct, o.name))
	case len(o.directTaps) > 0:
		t.misused(fmt.Errorf("a bolt takes the stream %q by a direct grouping, so each tuple needs EmitDirect", o.name))
	}
}
