package storm

import (
	"context"
	"fmt"
)

// Transport joins the processes that run one topology. Each builds the same
// graph, and runs the tasks that are local to it.
type Transport interface {
	// Local reports whether a task runs in this process. The answer must not change.
	Local(Address) bool
	// Send has a frame passed to [Topology.Receive] in the task's process.
	// Frames from one goroutine to one task must arrive in order, and at most
	// once. Send blocks while the receiver is behind.
	Send(ctx context.Context, to Address, frame []byte) error
}

// Wire turns a bolt's tuples into frames and back.
type Wire[T any] interface {
	Encode(T) ([]byte, error)
	Decode([]byte) (T, error)
}

// Receive queues a frame from another process, and waits while the task's queue
// is full.
func (t *Topology) Receive(ctx context.Context, to Address, frame []byte) error {
	for _, c := range t.components {
		if c.name == to.Component && c.receive != nil && to.Task >= 0 && to.Task < c.tasks && t.local(to) {
			return c.receive(ctx, to.Task, frame)
		}
	}
	return fmt.Errorf("%s is no bolt of this process", to)
}

func (t *Topology) local(a Address) bool { return t.Transport == nil || t.Transport.Local(a) }

func (in *Input[T]) send(ctx context.Context, task int, tuple T) error {
	to := Address{in.spec.Name, task}
	if in.topology.local(to) {
		return in.enqueue(ctx, task, tuple)
	}
	if in.spec.Wire == nil {
		return in.noWire()
	}
	frame, err := in.spec.Wire.Encode(tuple)
	if err != nil {
		return fmt.Errorf("encode a tuple for %s: %w", to, err)
	}
	return in.topology.Transport.Send(ctx, to, frame)
}

func (in *Input[T]) receive(ctx context.Context, task int, frame []byte) error {
	if in.spec.Wire == nil {
		return in.noWire()
	}
	tuple, err := in.spec.Wire.Decode(frame)
	if err != nil {
		return fmt.Errorf("decode a tuple for %s: %w", Address{in.spec.Name, task}, err)
	}
	return in.enqueue(ctx, task, tuple)
}

func (in *Input[T]) noWire() error {
	return fmt.Errorf("bolt %s has no wire format, so its tuples cannot cross processes", in.spec.Name)
}
