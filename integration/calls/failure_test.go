package calls_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
)

func TestEachKindOfFailure(t *testing.T) {
	both(t, func(t *testing.T, add func(*rig, trident.Calls)) {
		r := newRig(t, 10, func(ctx context.Context, record, nth int) error {
			switch {
			case record == 1 && nth < 3, record == 2:
				return errService
			case record == 3:
				return trident.BadRecord(errors.New("the service answered 400"))
			case record == 4:
				panic("oops")
			case record == 5:
				return take(ctx, time.Hour)
			case record == 6:
				runtime.Goexit()
			case record == 7 && nth < 8:
				return trident.Transient(errService)
			}
			return nil
		})
		add(r, trident.Calls{Timeout: time.Second, Attempts: 3})
		r.keepLetters()
		check(r.drain())
		r.wantDone([]int{1, 7, 8, 9, 10})
		r.wantLetters(
			`^2: attempt 3 of 3 failed: the service answered 500$`,
			`^3: the service answered 400$`,
			`^4: attempt 3 of 3 failed: panic at failure_test.go:\d+: oops$`,
			`^5: attempt 3 of 3 failed: the call passed its time limit of 1s: context deadline exceeded$`,
			`^6: attempt 3 of 3 failed: the function ended its goroutine$`,
		)
		for i, calls := range []int{3, 3, 1, 3, 3, 3, 8, 1} {
			r.wantCalls(i+1, calls)
		}
	})
}

func TestAttemptsArePausedEverLonger(t *testing.T) {
	both(t, func(t *testing.T, add func(*rig, trident.Calls)) {
		var at [4]time.Time
		r := newRig(t, 1, func(_ context.Context, _, nth int) error {
			at[nth-1] = time.Now()
			return errService
		})
		add(r, trident.Calls{})
		r.keepLetters()
		check(r.drain())
		for i, want := range []time.Duration{25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond} {
			if got := at[i+1].Sub(at[i]); got != want {
				t.Errorf("pause %d is %s, and should be %s", i+1, got, want)
			}
		}
	})
}

func TestWithoutDeadLettersTheLastAttemptStopsTheTopologyAndLosesNothing(t *testing.T) {
	both(t, func(t *testing.T, add func(*rig, trident.Calls)) {
		r := newRig(t, 20, func(_ context.Context, record, nth int) error {
			if record == 7 && nth <= 4 {
				return errService
			}
			return nil
		})
		add(r, trident.Calls{InFlight: 4})
		err := r.drain()
		const where = `(step ask \(\S*rig_test.go:\d+\) failed on the record from feed:7|sink ask: the record with id 1-\w+-6)`
		wantError(t, err, where+`: attempt 4 of 4 failed: the service answered 500: fix .*Transient.*DeadLetters`)
		if !errors.Is(err, errService) {
			t.Errorf("%v does not wrap the function's error", err)
		}
		r.wantCalls(7, 4)

		check(r.drain())
		r.wantDone(upTo(20))
	})
}

func TestAWrongSetUpIsNoFaultOfTheRecord(t *testing.T) {
	both(t, func(t *testing.T, add func(*rig, trident.Calls)) {
		r := newRig(t, 1, func(context.Context, int, int) error { return batch.Errorf(batch.ErrInvalid, "the token is wrong") })
		add(r, trident.Calls{})
		r.keepLetters()
		wantError(t, r.drain(), "ask.*the token is wrong$")
		r.wantCalls(1, 1)
		r.wantLetters()
	})
}

func TestAnOutageCostsNoRecord(t *testing.T) {
	for name, silence := range map[string]time.Duration{"refusing": 0, "silent": time.Hour} {
		t.Run(name, func(t *testing.T) {
			both(t, func(t *testing.T, add func(*rig, trident.Calls)) {
				heals := time.Now().Add(20 * time.Minute)
				r := newRig(t, 100, func(ctx context.Context, _, _ int) error {
					if time.Now().Before(heals) {
						return trident.Transient(errors.Join(errService, take(ctx, silence)))
					}
					return nil
				})
				add(r, trident.Calls{InFlight: 8})
				r.keepLetters()
				h := r.start(trident.WithDrain())
				r.diagnosed(h, query.Stuck, "ask.*the service answered 500")
				check(h.Wait())
				r.wantDone(upTo(100))
				r.wantLetters()
			})
		})
	}
}

func TestACallThatIgnoresItsContextIsLeftBehind(t *testing.T) {
	both(t, func(t *testing.T, add func(*rig, trident.Calls)) {
		release := make(chan struct{})
		defer close(release)
		r := newRig(t, 5, func(_ context.Context, record, nth int) error {
			if record == 2 || record == 3 && nth == 1 {
				<-release
			}
			return nil
		})
		add(r, trident.Calls{InFlight: 1, Timeout: time.Second, Attempts: 2})
		r.keepLetters()
		check(r.drain())
		r.wantDone([]int{1, 3, 4, 5})
		r.wantLetters(`^2: attempt 2 of 2 failed: .* time limit of 1s, .* ignores its context$`)
	})
}

func TestCallsThatAreLeftBehindAreBounded(t *testing.T) {
	both(t, func(t *testing.T, add func(*rig, trident.Calls)) {
		release := make(chan struct{})
		r := newRig(t, 3000, func(context.Context, int, int) error {
			<-release
			return nil
		})
		add(r, trident.Calls{InFlight: 100, Timeout: time.Second, Attempts: 1})
		r.keepLetters()
		h := r.start(trident.WithDrain())
		time.Sleep(5 * time.Minute)
		r.diagnosed(h, query.Stuck, "earlier calls have yet to return.*must return when its context ends")
		if peak := read(r.service, func() int { return r.peak }); peak > 1024+100 {
			t.Errorf("%d calls ran at once", peak)
		}
		close(release)
		check(h.Wait())
		r.wantCalls(3000, 1)
	})
}

func TestACrashEndsTheCallsInFlight(t *testing.T) {
	both(t, func(t *testing.T, add func(*rig, trident.Calls)) {
		r := newRig(t, 100, after(4*time.Second))
		add(r, trident.Calls{InFlight: 10})
		ctx, crash := context.WithCancel(t.Context())
		h := must(r.tryStart(ctx))
		time.Sleep(time.Second)
		crash()
		_ = h.Wait() // It has been cancelled.
		time.Sleep(time.Millisecond)
		if left := read(r.service, func() int { return r.inFlight }); left != 0 || r.called() != 10 {
			t.Errorf("%d of %d calls are still in flight", left, r.called())
		}
		check(r.drain())
		r.wantDone(upTo(100))
	})
}

func TestWrongLimitsAreRefused(t *testing.T) {
	both(t, func(t *testing.T, add func(*rig, trident.Calls)) {
		r := newRig(t, 1, after(0))
		add(r, trident.Calls{InFlight: -1, Timeout: -time.Second, Attempts: 5000})
		wantError(t, r.drain(), `rig_test.go:\d+: InFlight of Calls is -1.*\n.*Timeout of Calls is -1s.*\n.*Attempts of Calls is 5000`)
	})
}
