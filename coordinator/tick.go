package coordinator

// A step has two queues of timers. The first goes by the watermark, and is emptied by a
// drain. The second goes by the frontier, which follows at the distance that state is kept for.
const (
	Closing = iota
	Expiring
	Queues
)

// Tick is the time of one batch, for one step that has timers.
type Tick struct {
	// Now is the processing time.
	Now int64
	// Before has the watermark and the frontier that the batch's records meet, and After
	// those up to which its timers fire.
	Before, After [Queues]int64
	// Final says that a drain has read all its input.
	Final bool
	// Budget is how many timers each task may fire. The rest wait for the next batch.
	Budget int
}

// Due returns the time up to which a queue's timers fire.
func (t Tick) Due(queue int) int64 {
	if t.Final && queue == Closing {
		return Never - 1
	}
	return t.After[queue]
}

// Next returns as much of the next batch's tick as this one knows.
func (t Tick) Next() Tick { return Tick{Before: t.After} }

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
