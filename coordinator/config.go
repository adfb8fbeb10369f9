package coordinator

import (
	"time"

	"github.com/tine/tine/batch"
)

// Config describes a topology to the machine. Unless it says otherwise, a number must be positive.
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
	// JournalBytes is the size of the journal at which the sources wait.
	JournalBytes int
	// EvictingBytes is how much may wait for a fold once the state has outgrown a cache.
	EvictingBytes int
	// SharedTables says that other programs read the tables, so folds do not wait for a backlog to end.
	SharedTables bool
	// Continuous counts the tasks that work outside batches, such as those of spouts and bolts. Each reports [TaskEnded].
	Continuous int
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
	// First is for the source that fills new derived tables. Until it has no more, no step may see the tables. So it is
	// the only one to be read, apart from urgent ones, which get batches of their own. Batches then run one at a time.
	First bool
}

// Stage is a set of tasks that each report once on each batch.
type Stage struct {
	Name  string
	Tasks int
	// Calls, if not zero, is how many slow calls each task has in flight. That many records take about as long as one.
	// Longest is the most time that those for one record take.
	Calls   int
	Longest time.Duration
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
