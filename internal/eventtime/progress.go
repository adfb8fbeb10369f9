package eventtime

import (
	"slices"
	"time"
)

const (
	// strayMargin is how far a time may be ahead of its neighbours, beyond the lag, and still be trusted.
	strayMargin = int64(5 * time.Minute / time.Microsecond)
	// maxLeap is how far a partition's last record may advance it with no other record to confirm that.
	maxLeap = int64(time.Hour / time.Microsecond)
	// maxSkew is how far the clocks of two healthy machines may differ.
	maxSkew = int64(time.Minute / time.Microsecond)
)

// inFuture reports whether a time is further ahead than a difference of clocks explains.
func inFuture(t, now int64) bool { return t > now+maxSkew }

// Progress is how far event time has advanced in one partition.
type Progress struct {
	// Reached is the highest time that is trusted, and Heard is when the partition last had a record.
	Reached int64 `json:"reached"`
	Heard   int64 `json:"heard"`
	// Last has the times of its last few records.
	Last []int64 `json:"last"`
	// Ahead, if not zero, is a time that was ahead of the wall clock when it was read. It is dropped if a later
	// record falls behind it by more than the lag.
	Ahead int64 `json:"ahead,omitempty"`
}

// evidence is what is known, beside a partition's own times, when they are judged.
type evidence struct {
	now, lag int64
	// others is the highest time that any partition has reached.
	others int64
	// caughtUp says that the partition has no unread record that could confirm its last one.
	caughtUp bool
}

// trust advances Reached to the highest time of a batch that is not a stray. A stray is a wrong time far ahead of
// the others, which would make every later record late. A time is trusted if it is not ahead of the wall clock,
// and one of these holds:
//
//   - A record next to it in the partition is at least as late.
//   - It is at most the lag and strayMargin ahead of a trusted time.
//   - It is the last time of a partition that is caught up, and the step to it is plausible: see mayLeap and
//     keepsPace. The very first time of a step is always plausible.
func (p *Progress) trust(s *Stamps, e evidence) {
	before := p.Reached
	silence := e.now - p.Heard
	p.remember(s, e)
	last := p.Last[len(p.Last)-1]
	for i := 1; i < len(p.Last); i++ {
		if max(p.Last[i-1], p.Last[i]) <= e.now {
			p.Reached = max(p.Reached, min(p.Last[i-1], p.Last[i]))
		}
	}
	level := p.Reached
	if level == Dawn {
		level = e.others
	}
	// In a sparse live stream each record leaps, but only by the time that has passed.
	keepsPace := len(s.Last) == 1 && before != Dawn && last-before <= silence+e.lag+strayMargin
	if last <= e.now && e.caughtUp && (level == Dawn || keepsPace || e.mayLeap(level, last)) {
		p.Reached = max(p.Reached, last)
	}
	level = max(level, p.Reached)
	if level == Dawn {
		return
	}
	for _, t := range slices.Concat(s.Highest[:], p.Last) {
		if t <= e.now && t <= level+e.lag+strayMargin {
			p.Reached = max(p.Reached, t)
		}
	}
}

// mayLeap reports whether one record may advance a partition so far. It refuses a leap to the present, since that
// is the time a program writes when it lacks the true one.
func (e evidence) mayLeap(from, to int64) bool { return to <= from+maxLeap && to < e.now-strayMargin }

// remember notes the times of a batch's last records. If a producer's clock runs fast, none of its times can be
// trusted when they are read, so one is kept in Ahead until the wall clock has reached it.
func (p *Progress) remember(s *Stamps, e evidence) {
	for _, record := range s.Last {
		p.Last = append(p.Last, record.Time)
	}
	p.Last = p.Last[max(0, len(p.Last)-lastStamps):]
	last := p.Last[len(p.Last)-1]
	// A partition whose times are all in the future counts as silent, or it would hold the others back for good.
	if s.Highest[0] != Dawn || !inFuture(last, e.now) {
		p.Heard = e.now
	}
	switch {
	case p.Ahead == 0:
	case last < p.Ahead-e.lag:
		p.Ahead = 0
	case p.Ahead <= e.now && len(p.Last) > 1 && p.Last[len(p.Last)-2] >= p.Ahead-e.lag:
		p.Reached = max(p.Reached, p.Ahead)
		p.Ahead = 0
	}
	if p.Ahead == 0 && last > e.now {
		p.Ahead = last
	}
}
