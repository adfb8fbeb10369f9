package leader

import (
	"context"
	"errors"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/wait"
)

// pauseGrace is how long a pause or a resume waits for a topology that cannot commit.
const pauseGrace = 2 * time.Second

// pause stores the flag, and waits for the batches under way unless they are stuck.
func (l *Leader) pause(ctx context.Context, paused bool) error {
	bounded, cancel := l.whileCommitting(ctx)
	defer cancel()
	err := l.keepStoringPause(bounded, paused)
	if stuck, ok := errors.AsType[stuckError](err); ok {
		return batch.Errorf(batch.ErrTransient, "the store has not confirmed it: %s", stuck)
	}
	if err != nil {
		return err
	}
	if paused {
		l.cfg.Logger.Info("paused")
	} else {
		l.cfg.Logger.Info("resumed")
	}
	err = l.await(bounded, func() {}, func() bool { return !paused || l.machine.Status().InFlight == 0 })
	if errors.As(err, new(stuckError)) {
		return nil
	}
	return err
}

// stuckError is the diagnosis of a topology that cannot commit.
type stuckError string

func (e stuckError) Error() string { return string(e) }

// whileCommitting returns a context that ends with a stuckError once commits are stuck, but not before pauseGrace.
func (l *Leader) whileCommitting(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	check := func() {
		if cause := l.observer.Stuck(l.view()); cause != "" {
			cancel(stuckError(cause))
		}
	}
	go func() {
		pause := pauseGrace
		for wait.Sleep(ctx, pause) == nil && l.inLoop(ctx, check) == nil {
			pause = 250 * time.Millisecond
		}
	}()
	return ctx, func() { cancel(nil) }
}

// keepStoringPause stores the flag, and tries again after each recovery until it succeeds.
func (l *Leader) keepStoringPause(ctx context.Context, paused bool) error {
	for ctx.Err() == nil {
		stored := make(chan bool, 1)
		err := l.inLoop(ctx, func() {
			e := l.epoch
			go func() { stored <- e != nil && e.storePause(ctx, paused) }()
		})
		if err != nil {
			return err
		}
		select {
		case ok := <-stored:
			if ok {
				return nil
			}
			_ = wait.Sleep(ctx, 100*time.Millisecond) // The loop looks at ctx.
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// storePause also works for an epoch that has failed, since that holds the store until the next
// recovery fences it and reads the flag. So a batch that keeps failing does not prevent a pause.
func (e *epoch) storePause(request context.Context, paused bool) (stored bool) {
	// A write that is cut short costs a recovery, so a caller that merely leaves does not end it.
	ctx, abandon := context.WithCancel(e.lastingCtx)
	defer abandon()
	defer context.AfterFunc(request, func() {
		if errors.As(context.Cause(request), new(stuckError)) {
			abandon()
		}
	})()
	err := e.journal.Pause(ctx, paused)
	if err == nil && e.ctx.Err() == nil {
		err = e.workers.refresh()
	}
	if err != nil {
		e.tell(coordinator.Failed{Epoch: e.id, Err: err}) // Only a recovery can tell whether it was stored.
	}
	return err == nil
}
