package trident

import (
	"context"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
)

// To sends the stream to a sink. The records commit with their batch, and are
// delivered from the store afterwards, so their type must be one that a [Table]
// could hold. The name identifies the sink's progress in the store.
func (s Stream[T]) To(name string, to batch.Sink[T]) {
	t := s.outlet.owner()
	t.claim(state.Output, name)
	t.require(to != nil, "the sink")
	codec := valueCodec[T](t)
	erased := operator.NewSink(name, to, codec)
	n := t.add(graph.Node{Name: "sink " + name}, erased.Spec, graph.Fused, s.outlet)
	if n.fallible = true; codec != nil {
		t.sinks = append(t.sinks, sink{Sink: erased, node: n.index, schema: codec.Schema()})
	}
}

// ToFunc sends the stream to a function, such as one that calls a webhook. It gets
// committed records only, one at a time, in order. After a crash it may get a
// record again, with the same id, by which the receiver can drop the repeat.
//
// Errors are treated as in [Each], but only the delivery is retried.
func (s Stream[T]) ToFunc(name string, f func(ctx context.Context, id string, record T) error) {
	s.outlet.owner().require(f != nil, "the function of ToFunc")
	s.To(name, &funcSink[T]{call: f})
}

type funcSink[T any] struct {
	call func(context.Context, string, T) error
	// A write takes the progress and puts it back, so one that hangs holds no lock.
	progress atomic.Pointer[progress]
}

// progress spares a retry the records of its commit that are done.
type progress struct {
	commit  batch.Commit
	next    int
	refused map[int]error // By number.
}

func (s *funcSink[T]) Open(_ context.Context, at batch.Outlet) (batch.Writer[T], batch.Commit, error) {
	return s, at.Known, nil
}

func (s *funcSink[T]) Write(ctx context.Context, out batch.Output[T]) error {
	p := s.progress.Swap(nil)
	if p == nil || p.commit != out.Commit {
		p = &progress{commit: out.Commit, refused: map[int]error{}}
	}
	defer s.progress.Store(p)
	refusals, watch := batch.Refusals{}, tasks.WatchOf(ctx)
	for i, number := range out.Numbers {
		if number >= p.next {
			if err := ctx.Err(); err != nil {
				return err
			}
			watch.Beat()
			err := tasks.Protect(func() error { return s.call(ctx, out.ID(i), out.Records[i]) })
			if err != nil && (!out.DeadLetters || !operator.BlamesRecord(err) || ctx.Err() != nil) {
				return err
			}
			if p.next = number + 1; err != nil {
				p.refused[number] = err
			}
		}
		if err, ok := p.refused[number]; ok {
			refusals[i] = err
		}
	}
	if len(refusals) > 0 {
		return refusals
	}
	return nil
}

func (*funcSink[T]) Close() error { return nil }
