// Package leader carries out the actions of the coordinator's machine, and tells it the events that follow.
//
// One goroutine, the loop in leader.go, owns the machine. It never waits for a task, a worker or the store:
// that is done by the goroutines of an epoch (epoch.go), which all end with it. They are
//
//	the committer               stores and publishes each batch (commit.go)
//	the folder                  folds and trims the journal (commit.go)
//	a deliverer for each sink   writes out committed output
//	a writer for each inbox     stores the events that are appended
//
// A failure anywhere ends the epoch, and so does a change of workers. The next is built
// from the store (recover.go), so a retry, a restart and a rescaling are the same thing.
//
// In a running topology, only these goroutines and the recovery write to the store. The leader reaches tasks
// and caches only through the sessions of package worker.
// Any worker makes requests of it through a [Client].
package leader
