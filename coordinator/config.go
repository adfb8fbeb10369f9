package coordinator

import (
	"fmt"
	"time"

	"github.com/tine/tine/batch"
)

// Config describes a topology to the machine. Every number must be positive.
type Config struct {
	Sources []Source
	// Stages lists the stages, each after those that feed it.
	Stages []Stage
	// Limit bounds a batch.
	Limit batch.Limit
	// Changes, if not zero, says that a batch does not hold on to its input. Under a backlog Limit.Bytes then
	// doubles after a quick batch with fewer bytes of changes than this, and halves after one with over twice as many.
	Changes int
	// Budget, if not zero, is how many bytes a batch should make.
	Budget int
	// InFlight is the most batches that are cut and not yet committed.
	InFlight int
	// Crowd is a number of records. With more in flight, counting the next batch, only two
	// batches run at once. The same holds while Limit.Bytes is stretched.
	Crowd int
	// Timeout is how long the oldest batch may take to be cut and processed.
	Timeout time.Duration
	// Attempts is how often a batch is tried before an error of no kind stops the topology.
	Attempts int
	// Interval, if not zero, holds input back until its next multiple by the clock.
	Interval time.Duration
	// Drain ends the topology once the sources have no more.
	Drain bool
}

// Source is a reader that reports once on each cut that asks it.
type Source struct {
	// Stage is the index of the stage that it feeds.
	Stage int
	// Urgent input is read even under a hold, a stop or a drain, because the
	// journal cannot empty until it is committed.
	Urgent bool
}

// Stage is a set of tasks that each report once on each batch.
type Stage struct {
	Name  string
	Tasks int
}

// TimeoutError says that a batch ran out of time, and where.
type TimeoutError struct {
	TxID  batch.TxID
	Limit time.Duration
	// Stuck names the first stage that had not finished.
	Stuck string
}

func (e *TimeoutError) Error() string {
	return fmt.Sprintf("txid %d is stuck in %s after %s: look for a call that blocks, or raise the batch timeout", e.TxID, e.Stuck, e.Limit)
}

// Timers says whether timers need a batch.
type Timers int

const (
	// NoneDue leaves batches to the sources.
	NoneDue Timers = iota
	// SomeDue asks for a batch, even with no input.
	SomeDue
	// Overdue also makes the sources wait, since the last batch could not fire them all.
	Overdue
)
