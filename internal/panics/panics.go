// Package panics turns a panic in a user's function into an error.
package panics

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
)

// ErrPanic is the kind of the error that [Catch] makes of a panic.
var ErrPanic = errors.New("panic")

// Catch makes a call, and returns a panic as an error that says where it was raised.
func Catch(call func() error) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case error: // It may be marked as an outage.
			err = fmt.Errorf("%w at %s: %w", ErrPanic, panicSite(), r)
		default:
			err = fmt.Errorf("%w at %s: %v", ErrPanic, panicSite(), r)
		}
	}()
	return call()
}

func panicSite() string {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/runtime/") {
			return fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
}
