//go:build !unix

package monitor

import "time"

// cpuTime is not known here, so the process never counts as starved.
func cpuTime() time.Duration { return 0 }
