package multilang

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/tine/tine/storm"
)

// Func is a bolt subprocess as a function: a call gives it tuples, waits for their acks,
// and has what it anchored to them as its result. It is for one goroutine at a time.
//
// If the subprocess exits, hangs or breaks the protocol, the error is a [batch.ErrTransient],
// for which Trident retries the batch and sets no record aside. The next call starts
// another. If the subprocess fails a tuple, the error is an [ErrFailed].
type Func[T, U any] struct {
	bolt *bolt[T, U]
	call *call[U]
}

// Function returns the set-up of a [Func] for trident.PerTask, whose tear-down is [Func.Close].
func Function[T, U any](c Command) func(context.Context) (*Func[T, U], error) {
	return func(context.Context) (_ *Func[T, U], err error) {
		f := &Func[T, U]{call: &call[U]{}}
		out := storm.NewOutput[U](f.call)
		storm.Forward(out, storm.Default, func(value U, _ int, anchors []uint64) {
			f.call.results[anchors[0]-1] = append(f.call.results[anchors[0]-1], value)
		})
		task := storm.Task{Component: "function", ID: 2, Logger: slog.Default(), Components: map[string]storm.Component{
			caller.Component: {Tasks: []int{caller.Task}},
			"function": {
				Tasks:  []int{2},
				Inputs: []storm.Subscription{{Component: caller.Component, Stream: caller.Stream, Grouping: "none"}},
			},
		}}
		if f.bolt, err = newBolt[T](c, task, out, nil); err != nil {
			return nil, err
		}
		f.bolt.anchoredOnly = true
		return f, nil
	}
}

var caller = storm.Sender{Component: "caller", Stream: storm.Default, Task: 1}

// Call has the form of a function for trident.Each.
func (f *Func[T, U]) Call(ctx context.Context, record T, emit func(U)) error {
	results, err := f.CallChunk(ctx, []T{record})
	if err != nil {
		return err
	}
	for _, result := range results[0] {
		emit(result)
	}
	return nil
}

// CallChunk has the form of a function for trident.MapChunk. It returns the tuples of each
// record, and is faster than [Func.Call] since it does not wait between records. A tuple that
// is anchored to several records is the first one's.
func (f *Func[T, U]) CallChunk(ctx context.Context, records []T) ([][]U, error) {
	b, c := f.bolt, f.call
	// The subprocess may be about to exit because of a record that it failed. Check first, so that its exit does
	// not fail these records.
	if b.mayExit {
		b.sendHeartbeat()
		if err := b.await(ctx, func() bool { return !b.mayExit }); err != nil {
			return nil, err
		}
	}
	*c = call[U]{results: make([][]U, len(records))}
	for i := 0; i < len(records) && c.err == nil; i++ {
		err := b.Execute(ctx, storm.Tuple[T]{Value: records[i], Anchor: storm.HostAnchor(uint64(i + 1)), From: &caller})
		c.err = cmp.Or(c.err, err)
	}
	if err := b.Finish(ctx); err != nil {
		b.handleFault(fmt.Errorf("was still at work when its call was given up: %w", err))
		return nil, err
	}
	if c.err != nil {
		return nil, c.err
	}
	return c.results, nil
}

// Close ends the subprocess.
func (f *Func[T, U]) Close() error { return f.bolt.Close() }

// call is the [storm.Host] of the call under way. An anchor is the number of a record, from 1.
type call[U any] struct {
	results [][]U
	err     error // The first.
}

func (c *call[U]) Fail(_ storm.Anchor, cause error) { c.err = cmp.Or(c.err, cause) }
func (c *call[U]) Ack(storm.Anchor)                 {}
func (c *call[U]) Extend(storm.Anchor)              {}
func (c *call[U]) Do(do func() error)               { c.err = cmp.Or(c.err, do()) }
