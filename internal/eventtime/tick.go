package eventtime

import (
	"github.com/tine/tine/batch"
)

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
	// Order is set for a step on event time whose results depend on the order of its records.
	Order *Order
	// Holds says that a later step waits for what this one may still emit.
	Holds bool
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

// Earliest has the first of a step's timers of each kind, or Never.
type Earliest struct {
	Next [Queues]int64 `json:"next"`
	// Waiting is the first turn of a record that waits for it, as in [Order].
	Waiting int64 `json:"waiting"`
	// Hold is the earliest event time that some key may still emit.
	Hold int64 `json:"hold"`
}

// NoneEarliest is that of a step with no timers.
var NoneEarliest = Earliest{Next: [...]int64{Never, Never}, Waiting: Never, Hold: Never}

// Min joins those of two parts of a table.
func (e Earliest) Min(other Earliest) Earliest {
	for queue, due := range other.Next {
		e.Next[queue] = min(e.Next[queue], due)
	}
	e.Waiting = min(e.Waiting, other.Waiting)
	e.Hold = min(e.Hold, other.Hold)
	return e
}

// Timing is what a task has to say of a step's time after a batch.
type Timing struct {
	// Table names the step's clock.
	Table  string
	Stamps []batch.Pair[Partition, *Stamps]
	// Earliest is set by the step that has the timers.
	Earliest    *Earliest
	Fired, Late int
}
