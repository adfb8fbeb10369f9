package bubbletest

import (
	"runtime"
	"sync"
	"testing"
	"time"
)

// With synctest.Test in place of Run, this crashes the race detector.
func TestManyGoroutinesReceiveFromTimersThatAreDue(t *testing.T) {
	threads := runtime.GOMAXPROCS(0)
	Run(t, func(*testing.T) {
		var all sync.WaitGroup
		for range 8 {
			all.Go(func() {
				for range 20_000 {
					<-time.After(0)
				}
			})
		}
		all.Wait()
	})
	if got := runtime.GOMAXPROCS(0); got != threads {
		t.Errorf("it leaves %d threads, of %d", got, threads)
	}
}
