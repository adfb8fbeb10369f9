// Package coordinator is the commit protocol, as a state machine with no I/O,
// goroutine or clock. Events go in through the methods of [Machine], and the
// work to do comes out of [Machine.Next].
//
// A batch is cut, processed, prepared and committed:
//
//	Cut      each source reads on from where the batch before ended
//	Process  every task works through the batch, and hands over its changes
//	Commit   one atomic write stores the changes with the source positions
//
// Several batches are in flight, each at its own phase. Whatever goes wrong,
// the way on is the same: drop them all, and [Recover] from the store. That is
// also how workers join and leave.
//
// A cluster adds two more pure rules: who leads ([View.Leader]), and which worker
// has which shards ([Deal]).
package coordinator
