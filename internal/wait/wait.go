// Package wait has the few ways in which goroutines wait for each other.
package wait

import (
	"context"
	"sync"
	"time"
)

// Sleep waits for a time, or returns the cause of the context's end.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Nudge signals a channel of capacity 1 without blocking. Signals that have not been received merge into one.
func Nudge(c chan<- struct{}) { Offer(c, struct{}{}) }

// Offer sends a value if the channel has room, and otherwise drops it.
func Offer[T any](c chan<- T, value T) {
	select {
	case c <- value:
	default:
	}
}

// Closed reports whether a channel that is only ever closed has been.
func Closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Group waits for a group, up to a time limit, and reports whether the group has ended.
func Group(group *sync.WaitGroup, most time.Duration) (ended bool) {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(most):
		return false
	}
}
