// Package calls tests the step and the sink for slow calls, on a fake clock.
package calls
