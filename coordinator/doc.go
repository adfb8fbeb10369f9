// Package coordinator is the life of a batch, as a state machine with no I/O, goroutine or clock.
// Each [Event] goes in through [Machine.Step], and each [Action] comes out of [Machine.Next].
//
//	Action     What the driver does                                      Event that answers
//	Recover    raises the epoch in the store, and reads the last commit  Recovered
//	Cut        has each source read on from the batch before             Read, from each reader
//	Process    has every task finish the batch                           Prepared, from each task
//	Commit     stores changes, output and positions in one write         Committed
//	Publish    shows the commit to the queries of every worker           Published
//	Deliver    writes committed output to a sink, with its mark          Delivered
//	Fold       merges the journal into the tables, and trims it          Folded
//
// Several batches are in flight, each at its own phase. Whatever goes wrong, the way on is the same:
// [Abort] them all, and [Recover] from the store. That is also how workers join and leave.
//
// Read protocol.go first: it has the whole protocol. The other files answer its questions, such as
// whether a batch may be cut now (cut.go), how long live input waits (spacing.go), or
// whether a fold is due (fold.go).
package coordinator
