package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/retry"
)

// CallLimits is trident.Calls.
type CallLimits struct {
	InFlight int
	Timeout  time.Duration
	Attempts int
}

// WithDefaults fills in the limits that are zero.
func (l CallLimits) WithDefaults() CallLimits {
	return CallLimits{InFlight: cmp.Or(l.InFlight, 256), Timeout: cmp.Or(l.Timeout, 5*time.Second), Attempts: cmp.Or(l.Attempts, 4)}
}

// attemptBackoff follows an attempt that counts. An outage has [callBackoff].
var attemptBackoff = retry.Backoff{First: 25 * time.Millisecond, Most: time.Second}

// grace is how long a function may take to return once its time is up. Its own error is worth the wait, since it may report an outage.
func (l CallLimits) grace() time.Duration { return max(l.Timeout/10, 100*time.Millisecond) }

// Longest returns the most time that the attempts for one record take, with their pauses.
func (l CallLimits) Longest() time.Duration {
	const forOutages = time.Second
	total := forOutages + time.Duration(l.Attempts)*(l.Timeout+l.grace())
	for failures := 1; failures < l.Attempts; failures++ {
		total += attemptBackoff.After(failures)
	}
	return total
}

// window returns how many records may be taken on behind the oldest chunk or commit that is not done. They keep the
// other calls going while one is slow or is retried.
func (l CallLimits) window() int { return 16 * l.InFlight }

// mostAbandoned is how many calls of one function may run on with nobody waiting for them, before no more are made.
const mostAbandoned = 1024

var (
	// errAttemptsUsed marks the error of a record's last attempt.
	errAttemptsUsed = errors.New("no attempts left")
	errCallGoexit   = errors.New("the function ended its goroutine")
)

// attempt calls the user's function once, and returns its result, if it has one.
type attempt func(context.Context) (Record, error)

// caller gives the calls of one function their time limit and their attempts. All tasks of a process share it, in all epochs.
type caller struct {
	CallLimits
	longest   time.Duration
	abandoned atomic.Int64
	down      atomic.Bool // The last attempt met an outage.
}

func newCaller(limits CallLimits) *caller {
	return &caller{CallLimits: limits, longest: limits.Longest()}
}

// call makes attempts for one record until one succeeds, or there is no point in another. It takes no longer than
// [CallLimits.Longest], and returns at once when ctx ends.
func (c *caller) call(ctx context.Context, f attempt, retrying func(error)) (Record, error) {
	began := time.Now()
	var outage error
	for failures, outages := 0, 0; ; {
		result, err := c.try(ctx, f)
		transient := errors.Is(err, batch.ErrTransient)
		c.down.Store(transient)
		var pause time.Duration
		switch {
		case err == nil:
			return result, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case transient:
			outage = err
			outages++
			pause = callBackoff.After(outages)
		case batch.Permanent(err):
			return nil, err
		case failures+1 == c.Attempts:
			return nil, batch.Mark(errAttemptsUsed, fmt.Errorf("attempt %d of %d failed: %w", c.Attempts, c.Attempts, err))
		default:
			failures++
			pause = attemptBackoff.After(failures)
		}
		// An outage uses no attempts, so time bounds it. From there on, the whole batch or delivery is retried.
		if outage != nil && (outages > mostRetries || time.Since(began)+pause+c.Timeout+c.grace() > c.longest) {
			return nil, outage
		}
		retrying(err)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// try makes one attempt. The function has a goroutine of its own, so that it can be left behind if it ignores its context.
func (c *caller) try(parent context.Context, f attempt) (Record, error) {
	if n := c.abandoned.Load(); n >= mostAbandoned {
		return nil, batch.Errorf(batch.ErrTransient,
			"%d earlier calls have yet to return, so no more are made: the function must return when its context ends", n)
	}
	ctx, cancel := context.WithTimeout(parent, c.Timeout)
	defer cancel()
	var result Record
	err := errCallGoexit
	returned := make(chan struct{})
	var settled atomic.Bool // Set by whichever comes first: the function's return, or the end of the wait for it.
	go func() {
		defer func() {
			if settled.Swap(true) {
				c.abandoned.Add(-1)
			}
			close(returned)
		}()
		err = panics.Catch(func() (err error) {
			result, err = f(ctx)
			return err
		})
	}()

	limit := time.NewTimer(c.Timeout + c.grace())
	defer limit.Stop()
	select {
	case <-returned:
	case <-limit.C:
	case <-parent.Done():
	}
	if !settled.Swap(true) {
		c.abandoned.Add(1)
		return nil, fmt.Errorf("the call passed its time limit of %s, and has not returned: the function ignores its context", c.Timeout)
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("the call passed its time limit of %s: %w", c.Timeout, err)
	}
	return result, err
}

// throttle returns a function for [tasks.Watch.ThrottledBy]. A wait for calls that have time limits is no hang, but
// neither is it progress while they meet an outage.
func (c *caller) throttle(what string) func() string {
	cause := fmt.Sprintf("%s, at most %d at a time", what, c.InFlight)
	return func() string {
		if c.down.Load() {
			return ""
		}
		return cause
	}
}

func notThrottled() string { return "" }

// blameRecord makes a bad record of one that has used its attempts. If that is to stop the topology, it adds the way out.
func blameRecord(err error, deadLetters bool) error {
	switch {
	case !errors.Is(err, errAttemptsUsed):
		return err
	case deadLetters:
		return batch.Mark(batch.ErrBadRecord, err)
	}
	return batch.Errorf(batch.ErrBadRecord,
		"%w: fix the cause and start again, mark an outage with trident.Transient, or set such records aside with DeadLetters", err)
}
