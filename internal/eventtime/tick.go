package eventtime

import (
	"github.com/tine/tine/batch"
)

// A step has two queues of timers. Closing timers fire as the watermark passes them, and all fire at the end of a
// drain. Expiring timers fire as the frontier passes them. Queues is the number of queues.
const (
	Closing = iota
	Expiring
	Queues
)

// Tick is the time of one batch, for one step that has timers.
type Tick struct {
	// Now is the processing time.
	Now int64
	// Before has the watermark and the frontier that the batch's records are judged by. After has those up to
	// which its timers fire.
	Before, After [Queues]int64
	// Final says that a drain has read all its input.
	Final bool
	// Budget is how many timers each task may fire. The rest wait for the next batch.
	Budget int
	// Order is set for a step on event time whose results depend on the order of its records.
	Order *Order
	// Holds says that a later step waits for what this one may still emit, so tasks must report [Earliest.Hold].
	Holds bool
}

// Due returns the time up to which a queue's timers fire.
func (t Tick) Due(queue int) int64 {
	if t.Final && queue == Closing {
		return Never - 1
	}
	return t.After[queue]
}

// Next returns the part of the next batch's tick that is known already.
func (t Tick) Next() Tick { return Tick{Before: t.After} }

// Earliest has the time of a step's first timer of each kind, or Never.
type Earliest struct {
	Next [Queues]int64 `json:"next"`
	// Waiting is the first turn of any record that waits to be released: see [Order].
	Waiting int64 `json:"waiting"`
	// Hold is the earliest event time that some key may still emit.
	Hold int64 `json:"hold"`
}

// NoneEarliest is the Earliest of a step with no timers.
var NoneEarliest = Earliest{Next: [...]int64{Never, Never}, Waiting: Never, Hold: Never}

// Min combines the values of two parts of a table.
func (e Earliest) Min(other Earliest) Earliest {
	for queue, due := range other.Next {
		e.Next[queue] = min(e.Next[queue], due)
	}
	e.Waiting = min(e.Waiting, other.Waiting)
	e.Hold = min(e.Hold, other.Hold)
	return e
}

// Timing is a task's report on one step's time after a batch.
type Timing struct {
	// Table names the step's clock.
	Table  string
	Stamps []batch.Pair[Partition, *Stamps]
	// Earliest is set by the step that has the timers.
	Earliest    *Earliest
	Fired, Late int
}
