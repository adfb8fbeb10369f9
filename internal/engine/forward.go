package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// errAgain is a request that came between two leaders or two epochs.
var errAgain = batch.Errorf(state.ErrOvertaken, "the topology is recovering")

// again is errAgain with what the recovery is for.
func (l *leader) again() error {
	if trouble := l.health.Load().Trouble; trouble != nil {
		return fmt.Errorf("%w: %v", errAgain, trouble) //nolint:errorlint // Its kind is not the request's.
	}
	return errAgain
}

// atLeader has the leader carry out a request, here or over a link. It tries again
// through recoveries and changes of leader, for some time, or if that is zero until ctx ends.
func atLeader[R, T any](ctx context.Context, e *Engine, why errand, request R, patience time.Duration, do func(*leader, context.Context, R) (T, error)) (result T, err error) {
	for giveUp := time.Now().Add(patience); ; {
		if l := e.leading.Load(); l != nil {
			result, err = do(l, ctx, request)
		} else {
			result, err = forward[T](ctx, e, why, request)
		}
		if !errors.Is(err, state.ErrOvertaken) && !errors.Is(err, errUnreached) || patience > 0 && time.Now().After(giveUp) {
			return result, err
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return result, fmt.Errorf("%w: %v", context.Cause(ctx), err) //nolint:errorlint // The caller's time has run out, whatever it waited for.
		case <-e.done:
			return result, ErrStopped
		}
	}
}

func forward[T, R any](ctx context.Context, e *Engine, why errand, request R) (none T, _ error) {
	view, _ := e.member.View()
	leader, known := view.Leader()
	s := e.shift.Load()
	if s == nil || e.stopped() {
		return none, errAgain
	}
	if s.ctx.Err() == nil || !known { // The registry may be down.
		leader = s.Layout.Workers[0]
	}
	if leader.ID == e.self.ID {
		return none, errAgain
	}
	return ask[T](ctx, e, leader, why, s.Head.Epoch, request)
}

// forwarded is the leader's end of forward. Unless a request is harmless, its sender must know the epoch.
func forwarded[R, T any](e *Engine, harmless func(R) bool, do func(*leader, context.Context, R) (T, error)) func(context.Context, batch.Epoch, R) (T, error) {
	return func(ctx context.Context, epoch batch.Epoch, request R) (none T, _ error) {
		l := e.leading.Load()
		if _, err := e.shiftIn(epoch); l == nil || err != nil && (harmless == nil || !harmless(request)) {
			return none, errAgain
		}
		return do(l, ctx, request)
	}
}
