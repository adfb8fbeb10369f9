package operator

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/wait"
)

// Call is a step that makes a slow call for each record, many at a time, and emits the results in the order of the records.
//
//go:noinline
func Call[T, U any](limits CallLimits, f func(context.Context, T) (U, error)) Spec {
	return newCallStep(TypeOf[T](), TypeOf[U](), limits, func(ctx context.Context, record Record) (Record, error) {
		// Each attempt has a result of its own, since one that was abandoned may return at any time.
		result, err := f(ctx, *(*T)(record))
		return Record(&result), err
	})
}

// callStep hands each chunk to its pool and returns, so that the calls of many chunks overlap. It sends the results from
// the task's own goroutine, a chunk at a time. It holds the oldest chunk, and a window of records behind that.
type callStep struct {
	step     *Step
	out      *Type
	call     func(context.Context, Record) (Record, error)
	pool     *callPool
	throttle func() string

	chunks []*calledChunk // The oldest first.
	held   int            // Their records.
}

type calledChunk struct {
	callGroup
	in      chunk
	results Records
	bad     map[int]error // The records to set aside.
}

func newCallStep(in, out *Type, limits CallLimits, call func(context.Context, Record) (Record, error)) Spec {
	c := newCaller(limits)
	return Spec{Routers: []Router{anywhere(in)}, Open: func(s *Step) Operator {
		pool := newCallPool(context.WithValue(s.ctx, overlapsKey{}, true), c)
		throttle := c.throttle(fmt.Sprintf("the calls of step %s (%s)", s.Name, s.Site))
		return &callStep{step: s, out: out, call: call, pool: pool, throttle: throttle}
	}}
}

func (o *callStep) Push(_ int, p Parcel) error {
	o.begin(p.(chunk).clone()) // The chunk is only lent.
	for len(o.chunks) > 0 && (o.held-o.chunks[0].size > o.pool.caller.window() || wait.Closed(o.chunks[0].done)) {
		if err := o.sendOldest(); err != nil {
			return err
		}
	}
	return o.pool.err()
}

func (o *callStep) Finish() error {
	for len(o.chunks) > 0 {
		if err := o.sendOldest(); err != nil {
			return err
		}
	}
	return nil
}

func (o *callStep) begin(in chunk) {
	s := o.step
	c := &calledChunk{in: in, results: o.out.Make(in.n), bad: map[int]error{}}
	c.size = in.n
	c.call = func(ctx context.Context, i int) (Record, error) { return o.call(ctx, in.At(i)) }
	c.retrying = func(i int, err error) {
		if !o.inQuery() {
			s.Retrying(s.failed(in.place(i).String(), err))
		}
	}
	c.end = func(i int, result Record, err error) error { return o.end(c, i, result, err) }
	o.chunks = append(o.chunks, c)
	o.held += in.n
	o.pool.add(&c.callGroup)
}

func (o *callStep) inQuery() bool { return o.step.Retrying == nil }

// end keeps the outcome for a record, or returns the error that fails the batch.
func (o *callStep) end(c *calledChunk, i int, result Record, err error) error {
	s := o.step
	if err == nil {
		o.out.copy(c.results.At(i), result, 1)
		return nil
	}
	if !o.inQuery() { // There, a bad record would tell the caller that its argument is wrong.
		err = blameRecord(err, s.hasDeadLetters())
	}
	if !s.hasDeadLetters() || !BlamesRecord(err) {
		return s.failed(c.in.place(i).String(), err)
	}
	c.bad[i] = err
	return nil
}

// sendOldest waits for the calls of the oldest chunk, and sends its results and its dead letters.
func (o *callStep) sendOldest() error {
	s := o.step
	c := o.chunks[0]
	if err := o.await(c); err != nil {
		return err
	}
	o.chunks[0] = nil
	o.chunks = o.chunks[1:]
	o.held -= c.size

	results := chunk{Records: c.results, origin: c.in.origin, offsets: c.in.offsets}
	from := 0
	sendUpTo := func(to int) {
		if to > from {
			s.send(Main, results.part(from, to))
		}
		from = to + 1
	}
	for _, i := range slices.Sorted(maps.Keys(c.bad)) {
		sendUpTo(i)
		if err := s.setAside(c.in.place(i), c.in.failed(i, false), c.bad[i]); err != nil {
			return err
		}
	}
	sendUpTo(c.size)
	return s.Err()
}

// await does not wait for other calls once one has failed the batch. They end with the task's context.
func (o *callStep) await(c *calledChunk) error {
	watch := tasks.WatchOf(o.step.ctx)
	if !o.inQuery() { // A query may have been given the context of another task.
		watch.ThrottledBy(o.throttle)
		defer watch.ThrottledBy(notThrottled)
		defer watch.Beat()
	}
	select {
	case <-c.done:
	case <-o.pool.halted:
	}
	return o.pool.err()
}
