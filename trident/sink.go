package trident

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
)

// To sends the stream to a sink. The records commit with their batch, and are
// delivered from the store afterwards, so their type must be one that a [Table]
// could hold. The name identifies the sink's progress in the store.
//
//go:noinline
func (s Stream[T]) To(name string, to batch.Sink[T]) {
	s.outlet.to(name, to != nil, func(ctx context.Context, at batch.Outlet) (io.Closer, operator.Write, batch.Commit, error) {
		w, mark, err := to.Open(ctx, at)
		return w, func(ctx context.Context, d batch.Delivery, records operator.Records, numbers []int) error {
			return w.Write(ctx, batch.Output[T]{Delivery: d, Records: records.Slice().([]T), Numbers: numbers})
		}, mark, err
	})
}

// ToFunc sends the stream to a function, such as one that calls a webhook. It gets
// committed records only, one at a time, in order. After a crash it may get a
// record again, with the same id, by which the receiver can drop the repeat.
//
// Errors are treated as in [Each], but only the delivery is retried.
//
// With limits, of which it takes one at most, calls overlap and so have no order,
// unless InFlight is 1. Errors are then treated as [Calls] says.
//
// A crash repeats all records after the last batch that was wholly delivered. A call that has timed out may yet reach
// its receiver, and so be out of order even with an InFlight of 1.
//
//go:noinline
func (s Stream[T]) ToFunc(name string, f func(ctx context.Context, id string, record T) error, limits ...Calls) {
	s.outlet.toFunc(name, f != nil, limits, func(ctx context.Context, id string, r operator.Record) error { return f(ctx, id, *(*T)(r)) })
}

func (o outlet) to(name string, hasSink bool, open operator.OpenSink) {
	o.addSink(name, hasSink, func(records *codec.Value) operator.Sink { return operator.NewSink(name, o.records, records, open) })
}

func (o outlet) addSink(name string, hasSink bool, erase func(records *codec.Value) operator.Sink) {
	t := o.owner()
	t.claim(state.Output, name)
	t.require(hasSink, "the sink")
	records, err := o.records.Codec()
	t.check(err)
	erased := erase(records)
	n := o.local(graph.Node{Name: "sink " + name}, true, erased.Spec)
	if err == nil {
		t.sinks = append(t.sinks, sink{Sink: erased, node: n.index, schema: records.Schema()})
	}
}

func (o outlet) toFunc(name string, hasFunc bool, limits []Calls, call operator.SinkFunc) {
	o.owner().require(hasFunc, "the function of ToFunc")
	if len(limits) == 0 {
		o.to(name, true, (&funcSink{call: call}).open)
		return
	}
	if len(limits) > 1 {
		o.owner().check(fmt.Errorf("ToFunc takes one Calls at most, and has %d", len(limits)))
	}
	checked := o.callLimits(limits[0])
	o.addSink(name, true, func(records *codec.Value) operator.Sink {
		return operator.NewCallSink(name, o.records, records, checked, call)
	})
}

// funcSink is ToFunc with no limits.
type funcSink struct {
	call operator.SinkFunc
	// A write takes the progress and puts it back, so one that hangs holds no lock.
	progress atomic.Pointer[progress]
}

// progress spares a retry the records of its commit that are done.
type progress struct {
	commit  batch.Commit
	next    int
	refused map[int]error // By number.
}

func (s *funcSink) open(_ context.Context, at batch.Outlet) (io.Closer, operator.Write, batch.Commit, error) {
	return s, s.write, at.Known, nil
}

func (s *funcSink) write(ctx context.Context, d batch.Delivery, records operator.Records, numbers []int) error {
	out := batch.Output[struct{}]{Delivery: d, Numbers: numbers}
	p := s.progress.Swap(nil)
	if p == nil || p.commit != out.Commit {
		p = &progress{commit: out.Commit, refused: map[int]error{}}
	}
	defer s.progress.Store(p)
	refusals := batch.Refusals{}
	watch := tasks.WatchOf(ctx)
	for i, number := range out.Numbers {
		if number >= p.next {
			if err := ctx.Err(); err != nil {
				return err
			}
			watch.Beat()
			err := panics.Catch(func() error { return s.call(ctx, out.ID(i), records.At(i)) })
			if err != nil && (!out.DeadLetters || !operator.BlamesRecord(err) || ctx.Err() != nil) {
				return err
			}
			p.next = number + 1
			if err != nil {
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

func (*funcSink) Close() error { return nil }
