package calls_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
)

func TestResultsKeepTheOrderOfTheirRecords(t *testing.T) {
	for _, tasks := range []int{1, 3} {
		bubbletest.Run(t, func(t *testing.T) {
			r := newRig(t, 5000, func(ctx context.Context, record, _ int) error {
				return take(ctx, time.Duration(record*7919%50+1)*time.Millisecond)
			})
			// Map writes each chunk over the last, so the step must have copied its input.
			r.in = trident.Map(r.in, func(n int) int { return n })
			r.step(trident.Calls{InFlight: 100})
			var last atomic.Int64
			trident.Call(r.in, trident.Calls{}, func(ctx context.Context, n int) (int, error) {
				return n, take(ctx, time.Duration(n%7)*time.Millisecond)
			}).Peek(func(n int) {
				if before := last.Swap(int64(n)); tasks == 1 && before != int64(n-1) {
					t.Errorf("the next step got %d after %d", n, before)
				}
			})
			check(r.drain(trident.WithParallelism(tasks)))
			r.wantDone(upTo(5000))
			if r.peak != 100*tasks {
				t.Errorf("%d tasks had %d calls in flight", tasks, r.peak)
			}
		})
	}
}

func TestCallsOverlapAcrossChunks(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 1000, after(time.Second)) // A chunk has 512.
		r.step(trident.Calls{InFlight: 1000})
		check(r.drain())
		if r.peak != 1000 {
			t.Errorf("%d calls were in flight", r.peak)
		}
	})
}

func TestASlowCallHoldsBackABoundedNumberOfRecords(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 10_000, func(ctx context.Context, record, _ int) error {
			if record == 1 {
				return take(ctx, 4*time.Second)
			}
			return nil
		})
		r.step(trident.Calls{InFlight: 64})
		h := r.start(trident.WithDrain(), trident.WithBatchTimeout(24*time.Hour)) // So all are in one batch.
		time.Sleep(3 * time.Second)
		if n := r.called(); n < 16*64 || n > 16*64+2*512 {
			t.Errorf("%d records were taken on", n)
		}
		check(h.Wait())
		r.wantDone(upTo(10_000))
	})
}

func TestADeadLetterHasItsStepAndPlace(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		bad := []int{1, 512, 513, 514, 1000}
		r := newRig(t, 1000, func(_ context.Context, record, _ int) error {
			if slices.Contains(bad, record) {
				return trident.BadRecord(errService)
			}
			return nil
		})
		r.step(trident.Calls{InFlight: 1000})
		r.keepLetters()
		check(r.drain())
		r.wantDone(without(upTo(1000), bad...))
		r.wantLetters("^1:", "^512:", "^513:", "^514:", "^1000:")
		if letter := r.letters.Records()[2]; letter.Step != "ask" || letter.Place != "feed:513" {
			t.Errorf("the letter is %+v", letter)
		}
	})
}

func TestABacklogOfSlowCallsStaysWithinTheBatchTimeout(t *testing.T) {
	for _, each := range []time.Duration{20 * time.Millisecond, time.Second, 4900 * time.Millisecond} {
		for _, option := range []trident.Option{trident.WithParallelism(2), trident.WithBatchInterval(time.Second)} {
			bubbletest.Run(t, func(t *testing.T) {
				r := newRig(t, 1500, after(each))
				r.step(trident.Calls{InFlight: 4})
				check(r.drain(option))
				r.wantDone(upTo(1500))
				if len(r.accepted) != 1500 || r.callsFor(1) != 1 {
					t.Errorf("calls of %s: a batch was retried, and %d were answered", each, len(r.accepted))
				}
			})
		}
	}
}

