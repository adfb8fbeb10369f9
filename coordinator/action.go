package coordinator

import "github.com/tine/tine/batch"

// Action is work that the machine asks of its driver. Any of it may be answered
// with [Machine.Failed].
type Action interface{ action() }

// Abort asks to stop all work of the epoch, and to drop what is uncommitted. It has
// no cause when the workers regroup.
type Abort struct{ Cause error }

// Recover asks to raise the epoch in the store, and to set up tasks and sources
// from its last commit. Answer with [Machine.Recovered].
type Recover struct{}

// Cut asks the sources for a batch's records. Answer with [Machine.Read] for
// each source whose limit is not zero.
type Cut struct {
	Attempt batch.Attempt
	Limits  []batch.Limit
	// Size is the most records of the batch, and so the most timers.
	Size int
	// Final says that a drain has read all its input.
	Final bool
}

// Process says that the cut is complete and not empty, so tasks may finish the
// batch. Answer with [Machine.Finished] for each task.
type Process struct{ Attempt batch.Attempt }

// Commit asks to store a batch. Answer with [Machine.Committed].
type Commit struct{ Attempt batch.Attempt }

// Flush asks to empty the journal before a clean end. Answer with [Machine.Flushed].
type Flush struct{}

// Exit is the last action. Err is nil after a drain or a stop.
type Exit struct{ Err error }

func (Abort) action()   {}
func (Recover) action() {}
func (Cut) action()     {}
func (Process) action() {}
func (Commit) action()  {}
func (Flush) action()   {}
func (Exit) action()    {}
