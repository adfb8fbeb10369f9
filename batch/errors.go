package batch

import (
	"errors"
	"fmt"
)

// The kinds of error. Test for them with [errors.Is], and give an error a kind
// with [Mark] or [Errorf]. An error of no kind is retried a few times, and then
// stops the topology.
var (
	// ErrTransient is an outage. The batch is retried until it heals.
	ErrTransient = errors.New("transient failure")
	// ErrBadRecord is a record that no retry can fix.
	ErrBadRecord = errors.New("bad record")
	// ErrTooLarge is a line, key or value over its limit.
	ErrTooLarge = errors.New("over the limit")
	// ErrInvalid is a wrong graph, setting or path.
	ErrInvalid = errors.New("invalid set-up")
	// ErrFenced means that another process has taken over the topology.
	ErrFenced = errors.New("fenced")
	// ErrCorrupt means that stored data is damaged.
	ErrCorrupt = errors.New("damaged data")
	// ErrMismatch means that stored data is whole, but does not fit this program.
	ErrMismatch = errors.New("stored data does not fit")
	// ErrLostInput means that a source no longer has records that are not yet committed.
	ErrLostInput = errors.New("lost input")
)

// Mark gives err a kind and leaves its message alone. It returns nil for nil.
func Mark(kind, err error) error {
	if err == nil {
		return nil
	}
	return &marked{error: err, kind: kind}
}

// Errorf is [fmt.Errorf] with a kind.
func Errorf(kind error, format string, args ...any) error {
	return Mark(kind, fmt.Errorf(format, args...))
}

// Permanent reports whether err is of a kind that a retry cannot fix.
func Permanent(err error) bool {
	for _, kind := range []error{ErrBadRecord, ErrTooLarge, ErrInvalid, ErrFenced, ErrCorrupt, ErrMismatch, ErrLostInput} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

type marked struct {
	error
	kind error
}

func (m *marked) Unwrap() []error { return []error{m.error, m.kind} }
