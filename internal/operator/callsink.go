package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
)

// SinkFunc is the function of trident's ToFunc, with the type of the record erased.
type SinkFunc func(ctx context.Context, id string, record Record) error

// NewCallSink returns a sink that makes a slow call for each record, many at a time. It keeps no mark.
func NewCallSink(name string, t *Type, records *codec.Value, limits CallLimits, f SinkFunc) Sink {
	s := &callSink{caller: newCaller(limits), f: f, retryLog: rate.Sometimes{Interval: 10 * time.Second}}
	sink := NewSink(name, t, records, nil)
	sink.Open = func(ctx context.Context, at batch.Outlet) (Writer, batch.Commit, error) {
		w := &callWriter{sink: s, pool: newCallPool(ctx, s.caller), logger: at.Logger, outcomes: callOutcomes{}}
		if kept := s.outcomes.Swap(nil); kept != nil {
			w.outcomes = *kept
		}
		w.finisher = writer{write: w.finish, name: name, typ: t, codec: records}
		w.beginner = writer{write: w.begin, name: name, typ: t, codec: records}
		return w, at.Known, nil
	}
	return sink
}

type callSink struct {
	caller   *caller
	f        SinkFunc
	retryLog rate.Sometimes
	// A writer takes the outcomes when it is opened, and puts them back when it is closed.
	outcomes atomic.Pointer[callOutcomes]
}

// callOutcomes spares a retry the records that are done. It has the commits that the mark may not have passed.
type callOutcomes map[batch.Commit]*commitOutcome

// commitOutcome goes by the records' numbers.
type commitOutcome struct {
	done    []bool
	refused map[int]error
}

// callWriter is an [Overlapper]. Live input comes in commits of a few records, each of which would otherwise wait for the
// slowest call of the one before.
type callWriter struct {
	sink     *callSink
	pool     *callPool
	logger   *slog.Logger
	outcomes callOutcomes
	// beginner and finisher decode a commit's output for begin and finish.
	beginner, finisher writer

	begun []begunCommit // The oldest first.
	held  int           // Their records.
}

type begunCommit struct {
	commit  batch.Commit
	records int
	calls   *callGroup
}

func (w *callWriter) HasRoom() bool {
	return len(w.begun) == 0 || w.held-w.begun[0].records <= w.sink.caller.window()
}

func (w *callWriter) Begin(ctx context.Context, d batch.Delivery, rows state.Records, skip []int) error {
	_, err := w.beginner.Deliver(ctx, d, rows, skip)
	return err
}

func (w *callWriter) Deliver(ctx context.Context, d batch.Delivery, rows state.Records, skip []int) (map[int]batch.KeptLetter, error) {
	return w.finisher.Deliver(ctx, d, rows, skip)
}

// begin queues the calls for those records of a commit that are not done.
func (w *callWriter) begin(_ context.Context, d batch.Delivery, records Records, numbers []int) error {
	outcome := w.outcomes[d.Commit]
	if outcome == nil {
		outcome = &commitOutcome{refused: map[int]error{}}
		w.outcomes[d.Commit] = outcome
	}
	var left []int // Indexes of records.
	for i, number := range numbers {
		for len(outcome.done) <= number {
			outcome.done = append(outcome.done, false)
		}
		if !outcome.done[number] {
			left = append(left, i)
		}
	}
	out := batch.Output[struct{}]{Delivery: d, Numbers: numbers}
	calls := &callGroup{size: len(left)}
	calls.call = func(ctx context.Context, i int) (Record, error) {
		return nil, w.sink.f(ctx, out.ID(left[i]), records.At(left[i]))
	}
	calls.retrying = func(i int, err error) {
		w.sink.retryLog.Do(func() { w.logger.Warn("retrying a call", "id", out.ID(left[i]), "cause", err) })
	}
	calls.end = func(i int, _ Record, err error) error {
		number := numbers[left[i]]
		if err != nil {
			err = blameRecord(err, d.DeadLetters)
			if !d.DeadLetters || !BlamesRecord(err) {
				return fmt.Errorf("the record with id %s: %w", out.ID(left[i]), err)
			}
			outcome.refused[number] = err
		}
		outcome.done[number] = true
		return nil
	}
	w.begun = append(w.begun, begunCommit{d.Commit, records.n, calls})
	w.held += records.n
	w.pool.add(calls)
	return nil
}

// finish gives the outcome of a commit that is done. A failure in a later commit is no reason to hold this one's mark back.
func (w *callWriter) finish(_ context.Context, d batch.Delivery, _ Records, numbers []int) error {
	maps.DeleteFunc(w.outcomes, func(c batch.Commit, _ *commitOutcome) bool { return c.TxID < d.Commit.TxID })
	outcome := w.outcomes[d.Commit]
	refusals := batch.Refusals{}
	for i, number := range numbers {
		if !outcome.done[number] { // Only a halt leaves one out.
			return w.pool.err()
		}
		if err, refused := outcome.refused[number]; refused {
			refusals[i] = err
		}
	}
	if len(refusals) > 0 {
		return refusals
	}
	return nil
}

func (w *callWriter) Await(commit batch.Commit, more <-chan struct{}) bool {
	if len(w.begun) == 0 || w.begun[0].commit != commit {
		return true // It is delivered again, less the records that were refused.
	}
	watch := tasks.WatchOf(w.pool.ctx)
	watch.ThrottledBy(w.sink.caller.throttle("its calls"))
	defer watch.ThrottledBy(notThrottled)
	defer watch.Beat()
	select {
	case <-w.begun[0].calls.done:
	case <-more:
		return false
	}
	w.held -= w.begun[0].records
	w.begun[0] = begunCommit{}
	w.begun = w.begun[1:]
	return true
}

func (*callWriter) Buffer() batch.Buffer { return nil }

var errWriterClosed = errors.New("the writer is closed")

// Close lets the calls in flight end, so that the next writer neither repeats them nor adds to their number.
func (w *callWriter) Close() error {
	w.pool.halt(errWriterClosed)
	for len(w.begun) > 0 {
		w.Await(w.begun[0].commit, nil)
	}
	w.sink.outcomes.Store(&w.outcomes)
	return nil
}
