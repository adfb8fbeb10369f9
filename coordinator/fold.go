package coordinator

import (
	"time"

	"github.com/tine/tine/state"
)

// A fold costs far more than a commit, and the longer it waits, the more writes
// of one key it saves. So under a backlog it waits until a budget asks for it,
// unless other programs read the tables.
// Otherwise it comes each second, but takes at most a fifth of the time. While live input
// flows into tables that only Tine reads, it aims for a fiftieth, and waits up to mostLiveRest.
const (
	foldInterval = time.Second
	foldRest     = 4
	liveRest     = 50
	mostLiveRest = 10 * time.Second
)

// longGap is a gap between batches that the largest pieces of a fold fit into.
const longGap = 100 * time.Millisecond

type folds struct {
	running bool
	began   time.Time
	last    bool      // The topology ends with it.
	at      time.Time // When to think of the next.
	liveAt  time.Time // The earliest for the next, while input flows.
	stale   bool      // The journal has changed since the last began.
}

func (f *folds) rest(now time.Time) {
	f.running = false
	f.at = now.Add(max(foldInterval, foldRest*now.Sub(f.began)))
	f.liveAt = now.Add(min(mostLiveRest, liveRest*now.Sub(f.began)))
}

func (m *Machine) foldDue(now time.Time) bool {
	f := &m.folds
	switch {
	case f.running:
		return false
	case m.measured.JournalBytes == 0:
		if next := now.Add(foldInterval); next.After(f.at) {
			f.at = next
		}
		return false
	case f.stale && m.needsRoom():
		return true
	case now.Before(f.at):
		return false
	}
	f.at = now.Add(foldInterval)
	resting := now.Before(f.liveAt) && now.Sub(m.spacing.from) < foldInterval
	return m.needsRoom() || m.cfg.SharedTables || m.lastPublished >= m.input.caughtUpAt && !resting
}

// full reports whether the sources must wait for a fold or a sink.
func (m *Machine) full() bool {
	load := m.measured
	return load.JournalBytes >= m.cfg.JournalBytes || load.Unfolded > 0 && load.CacheFull
}

// needsRoom reports whether they must, or soon will.
func (m *Machine) needsRoom() bool {
	load := m.measured
	return m.full() || load.Unfolded >= m.cfg.JournalBytes/4*3 || load.CacheEvicting && load.Unfolded >= m.cfg.EvictingBytes
}

func (m *Machine) foldUrgency() state.Urgency {
	switch {
	case m.mode == closing || m.full() || m.spacing.gap >= longGap:
		return state.Awaited
	case m.needsRoom() || m.spacing.gap > 0: // Spaced batches can wait for larger pieces, which cost less.
		return state.Pressing
	}
	return state.AtLeisure
}
