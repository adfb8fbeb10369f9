package calls_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
)

func TestOneCallAtATimeKeepsTheOrder(t *testing.T) {
	for _, limits := range [][]trident.Calls{nil, {{InFlight: 1}}} {
		bubbletest.Run(t, func(t *testing.T) {
			r := newRig(t, 50, func(ctx context.Context, record, nth int) error {
				switch {
				case record == 7 && nth < 3:
					return errService
				case record == 22 && nth < 15:
					return trident.Transient(errService)
				}
				return take(ctx, time.Millisecond)
			})
			r.in.ToFunc("ask", r.call, limits...)
			check(r.drain(trident.WithBatchSize(5)))
			if !slices.Equal(r.accepted, upTo(50)) || r.peak != 1 {
				t.Errorf("with limits %v, it accepted %v, %d at a time", limits, r.accepted, r.peak)
			}
		})
	}
}

func TestCallsOverlapAcrossCommits(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 300, after(time.Second))
		r.sink(trident.Calls{InFlight: 40})
		check(r.drain(trident.WithBatchSize(10)))
		r.wantDone(upTo(300))
		if r.peak != 40 {
			t.Errorf("%d calls were in flight", r.peak)
		}
	})
}

func TestASlowCallDoesNotHoldUpInputThatComesLater(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 1, func(ctx context.Context, record, _ int) error {
			if record == 1 {
				return take(ctx, 4*time.Second)
			}
			return nil
		})
		r.sink(trident.Calls{})
		h := r.start()
		time.Sleep(time.Second)
		r.feed.Add(2)
		check(h.CatchUp(t.Context()))
		if !slices.Equal(r.accepted, []int{2, 1}) {
			t.Errorf("it accepted %v", r.accepted)
		}
	})
}

func TestTheMarkWaitsForEveryEarlierRecord(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 300, func(ctx context.Context, record, nth int) error {
			if record == 15 && nth == 1 {
				return take(ctx, time.Hour)
			}
			return take(ctx, 10*time.Millisecond)
		})
		r.sink(trident.Calls{InFlight: 4, Timeout: time.Hour})
		ctx, crash := context.WithCancel(t.Context())
		h := must(r.tryStart(ctx, trident.WithBatchSize(10)))
		time.Sleep(time.Minute)
		begun := r.called()
		if begun <= 20 || begun > 20+16*4+10 {
			t.Errorf("%d records were begun, while the second commit of ten waits", begun)
		}
		crash()
		_ = h.Wait() // It has been cancelled.

		r.newTopology()
		r.sink(trident.Calls{})
		check(r.drain())
		seen := map[string]bool{}
		for _, record := range upTo(300) {
			want := 1
			if record > 10 && record <= begun {
				want = 2
			}
			r.wantCalls(record, want)
			ids := slices.Compact(r.ids[record])
			if len(ids) != 1 || seen[ids[0]] {
				t.Fatalf("record %d has the ids %v", record, ids)
			}
			seen[ids[0]] = true
		}
	})
}

func TestARetryRepeatsOnlyWhatIsNotDone(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 200, func(ctx context.Context, record, nth int) error {
			switch {
			case record == 35 && nth < 40:
				return trident.Transient(errService)
			case record%33 == 0:
				return trident.BadRecord(errService)
			}
			return take(ctx, 300*time.Millisecond)
		})
		r.sink(trident.Calls{InFlight: 8})
		r.keepLetters()
		check(r.drain(trident.WithBatchSize(10)))
		r.wantDone(without(upTo(200), 33, 66, 99, 132, 165, 198))
		r.wantLetters("^33:", "^66:", "^99:", "^132:", "^165:", "^198:")
		r.wantCalls(33, 1)
		if ids := slices.Compact(r.ids[35]); len(ids) != 1 || r.peak > 8 {
			t.Errorf("the retries had the ids %v, with %d calls in flight", ids, r.peak)
		}
	})
}

func TestAFailedBatchMakesTheSinkRepeatNothing(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 200, after(100*time.Millisecond))
		var failures atomic.Int64
		r.in = trident.Each(r.in, func(ctx context.Context, n int, emit func(int)) error {
			if n == 150 && failures.Add(1) < 3 {
				_ = take(ctx, 150*time.Millisecond) // It fails either way.
				return errService
			}
			emit(n)
			return nil
		})
		r.sink(trident.Calls{InFlight: 15})
		check(r.drain(trident.WithBatchSize(10)))
		r.wantDone(upTo(200))
	})
}

func TestTheDiagnosisNamesASlowSink(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 100, after(time.Second))
		r.sink(trident.Calls{InFlight: 4})
		h := r.start()
		r.diagnosed(h, query.Behind, `^delivery is 1 commit behind: sink ask is throttled by its calls, at most 4 at a time$`)
		r.diagnosed(h, query.Healthy, "caught up")
	})
}

func TestASlowSinkIsNotBlamedOnAStepThatWaits(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t, 1000, after(time.Second))
		trident.Call(r.in, trident.Calls{InFlight: 4}, r.echo).ToFunc("out", func(ctx context.Context, _ string, _ int) error {
			return take(ctx, time.Second)
		})
		r.diagnosed(r.start(), query.Behind, `^delivery is \d+ commits behind: sink out writes all the time`)
	})
}

func TestToFuncTakesOneSetOfLimits(t *testing.T) {
	r := newRig(t, 0, after(0))
	r.in.ToFunc("ask", r.call, trident.Calls{}, trident.Calls{})
	wantError(t, r.drain(), `sink_test.go:\d+: ToFunc takes one Calls at most`)
}
