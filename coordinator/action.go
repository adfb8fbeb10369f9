package coordinator

import (
	"time"

	"github.com/tine/tine/batch"
)

// Action is work that the machine asks of its driver. Any of it may be answered with [Failed].
type Action interface{ action() }

// Recover asks to raise the epoch in the store, and to set up tasks and sources from its last commit.
type Recover struct {
	// FoldFirst says that the store is full, so the next commit would fail before a fold was due.
	FoldFirst bool
	// Budget is how many times [Config.Budget] a batch may make before it fails with [Shrink].
	Budget int
}

// Cut asks the sources whose limit is not zero for a batch's records.
type Cut struct {
	Attempt batch.Attempt
	Limits  []batch.Limit
	// Size is the most records of the batch, and so the most timers.
	Size int
	// Final says that a drain has read all its input.
	Final bool
	// Still says that time stands still, and no timers fire: a source that is First has more, or a job has begun.
	Still bool
	// ForJob says to ask the job of maintenance, and no source.
	ForJob bool
}

// Process says that the cut is complete and not empty, so tasks may finish the batch.
type Process struct{ Attempt batch.Attempt }

// Commit asks to store a batch.
type Commit struct{ Attempt batch.Attempt }

// Publish asks to show a stored batch to queries, and after them to sinks and folds.
type Publish struct{ Attempt batch.Attempt }

// Deliver asks to give a sink the published output that it lacks.
type Deliver struct {
	Sink int
	// Hurry says that something waits for it, so a sink that gathers output must not wait for more.
	Hurry bool
}

// Fold asks to merge what is published into the tables, and to trim the journal.
type Fold struct{}

// WindDown asks the tasks of [Config.Continuous] to finish their current work, and to end.
type WindDown struct{}

// GiveUp says that some of them have not ended in time, and are no longer waited for.
type GiveUp struct{ Waited time.Duration }

// Abort asks to stop all work of the epoch, and to drop what is uncommitted. It has
// no cause when the workers change.
type Abort struct{ Cause error }

// Exit is the last action. Err is nil after a drain or a stop.
type Exit struct{ Err error }

func (Recover) action()  {}
func (Cut) action()      {}
func (Process) action()  {}
func (Commit) action()   {}
func (Publish) action()  {}
func (Deliver) action()  {}
func (Fold) action()     {}
func (WindDown) action() {}
func (GiveUp) action()   {}
func (Abort) action()    {}
func (Exit) action()     {}
