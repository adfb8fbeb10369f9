package storm

import "time"

// window is how many messages a spout's task may have pending. It seeks a number that the
// bolts can work off in time, since with more they would get only tuples that are too old.
//
// It begins small, and grows by one for each prompt ack while it is full, which doubles it
// each round trip. It also doubles after a silence, since a bolt may hold its acks until it has
// more tuples. Time-outs halve it. If their tuples are then heard of after all, a bolt is slow
// and silence means nothing. If not they were lost, and must not crowd out the others.
type window struct {
	size, most int
	timeout    time.Duration
	// full lasts until a good part is free. A packet for each ack would fill a slow
	// bolt's queue, and the spout would wait for that while it should be taking acks.
	full bool
	slow bool

	heardAt, lateAt time.Duration
	narrowAt        time.Duration // No time-out narrows it again before.
}

const firstWindow = 32

func newWindow(most int, timeout time.Duration) window {
	return window{size: min(firstWindow, most), most: most, timeout: timeout}
}

func (w *window) room(pending int) int {
	if w.full {
		return 0
	}
	return w.size - pending
}

// update follows each change of the number that are pending.
func (w *window) update(now time.Duration, pending int) {
	switch {
	case !w.full:
		w.full = pending >= w.size
		w.heardAt = now
	case now-w.heardAt >= min(w.timeout/32, time.Second):
		if !w.slow && pending >= w.size {
			w.size = min(2*w.size, w.most)
		}
		w.full = pending >= w.size
		w.heardAt = now
	default:
		w.full = w.size-pending <= w.size/16
	}
}

func (w *window) acked(now, took time.Duration) {
	w.heardAt = now
	if w.full && took < w.timeout/3 {
		w.size = min(w.size+1, w.most)
	}
}

// timedOut reports whether it is the first of a round.
func (w *window) timedOut(now time.Duration, pending int) (first bool) {
	if now < w.narrowAt {
		return false
	}
	least := 1
	w.slow = w.slow && now-w.lateAt < w.timeout
	if !w.slow {
		least = min(w.size, firstWindow)
	}
	w.size = max(least, min(w.size, pending+1)/2)
	w.narrowAt = now + w.timeout/4
	return true
}

// late is news of a message that has timed out.
func (w *window) late(now time.Duration) {
	w.slow = true
	w.lateAt = now
}
