package wait

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/internal/bubbletest"
)

// With a sync.Mutex, the second caller would stop the bubble's clock, and the first would never wake.
func TestOnceMakesLaterCallersWaitWithoutStoppingTheClock(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		var once Once
		var callers sync.WaitGroup
		calls := 0
		for range 3 {
			callers.Go(func() {
				once.Do(func() {
					time.Sleep(time.Minute)
					calls++
				})
				if calls != 1 {
					t.Errorf("Do returned after %d calls", calls)
				}
			})
		}
		if Group(&callers, time.Second) || !Group(&callers, time.Hour) {
			t.Error("the group did not end between a second and an hour")
		}
	})
}

func TestSleepEndsWithTheCauseOfItsContext(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, io.EOF)
		defer cancel()
		if short, long := Sleep(ctx, time.Second), Sleep(ctx, time.Hour); short != nil || !errors.Is(long, io.EOF) {
			t.Errorf("got %v and %v", short, long)
		}
	})
}

func TestOfferKeepsTheFirstValueAndNeverBlocks(t *testing.T) {
	c := make(chan int, 1)
	Offer(c, 1)
	Offer(c, 2)
	if got := <-c; got != 1 || len(c) > 0 {
		t.Errorf("got %d, and %d more", got, len(c))
	}
}
