// Package engine runs a plan against a store.
//
// One goroutine, the leader's loop, owns the coordinator's state machine: it
// feeds it events and carries out its actions. All other work belongs to an
// epoch, and ends with it:
//
//	orders -> a reader for each source -> the stages -> reports   a storm topology
//	committer                                                     appends to the journal
//	folder                                                        folds and trims it
//	a deliverer for each sink                                     writes out committed output
//
// A failure anywhere ends the epoch. The next is built from the store alone, so
// a retry and a restart are the same thing.
//
// Reads and queries belong to no epoch. They run on their callers' time, against
// the cache of the newest.
package engine
