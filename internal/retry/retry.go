// Package retry says how long to wait before work that has failed is tried again.
package retry

import (
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Backoff describes pauses that double, from First up to Most. It has no jitter, so that a simulation can be
// repeated.
type Backoff struct{ First, Most time.Duration }

// Usual suits a server or a process that has to come back.
var Usual = Backoff{First: 50 * time.Millisecond, Most: 5 * time.Second}

// After returns the pause that follows the given number of failures in a row.
func (b Backoff) After(failures int) (pause time.Duration) {
	pauses := backoff.ExponentialBackOff{InitialInterval: b.First, MaxInterval: b.Most, Multiplier: 2}
	for ; failures > 0 && pause < b.Most; failures-- {
		pause = pauses.NextBackOff()
	}
	return pause
}
