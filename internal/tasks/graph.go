package tasks

import (
	"cmp"
	"context"
	"fmt"
)

// Graph is a set of components. Every worker builds the whole graph from one goroutine, and then calls [Graph.Run]
// once to start its own tasks. Set the fields first.
type Graph struct {
	// Worker is the number of this worker, and Transport reaches the others.
	Worker    int
	Transport Transport
	// Schedule, if set, is called before each turn of a task, and may block. A
	// simulation uses it to decide which task runs next.
	Schedule func(context.Context, Address)

	runners   []runner
	fail      context.CancelCauseFunc
	receivers map[string]func(ctx context.Context, frame []byte) error
}

// Set is the tasks of a component.
type Set struct {
	Name string
	// Homes has the worker of each task.
	Homes []int
	// Meter, if set, times the turns of a [Handler].
	Meter *Meter
}

// Address names a task.
type Address struct {
	Component string
	Task      int
}

// String names the task in a message.
func (a Address) String() string { return fmt.Sprintf("%s, task %d", a.Component, a.Task) }

type runner struct {
	Set
	run func(ctx context.Context, task int) error
}

// Add adds a component. run is the body of each task. When it returns, the graph stops.
func (g *Graph) Add(c Set, run func(ctx context.Context, task int) error) {
	g.runners = append(g.runners, runner{c, run})
}

// Turn must be called before each piece of a task's work, so that [Graph.Schedule] can order them.
func (g *Graph) Turn(ctx context.Context, a Address) {
	if g.Schedule != nil {
		g.Schedule(ctx, a)
	}
}

// Handler is one task of a consumer of messages. Its methods are called by one goroutine.
type Handler[T any] interface {
	Handle(ctx context.Context, message T) error
	Close() error
}

// Serve adds the tasks that take an input's messages. open makes each, on that task's goroutine.
func (in *Input[T]) Serve(open func(ctx context.Context, task int) (Handler[T], error)) *Input[T] {
	in.graph.Add(in.Set, func(ctx context.Context, task int) error {
		ctx, watch := in.Meter.Watch(ctx)
		watch.Start()
		handler, err := open(ctx, task)
		watch.Stop()
		if err != nil {
			return err
		}
		for err == nil && ctx.Err() == nil {
			select {
			case message := <-in.queues[task]:
				in.graph.Turn(ctx, Address{in.Name, task})
				watch.Start()
				err = handler.Handle(ctx, message)
				watch.Stop()
			case <-ctx.Done():
			}
		}
		return cmp.Or(err, handler.Close())
	})
	return in
}

// Relay adds one task on the leader, which passes on each message from a channel. from is called only on the
// leader.
func Relay[T any](g *Graph, name string, from func() <-chan T, pass func(context.Context, T) error) {
	g.Add(Set{Name: name, Homes: []int{0}}, func(ctx context.Context, _ int) (err error) {
		for messages := from(); err == nil; {
			select {
			case message := <-messages:
				g.Turn(ctx, Address{name, 0})
				err = pass(ctx, message)
			case <-ctx.Done():
				return nil
			}
		}
		return err
	})
}