func TestBatchesGrowAgainAfterAnOutageThoughEachCallIsSlow(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		heals := time.Now().Add(5 * time.Minute)
		var r *rig
		r = newRig(t, 1000, func(ctx context.Context, _, _ int) error {
			if time.Now().Before(heals) {
				read(r.service, func() int { r.peak = 0; return 0 })
				return trident.Transient(errService)
			}
			return take(ctx, 3*time.Second)
		})
		r.step(trident.Calls{InFlight: 50})
		check(r.drain())
		r.wantDone(upTo(1000))
		if r.peak != 50 {
			t.Errorf("after the outage, %d calls were in flight", r.peak)
		}
	})
}

func TestABacklogEndsThoughTheServiceSlowsDown(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 4000, func(ctx context.Context, record, _ int) error {
			if record > 2000 {
				return take(ctx, time.Second)
			}
			return nil
		})
		r.step(trident.Calls{InFlight: 16})
		r.keepLetters()
		check(r.drain())
		r.wantDone(upTo(4000))
		r.wantLetters()
	})
}

func TestAttemptsMustFitIntoTheBatchTimeout(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 1, after(time.Hour))
		r.step(trident.Calls{Timeout: 10 * time.Second})
		r.keepLetters()
		err := r.drain()
		wantError(t, err, `rig_test.go:\d+: the attempts of step ask may take 45.175s for one record, and the batch timeout is 30s: lower`)
		if !errors.Is(err, batch.ErrInvalid) {
			t.Errorf("%v is not of the kind ErrInvalid", err)
		}
		check(r.drain(trident.WithBatchTimeout(46 * time.Second)))
		r.wantLetters("^1: .* time limit of 10s")
		r.wantCalls(1, 4)
	})
}

func TestTheDiagnosisNamesASlowStep(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 40, after(8*time.Second))
		r.step(trident.Calls{InFlight: 4, Timeout: 9 * time.Second, Attempts: 2})
		h := r.start()
		r.diagnosed(h, query.Behind, `stage 1 is throttled by the calls of step ask \(\S*rig_test.go:\d+\), at most 4 at a time`)
		for len(r.results.Records()) < 40 {
			if d := must(h.Status(t.Context())).Diagnosis; d.Level == query.Stuck {
				t.Fatalf("calls within their time limit are said to be stuck: %s", d.Text)
			}
			time.Sleep(100 * time.Millisecond)
		}
		r.diagnosed(h, query.Healthy, "caught up")
	})
}

func TestCallsCannotShareAPerTaskValue(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		client := trident.PerTask(func(context.Context) (int, error) { return 0, nil }, nil)
		r := newRig(t, 1, func(ctx context.Context, _, _ int) error {
			_, err := client.Get(ctx)
			return err
		})
		r.step(trident.Calls{})
		wantError(t, r.drain(), "step ask .* cannot be used by calls that overlap")
	})
}

func TestTheStepInAQuery(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 0, func(ctx context.Context, record, nth int) error {
			switch {
			case record == 3 && nth == 1, record == 100:
				return errService
			case record == 200:
				return trident.BadRecord(errService)
			}
			return take(ctx, time.Second/time.Duration(record))
		})
		r.keepLetters()
		q := trident.NewQuery(r.topology, "ask", func(args trident.Stream[[]int]) trident.Stream[int] {
			return trident.Call(trident.FlatMap(args, slices.Values), trident.Calls{InFlight: 10}, r.echo)
		})
		h := r.start()
		if rows := must(q.Call(t.Context(), h, upTo(30))).Result; !slices.Equal(rows, upTo(30)) || r.peak != 10 {
			t.Errorf("the rows are %v, from %d calls at a time", rows, r.peak)
		}
		_, err := q.Call(t.Context(), h, []int{1, 100})
		wantError(t, err, "step Call .*attempt 4 of 4 failed: the service answered 500$")
		if errors.Is(err, query.ErrArgument) {
			t.Errorf("%v blames the argument", err)
		}
		if _, err := q.Call(t.Context(), h, []int{200}); !errors.Is(err, query.ErrArgument) {
			t.Errorf("a bad record gives %v", err)
		}
		check(h.CatchUp(t.Context()))
		r.wantLetters()
	})
}
