package storm

import "context"

// Grouping picks the tasks that get a tuple. Each stream makes its own picker,
// which may keep state. A picker returns the tasks first to last-1.
type Grouping[T any] func(sender, tasks int) (pick func(tuple T) (first, last int))

// Shuffle deals tuples to the tasks in turn.
func Shuffle[T any]() Grouping[T] {
	return func(sender, tasks int) func(T) (int, int) {
		next := sender
		return func(T) (int, int) {
			task := next % tasks
			next = task + 1
			return task, task + 1
		}
	}
}

// All gives every task each tuple. The tasks share it, so none may change it.
func All[T any]() Grouping[T] {
	return func(_, tasks int) func(T) (int, int) {
		return func(T) (int, int) { return 0, tasks }
	}
}

// Global gives all tuples to the first task.
func Global[T any]() Grouping[T] { return Direct(func(T) int { return 0 }) }

// Direct gives a tuple to the task that a function names.
func Direct[T any](task func(T) int) Grouping[T] {
	return func(int, int) func(T) (int, int) {
		return func(tuple T) (int, int) {
			i := task(tuple)
			return i, i + 1
		}
	}
}

// Stream carries one task's tuples to a bolt. It is for one goroutine.
type Stream[T any] struct {
	to   *Input[T]
	pick func(T) (first, last int)
}

// Stream opens a stream to the bolt from the task with the given number.
func (in *Input[T]) Stream(sender int, g Grouping[T]) *Stream[T] {
	return &Stream[T]{to: in, pick: g(sender, in.spec.Tasks)}
}

// Emit sends a tuple, and waits while a queue is full. The tuple then belongs
// to its receivers.
func (s *Stream[T]) Emit(ctx context.Context, tuple T) error {
	first, last := s.pick(tuple)
	for first < last {
		end := s.to.sameHome(first, last)
		if err := s.to.send(ctx, first, end, tuple); err != nil {
			return err
		}
		first = end
	}
	return nil
}

func (in *Input[T]) enqueue(ctx context.Context, task int, tuple T) error {
	select {
	case in.queues[task] <- tuple:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
