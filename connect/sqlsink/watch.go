package sqlsink

import (
	"context"
	"time"

	"github.com/tine/tine/batch"
)

// watch ends a context when one step takes too long. A deadline for the whole
// transaction would keep a large batch from ever being written.
type watch struct {
	timer  *time.Timer
	limit  time.Duration
	cancel context.CancelCauseFunc
}

func newWatch(ctx context.Context, limit time.Duration) (context.Context, *watch) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(limit, func() {
		cancel(batch.Errorf(batch.ErrTransient, "a step took over %s, which is the sink's Timeout: "+
			"the database is slow, unreachable or waiting for a lock", limit))
	})
	return ctx, &watch{timer: timer, limit: limit, cancel: cancel}
}

// reset begins the next step.
func (w *watch) reset() { w.timer.Reset(w.limit) }

func (w *watch) stop() {
	w.timer.Stop()
	w.cancel(nil)
}
