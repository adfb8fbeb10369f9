// Package bubbletest runs tests on the fake clock of [testing/synctest], in a way that the race detector survives.
//
// In Go 1.26, all timers of a bubble fire in one context of the race detector. If two threads each receive from a
// timer that is already due, they use that context at once, and the detector crashes (https://go.dev/issue/78156).
// So under the detector, Go code runs on one thread while there is a bubble. It still finds races, since it compares
// the order of accesses and does not need them to overlap.
package bubbletest

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

// Like the setting that it changes, this is the whole process's.
var bubbles struct {
	sync.Mutex
	running, threadsBefore int
}

// Run is [synctest.Test].
func Run(t *testing.T, f func(*testing.T)) {
	t.Helper()
	if race {
		enter()
		defer leave()
	}
	synctest.Test(t, f)
}

func enter() {
	bubbles.Lock()
	defer bubbles.Unlock()
	bubbles.running++
	if bubbles.running == 1 {
		bubbles.threadsBefore = runtime.GOMAXPROCS(1)
	}
}

func leave() {
	bubbles.Lock()
	defer bubbles.Unlock()
	bubbles.running--
	if bubbles.running == 0 {
		runtime.GOMAXPROCS(bubbles.threadsBefore)
	}
}
