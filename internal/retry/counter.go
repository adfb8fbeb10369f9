package retry

import (
	"errors"
	"fmt"
	"time"

	"github.com/tine/tine/batch"
)

// Counter decides whether work that keeps failing is tried again. Start a new
// one after a success.
type Counter struct {
	// Attempts is how many errors of no kind end the work. Transient errors do not count, and a permanent one ends
	// it at once.
	Attempts int

	failures     int
	unclassified int
}

// Failed counts a failure. It returns how long to wait before the next attempt,
// or the error to give up with. That error is final: no Counter tries it again.
func (r *Counter) Failed(err error) (wait time.Duration, final error) {
	r.failures++
	switch {
	case errors.Is(err, errGaveUp):
		return 0, err
	case errors.Is(err, batch.ErrTransient):
	case batch.Permanent(err):
		return 0, err
	default:
		r.unclassified++
		if r.unclassified >= r.Attempts {
			return 0, fmt.Errorf("%w after %d attempts: %w", errGaveUp, r.failures, err)
		}
	}
	return Usual.After(r.failures), nil
}

var errGaveUp = errors.New("gave up")

// Failures returns how many failures have been counted.
func (r *Counter) Failures() int { return r.failures }
