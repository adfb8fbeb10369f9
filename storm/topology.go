package storm

import (
	"context"
	"fmt"
)

// Topology is a graph of spouts and bolts. The zero Topology is empty. Build it
// from one goroutine, then [Topology.Run] it once.
type Topology struct {
	// Transport reaches tasks in other processes. If nil, all run in this one. Set it first.
	Transport Transport
	// Schedule, if set, is called before each turn of a task, and may block. A
	// simulation uses it to decide which task runs next.
	Schedule func(context.Context, Address)

	components []component
}

// Address names a task.
type Address struct {
	Component string
	Task      int
}

func (a Address) String() string { return fmt.Sprintf("%s, task %d", a.Component, a.Task) }

// Spout is one task of a source of tuples.
type Spout interface {
	// Next emits some tuples. It may block until ctx ends.
	Next(ctx context.Context) error
	Close() error
}

// Bolt is one task of a consumer of tuples. Its methods are called by one goroutine.
type Bolt[T any] interface {
	Execute(ctx context.Context, tuple T) error
	Close() error
}

type component struct {
	name    string
	tasks   int
	run     func(ctx context.Context, task int) error
	receive func(ctx context.Context, frame []byte) error
}

// AddSpout adds a spout. open makes each task, on that task's goroutine.
func (t *Topology) AddSpout(name string, tasks int, open func(ctx context.Context, task int) (Spout, error)) {
	t.components = append(t.components, component{name: name, tasks: tasks, run: func(ctx context.Context, task int) error {
		spout, err := open(ctx, task)
		if err != nil {
			return err
		}
		return t.loop(ctx, spout.Close, func() error {
			t.await(ctx, Address{name, task})
			return spout.Next(ctx)
		})
	}})
}

// BoltSpec describes a bolt.
type BoltSpec[T any] struct {
	Name  string
	Tasks int
	// Queue is the number of tuples that may wait for each task.
	Queue int
	// Open makes each task, on that task's goroutine.
	Open func(ctx context.Context, task int) (Bolt[T], error)
	// Wire is needed only for tuples that cross a [Transport].
	Wire Wire[T]
}

// Input is the receiving side of a bolt.
type Input[T any] struct {
	topology *Topology
	spec     BoltSpec[T]
	queues   []chan T
	homes    []string
}

// AddBolt adds a bolt, and returns its input for streams to lead to.
func AddBolt[T any](t *Topology, spec BoltSpec[T]) *Input[T] {
	in := &Input[T]{topology: t, spec: spec, queues: make([]chan T, spec.Tasks), homes: make([]string, spec.Tasks)}
	for i := range in.queues {
		if in.homes[i] = t.home(Address{spec.Name, i}); in.homes[i] == "" {
			in.queues[i] = make(chan T, spec.Queue)
		}
	}
	t.components = append(t.components, component{name: spec.Name, tasks: spec.Tasks, run: in.run, receive: in.receive})
	return in
}

func (in *Input[T]) run(ctx context.Context, task int) error {
	bolt, err := in.spec.Open(ctx, task)
	if err != nil {
		return err
	}
	return in.topology.loop(ctx, bolt.Close, func() error {
		select {
		case tuple := <-in.queues[task]:
			in.topology.await(ctx, Address{in.spec.Name, task})
			return bolt.Execute(ctx, tuple)
		case <-ctx.Done():
			return nil
		}
	})
}
