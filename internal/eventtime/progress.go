package eventtime

import (
	"slices"
	"time"
)

const (
	// slack is how far a time may be ahead of its neighbours, beyond the lag, without being doubted.
	slack = int64(5 * time.Minute / time.Microsecond)
	// leap is how far the last record of a partition may move it by itself.
	leap = int64(time.Hour / time.Microsecond)
	// skew is how far the clocks of two healthy machines may differ.
	skew = int64(time.Minute / time.Microsecond)
)

// inFuture reports whether a time is further ahead than a difference of clocks explains.
func inFuture(t, now int64) bool { return t > now+skew }

// Progress is how far a partition has come.
type Progress struct {
	// Reached is its highest time that is trusted, and Heard when it last had a record.
	Reached int64 `json:"reached"`
	Heard   int64 `json:"heard"`
	// Last has the times of its last few records.
	Last []int64 `json:"last"`
	// Ahead, if not zero, is a time that was ahead of the clock, and that no record has fallen behind since.
	Ahead int64 `json:"ahead,omitempty"`
}

// evidence is what a partition's times are judged by.
type evidence struct {
	now, lag int64
	// others is the highest time that any partition has reached.
	others int64
	// caughtUp says that the partition has no unread record that could confirm its last one.
	caughtUp bool
}

// trust moves on to the highest time of a batch that is no stray. A time counts if it is not
// ahead of the clock, and
//
//   - the next record confirms it by being as late, or
//   - it is near a time that counts, or
//   - it is the last of a partition that is caught up, and no great leap.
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
	keepsPace := len(s.Last) == 1 && before != Dawn && last-before <= silence+e.lag+slack
	if last <= e.now && e.caughtUp && (level == Dawn || keepsPace || e.mayLeap(level, last)) {
		p.Reached = max(p.Reached, last)
	}
	level = max(level, p.Reached)
	if level == Dawn {
		return
	}
	for _, t := range slices.Concat(s.Highest[:], p.Last) {
		if t <= e.now && t <= level+e.lag+slack {
			p.Reached = max(p.Reached, t)
		}
	}
}

// mayLeap refuses a leap to the present, which is what a program writes when it lacks the true time.
func (e evidence) mayLeap(from, to int64) bool { return to <= from+leap && to < e.now-slack }

// remember takes in a batch's last records. A partition whose clock is ahead has no time that
// counts when it is read, so one of them is kept until the clock has reached it.
func (p *Progress) remember(s *Stamps, e evidence) {
	for _, record := range s.Last {
		p.Last = append(p.Last, record.Time)
	}
	p.Last = p.Last[max(0, len(p.Last)-lastStamps):]
	last := p.Last[len(p.Last)-1]
	if s.Highest[0] != Dawn || !inFuture(last, e.now) {
		p.Heard = e.now // Otherwise a wrong clock would hold the other partitions back for good.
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
