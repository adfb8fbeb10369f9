package query

import "errors"

// The kinds of error that a read adds to those of package batch. An outage is a
// batch.ErrTransient, and a request or reply over its limit a batch.ErrTooLarge.
var (
	// ErrUnknown is a query or table that the topology does not have.
	ErrUnknown = errors.New("unknown query or table")
	// ErrArgument is an argument, key or range that is malformed, or that the
	// query has rejected as a bad record.
	ErrArgument = errors.New("bad argument")
	// ErrDenied is a caller that the server does not admit, or a call that the caller's token may not make.
	ErrDenied = errors.New("access denied")
	// ErrBusy is a server that has too many requests at once.
	ErrBusy = errors.New("too many requests")
	// ErrFull is an inbox that has no room for now.
	ErrFull = errors.New("the inbox is full")
	// ErrConflict is a post whose id was first sent with another body.
	ErrConflict = errors.New("the id is taken")
	// ErrBehind is a subscriber that has missed changes. It must read the table afresh.
	ErrBehind = errors.New("the subscriber fell behind")
)
