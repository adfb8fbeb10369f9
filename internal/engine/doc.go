// Package engine runs a plan against a store, in one process or many. A lone process
// is a cluster of one, and differs only in having nobody to dial.
//
// Every process is a worker (worker.go), and one of them also leads. The leader's loop
// (leader.go) owns the coordinator's state machine: it feeds it events and carries out
// its actions. All other work belongs to an epoch, and ends with it. The leader has
//
//	a committer                 appends to the journal, and announces it to every worker
//	a folder                    folds and trims the journal
//	a deliverer for each sink   writes out committed output
//	an intake for each inbox    stores the events that are appended
//
// and each worker has a shift: a cache of its shards, and its tasks of the graph
//
//	orders -> the readers of the sources -> the stages -> reports
//
// The spouts and bolts of a Storm topology are more tasks of that graph (storm.go), whose
// batches commit only the positions of their sources.
//
// A failure anywhere ends the epoch, and so does a change of workers. The next is built
// from the store, so a retry, a restart and a rescaling are the same thing.
//
// Reads and queries belong to no epoch. They run on their callers' time, against the
// caches of the newest.
package engine
