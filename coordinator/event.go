package coordinator

import (
	"github.com/tine/tine/batch"
)

// Event is news for the machine. One that names an epoch or an attempt is ignored once that has ended.
type Event interface{ event() }

// Recovered answers [Recover].
type Recovered struct {
	Epoch batch.Epoch
	// Committed is the last txid that the store holds.
	Committed batch.TxID
	// Config holds for this epoch, whose workers may be others than the last one's.
	Config Config
	// Output has, for each sink, the last txid whose output waits in the journal, or zero.
	Output []batch.TxID
}

// Woke says that a source may have new input.
type Woke struct{ Source int }

// Read answers [Cut], for one source.
type Read struct {
	Attempt batch.Attempt
	Source  int
	Records int
	// Moved says that a position changed, which is worth a commit even with no records.
	Moved bool
	// More says that the source has input left.
	More bool
}

// Edited answers a [Cut] for maintenance: the tasks have what the job has for them.
type Edited struct {
	Attempt batch.Attempt
	Rows    int
}

// Prepared answers [Process], for one task: it has handed over its changes.
type Prepared struct {
	Attempt batch.Attempt
	Stage   int
	// Timers counts the timers that it has fired, which cost time as records do.
	Timers int
	// Changes is the bytes that it has handed over, and Made all that it held for the batch.
	Changes, Made int
}

// Committed answers [Commit]: the store has taken the batch.
type Committed struct{ Attempt batch.Attempt }

// Published answers [Publish]: the queries of every worker see the batch.
type Published struct {
	Attempt batch.Attempt
	// Output lists the sinks that it has output for.
	Output []int
	// Written may be zero if the batch has left input behind, since the next then follows at once.
	Written Written
}

// Delivered says that a sink is open, and has all its output up to a txid.
type Delivered struct {
	Epoch batch.Epoch
	Sink  int
	Mark  batch.TxID
	// Healed says that an earlier failure is over: the sink has taken a write, or is owed none.
	Healed bool
}

// DeliveryFailed says that a sink is being retried. Batches go on meanwhile, until the journal is full.
type DeliveryFailed struct {
	Epoch batch.Epoch
	Sink  int
	Err   error
}

// Folded answers [Fold].
type Folded struct{ Epoch batch.Epoch }

// TaskEnded says that one of [Config.Continuous] has done all its work.
type TaskEnded struct{ Epoch batch.Epoch }

// Failed may answer any action. Its epoch is zero for a recovery.
type Failed struct {
	Epoch  batch.Epoch
	Err    error
	Remedy Remedy
}

// Remedy is what is known to fix a failure.
type Remedy int

const (
	// Retry waits and tries again, as often as the kind of the error allows.
	Retry Remedy = iota
	// Restart is for a fault that the next epoch will not have, such as that of a
	// worker which it leaves out. So it costs no attempt and no wait.
	Restart
	// Shrink is Restart with smaller batches, for one that was over its budget.
	Shrink
)

// Measured is the state of things outside the machine. Pass it in before each round of [Machine.Next].
type Measured struct {
	// JournalBytes is the size of the journal, and Unfolded that of its entries that wait for a fold.
	JournalBytes, Unfolded int
	// Undelivered has, for each sink, the bytes that cannot be trimmed until it has its output.
	Undelivered []int
	// CacheFull and CacheEvicting are true if they are so of any worker.
	CacheFull, CacheEvicting bool
	Timers                   Timers
	Job                      Job
	Paused                   bool
	// Awaited says that a caller waits for the topology to catch up.
	Awaited bool
}

// Poll asks every source for its input now, without waiting for the interval.
type Poll struct{}

// Hurry says that a caller waits for a commit, so the next batch is not spaced.
type Hurry struct{}

// Stop asks for a clean end: the batches in flight commit, and no more are cut.
type Stop struct{}

// Members says how the workers that are wanted compare with those of the epoch.
type Members struct {
	// Changed has the batches in flight commit, and a recovery follow.
	Changed bool
	// Successor says that another worker would lead after a [Stop]. The journal and the sinks are then left to it.
	Successor bool
}

func (Recovered) event()      {}
func (Woke) event()           {}
func (Read) event()           {}
func (Edited) event()         {}
func (Prepared) event()       {}
func (Committed) event()      {}
func (Published) event()      {}
func (Delivered) event()      {}
func (DeliveryFailed) event() {}
func (Folded) event()         {}
func (TaskEnded) event()      {}
func (Failed) event()         {}
func (Measured) event()       {}
func (Poll) event()           {}
func (Hurry) event()          {}
func (Stop) event()           {}
func (Members) event()        {}
