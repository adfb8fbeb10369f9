// Package connecttest checks a source or a sink against the contracts of package
// batch. Call [Source] or [Sink] from a test. It needs no topology and no store: it
// makes the calls that a topology would, through retries, restarts and take-overs.
//
// The suite's records are short texts of letters, digits and hyphens, all different.
package connecttest
