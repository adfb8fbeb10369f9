package state

import "time"

// Pace says how a fold shares its time with readers and commits. The zero Pace
// goes as fast as it can.
type Pace struct {
	// Patience is how long scans of earlier commits get to end first.
	Patience time.Duration
	// AtLeisure, if set, reports whether nothing is waiting for the fold. It then
	// writes small pieces, and rests as much as it works, since one that takes every
	// core for a moment shows in the latency of queries and commits.
	AtLeisure func() bool
}

// The size of a piece bounds how long a commit can wait behind a fold.
const pieceBytes, leisurePieceBytes = 256 << 10, 16 << 10

func (p Pace) atLeisure() bool { return p.AtLeisure != nil && p.AtLeisure() }

func (p Pace) pieceBytes() int {
	if p.atLeisure() {
		return leisurePieceBytes
	}
	return pieceBytes
}

// breaks returns a function for one goroutine to call between steps of its work.
func (p Pace) breaks() func() {
	since := time.Now()
	return func() {
		if worked := time.Since(since); worked >= time.Millisecond {
			if p.atLeisure() {
				time.Sleep(min(worked, 10*time.Millisecond))
			}
			since = time.Now()
		}
	}
}
