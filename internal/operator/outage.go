package operator

import (
	"errors"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/internal/tasks"
)

// A call that fails with a transient error is made again where it stands, for about a second in all.
// Only an outage that lasts longer abandons the batch.
const mostRetries = 10

var callBackoff = retry.Backoff{First: time.Millisecond, Most: time.Second / 2}

// retry reports whether to make a call again that has failed so often in a row, once it has paused.
func (t *Task) retry(err error, failures int) bool {
	if !errors.Is(err, batch.ErrTransient) || failures > mostRetries || t.Retrying == nil || t.Err() != nil {
		return false
	}
	t.Retrying(err)
	tasks.WatchOf(t.ctx).Beat() // It has returned, so it does not block.
	select {
	case <-time.After(callBackoff.After(failures)):
		return true
	case <-t.ctx.Done():
		return false
	}
}

// persist makes a call, which may panic, for as long as retry allows. The call must undo its own failed attempts.
func (t *Task) persist(call func() error) error {
	for failures := 1; ; failures++ {
		if err := panics.Catch(call); err == nil || !t.retry(err, failures) {
			return err
		}
	}
}
