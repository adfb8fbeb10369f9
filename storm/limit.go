package storm

import "time"

// pendingLimit is how many messages a spout's task may have pending. It seeks a number that the bolts can work off
// within the time-out, since with more they would get only tuples that are too old.
//
// It begins small. While it is full it grows by one for each prompt ack, which doubles it each round trip. It also
// doubles after a silence, since a bolt may hold its acks until it has more tuples.
//
// Time-outs halve it. If reports on those messages arrive after all, a bolt is slow, and silence no longer doubles
// it. If none arrive, the messages were lost, and it is not halved below its initial size, so that they do not
// crowd out the others.
type pendingLimit struct {
	size, maxSize int
	timeout       time.Duration
	// full stays set until over a sixteenth of the limit is free. Otherwise each ack would release a packet of one
	// tuple. Those would fill a slow bolt's queue, and the spout would wait for it while it should be taking acks.
	full bool
	slow bool

	heardAt, lateAt time.Duration
	lowerAt         time.Duration // No time-out lowers the limit again before this.
}

const initialLimit = 32

func newPendingLimit(maxSize int, timeout time.Duration) pendingLimit {
	return pendingLimit{size: min(initialLimit, maxSize), maxSize: maxSize, timeout: timeout}
}

func (l *pendingLimit) room(pending int) int {
	if l.full {
		return 0
	}
	return l.size - pending
}

// update must be called after each change in the number of pending messages.
func (l *pendingLimit) update(now time.Duration, pending int) {
	switch {
	case !l.full:
		l.full = pending >= l.size
		l.heardAt = now
	case now-l.heardAt >= min(l.timeout/32, time.Second):
		if !l.slow && pending >= l.size {
			l.size = min(2*l.size, l.maxSize)
		}
		l.full = pending >= l.size
		l.heardAt = now
	default:
		l.full = l.size-pending <= l.size/16
	}
}

func (l *pendingLimit) acked(now, took time.Duration) {
	l.heardAt = now
	if l.full && took < l.timeout/3 {
		l.size = min(l.size+1, l.maxSize)
	}
}

// timedOut notes a time-out, and reports whether it is the first of a round, which lowers the limit.
func (l *pendingLimit) timedOut(now time.Duration, pending int) (first bool) {
	if now < l.lowerAt {
		return false
	}
	least := 1
	l.slow = l.slow && now-l.lateAt < l.timeout
	if !l.slow {
		least = min(l.size, initialLimit)
	}
	l.size = max(least, min(l.size, pending+1)/2)
	l.lowerAt = now + l.timeout/4
	return true
}

// late notes a report on a message that had timed out already.
func (l *pendingLimit) late(now time.Duration) {
	l.slow = true
	l.lateAt = now
}
