package connecttest

import (
	"runtime"
	"slices"
	"testing"
)

// witness notes a failure, and keeps it from the test.
type witness struct {
	*testing.T
	failed bool
}

func (w *witness) Fatalf(format string, args ...any) {
	w.Logf(format, args...)
	w.failed = true
	runtime.Goexit()
}

// wantCaught fails unless the named check fails.
func wantCaught[R any](t *testing.T, checks []check[R], name string, rig func(tester) R) {
	c := checks[slices.IndexFunc(checks, func(c check[R]) bool { return c.name == name })]
	w := &witness{T: t}
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.run(rig(w))
	}()
	<-done
	if !w.failed {
		t.Errorf("%s passed", name)
	}
}
