package storm

import (
	"context"
	"encoding/binary"
	"fmt"
)

// Transport joins the processes that run one topology. Each builds the same
// graph, and runs the tasks that are local to it. [Mesh] is one.
type Transport interface {
	// Home names the process of a task, or is empty for this one. The answer must not change.
	Home(Address) string
	// Send has a frame passed to [Topology.Receive] in another process. Frames from one
	// goroutine to one component must arrive in order, and at most once. Send blocks
	// while that component is behind, and never for another's sake.
	Send(ctx context.Context, home, component string, frame []byte) error
}

// Wire turns a bolt's tuples into bytes and back.
type Wire[T any] interface {
	Append(dst []byte, tuple T) ([]byte, error)
	// Decode may keep src.
	Decode(src []byte) (T, error)
}

// Receive queues a frame from another process, and waits while a task's queue is full.
func (t *Topology) Receive(ctx context.Context, component string, frame []byte) error {
	for _, c := range t.components {
		if c.name == component && c.receive != nil {
			return c.receive(ctx, frame)
		}
	}
	return fmt.Errorf("there is no bolt %s", component)
}

func (t *Topology) home(a Address) string {
	if t.Transport == nil {
		return ""
	}
	return t.Transport.Home(a)
}

// A frame is a tuple, and then the range of tasks that get it, as two numbers of 4 bytes.
// So a tuple for many tasks crosses to their process once.
const frameTrailer = 8

// send gives a tuple to some tasks of one process.
func (in *Input[T]) send(ctx context.Context, first, last int, tuple T) error {
	home := in.homes[first]
	if home == "" {
		for task := first; task < last; task++ {
			if err := in.enqueue(ctx, task, tuple); err != nil {
				return err
			}
		}
		return nil
	}
	if in.spec.Wire == nil {
		return fmt.Errorf("bolt %s has no wire format, so its tuples cannot cross processes", in.spec.Name)
	}
	frame, err := in.spec.Wire.Append(nil, tuple)
	if err != nil {
		return fmt.Errorf("encode a tuple for %s: %w", in.spec.Name, err)
	}
	frame = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(frame, uint32(first)), uint32(last))
	return in.topology.Transport.Send(ctx, home, in.spec.Name, frame)
}

func (in *Input[T]) receive(ctx context.Context, frame []byte) error {
	end := len(frame) - frameTrailer
	if end < 0 || in.spec.Wire == nil {
		return fmt.Errorf("bolt %s cannot read a frame of %d bytes", in.spec.Name, len(frame))
	}
	first, last := int(binary.BigEndian.Uint32(frame[end:])), int(binary.BigEndian.Uint32(frame[end+4:]))
	if first < 0 || first >= last || last > len(in.homes) || in.homes[first] != "" || in.sameHome(first, last) != last {
		return fmt.Errorf("tasks %d to %d of %s are not those of this process", first, last-1, in.spec.Name)
	}
	tuple, err := in.spec.Wire.Decode(frame[:end:end])
	if err != nil {
		return fmt.Errorf("decode a tuple for %s: %w", in.spec.Name, err)
	}
	return in.send(ctx, first, last, tuple)
}

// sameHome returns the end of the run of tasks that share the first one's process.
func (in *Input[T]) sameHome(first, last int) int {
	end := first + 1
	for end < last && in.homes[end] == in.homes[first] {
		end++
	}
	return end
}
