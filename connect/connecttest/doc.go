// Package connecttest checks a source or a sink against the contracts of package batch. Call [Source] or [Sink] from
// a test, and run it with -race. It needs no topology and no store: it makes the calls that a topology would, through
// retries, restarts and takeovers.
//
// For a source it checks limits, resuming from every cut, decoding late, backwards and in parallel, waking, draining,
// and sharing as workers come and go. For a sink it checks the mark when fresh and after reopening, empty output, a
// write over another mark, a replaced writer, and a buffer that is closed unflushed.
//
// It cannot take your server down, lose its input or make a bad record, so test those yourself. Its records are short
// texts of letters, digits and hyphens, all different.
package connecttest
