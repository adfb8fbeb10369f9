package cluster

import (
	"errors"
	"io"

	"github.com/tine/tine/batch"
)

// ErrUnreached is a worker that did not answer, or not as itself.
var ErrUnreached = batch.Mark(batch.ErrTransient, errors.New("out of reach"))

// ErrGone marks an [ErrUnreached] that shows the worker's process to have ended: its address refuses connections,
// or leads to another worker. Silence shows nothing, and neither does a connection that breaks.
var ErrGone = errors.New("the process is gone")

// ErrStopped ends a wait for something that a worker which has ended will never do.
var ErrStopped = batch.Errorf(batch.ErrTransient, "the topology has stopped")

// Unreached returns an [ErrUnreached] that names a worker and the cause.
func Unreached(m Member, cause error) error {
	if errors.Is(cause, ErrUnreached) {
		return cause
	}
	if errors.Is(cause, io.EOF) {
		return batch.Errorf(ErrUnreached, "%s is out of reach: it has ended the call", m)
	}
	return batch.Errorf(ErrUnreached, "%s is out of reach: %v", m, cause)
}
