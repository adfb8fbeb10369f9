package tasks

import (
	"context"
	"encoding/binary"
	"fmt"
)

// Transport joins the processes that run one graph. [Mesh] is one.
type Transport interface {
	// Send has a frame passed to [Graph.Receive] on another worker. Frames from one
	// goroutine to one component must arrive in order, and at most once. Send blocks
	// while that component is behind, and never for another's sake.
	Send(ctx context.Context, worker int, component string, frame []byte) error
}

// Wire turns a component's messages into bytes and back.
type Wire[T any] interface {
	Append(dst []byte, message T) ([]byte, error)
	// Decode may keep src.
	Decode(src []byte) (T, error)
}

// Input is the queues of a component's tasks. It is safe for concurrent use.
type Input[T any] struct {
	Set
	graph  *Graph
	wire   Wire[T]
	queues []chan T
}

// NewInput returns an input at which up to queue messages may wait for each task.
func NewInput[T any](g *Graph, c Set, queue int, wire Wire[T]) *Input[T] {
	in := &Input[T]{Set: c, graph: g, wire: wire, queues: make([]chan T, len(c.Homes))}
	for task, home := range c.Homes {
		if home == g.Worker {
			in.queues[task] = make(chan T, queue)
		}
	}
	if g.receivers == nil {
		g.receivers = map[string]func(context.Context, []byte) error{}
	}
	g.receivers[c.Name] = in.receive
	return in
}

// Queue returns a task's queue, or nil for a task of another worker.
func (in *Input[T]) Queue(task int) <-chan T { return in.queues[task] }

// Send gives a message to the tasks from first to last-1, and waits while a queue is full. The message then
// belongs to its receivers. If there are several, none may change it.
func (in *Input[T]) Send(ctx context.Context, first, last int, message T) (err error) {
	var end int
	for ; first < last && err == nil; first = end {
		end = in.sameHome(first, last)
		if in.queues[first] == nil {
			err = in.transmit(ctx, first, end, message)
			continue
		}
		for task := first; task < end && err == nil; task++ {
			err = in.enqueue(ctx, task, message)
		}
	}
	return err
}

func (in *Input[T]) enqueue(ctx context.Context, task int, message T) error {
	select {
	case in.queues[task] <- message:
		return nil
	default:
	}
	defer Waiting(ctx)()
	select {
	case in.queues[task] <- message:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// A frame is a message, and then the range of tasks that get it, as two numbers of 4 bytes.
// So a message for many tasks crosses to their process once.
const frameTrailer = 8

func (in *Input[T]) transmit(ctx context.Context, first, last int, message T) error {
	frame, err := in.wire.Append(nil, message)
	if err != nil {
		return fmt.Errorf("encode a tuple for %s: %w", in.Name, err)
	}
	frame = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(frame, uint32(first)), uint32(last))
	defer Waiting(ctx)()
	return in.graph.Transport.Send(ctx, in.Homes[first], in.Name, frame)
}

// Receive queues a frame from another process, and waits while a task's queue is full.
func (g *Graph) Receive(ctx context.Context, component string, frame []byte) error {
	if receive := g.receivers[component]; receive != nil {
		return receive(ctx, frame)
	}
	return fmt.Errorf("there is no component %s", component)
}

func (in *Input[T]) receive(ctx context.Context, frame []byte) error {
	end := len(frame) - frameTrailer
	if end < 0 {
		return fmt.Errorf("%s cannot read a frame of %d bytes", in.Name, len(frame))
	}
	first := int(binary.BigEndian.Uint32(frame[end:]))
	last := int(binary.BigEndian.Uint32(frame[end+4:]))
	if first < 0 || first >= last || last > len(in.Homes) || in.queues[first] == nil || in.sameHome(first, last) != last {
		return fmt.Errorf("tasks %d to %d of %s are not those of this process", first, last-1, in.Name)
	}
	message, err := in.wire.Decode(frame[:end:end])
	if err != nil {
		return fmt.Errorf("decode a tuple for %s: %w", in.Name, err)
	}
	return in.Send(ctx, first, last, message)
}

// sameHome returns the end of the run of tasks that share the first one's process.
func (in *Input[T]) sameHome(first, last int) int {
	end := first + 1
	for end < last && in.Homes[end] == in.Homes[first] {
		end++
	}
	return end
}
