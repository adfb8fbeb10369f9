// Package callsite finds the user's line, for mistakes in a graph.
package callsite

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
)

// Outside returns the file and line that called into the package of its caller.
func Outside() string {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	caller, _ := frames.Next()
	name, _, _ := strings.Cut(caller.Function, "[")
	last := strings.LastIndex(name, "/") + 1
	pkg := name[:last+strings.Index(name[last:], ".")+1]
	for {
		if frame, more := frames.Next(); !more || !strings.HasPrefix(frame.Function, pkg) {
			return fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
}
