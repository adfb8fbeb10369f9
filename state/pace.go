package state

import "time"

// Pace says how a fold shares its time with readers and commits. The zero Pace
// goes as fast as it can.
type Pace struct {
	// Patience is how long scans of earlier commits get to end first.
	Patience time.Duration
	// Urgency, if set, is asked as the fold goes on.
	Urgency func() Urgency
}

// Urgency says how much a fold is needed.
type Urgency int

const (
	// Awaited is for when no batch is cut until the fold has ended, or batches are far apart.
	Awaited Urgency = iota
	// Pressing is for when commits go on, and will soon need the room.
	Pressing
	// AtLeisure is for when nothing waits. The fold then rests as much as it works, since
	// one that takes every core for a moment shows in the latency of queries and commits.
	AtLeisure
)

func (p Pace) urgency() Urgency {
	if p.Urgency == nil {
		return Awaited
	}
	return p.Urgency()
}

// The size of a piece bounds how long a commit can wait behind a fold.
const awaitedBytes, pressingBytes, leisureBytes = 4 << 20, 256 << 10, 16 << 10

func (p Pace) pieceBytes() int {
	return [...]int{Awaited: awaitedBytes, Pressing: pressingBytes, AtLeisure: leisureBytes}[p.urgency()]
}

// pauser returns a function for one goroutine to call between steps of its work. At leisure it sleeps for as long
// as the work took, up to 10 ms.
func (p Pace) pauser() func() {
	since := time.Now()
	return func() {
		if worked := time.Since(since); worked >= time.Millisecond {
			if p.urgency() == AtLeisure {
				time.Sleep(min(worked, 10*time.Millisecond))
			}
			since = time.Now()
		}
	}
}
