package coordinator

import (
	"time"

	"github.com/tine/tine/state"
)

// A fold costs far more than a commit, and the longer it waits, the more writes
// of one key or page it saves. So under a backlog it waits until a budget asks for it. If other
// programs read the tables, it does so for at most sharedWait, and not at all while it is a small one.
// Otherwise it comes each second, but takes at most a fifth of the time. While live input
// flows into tables that only Tine reads, it aims for a fiftieth, and waits up to mostLiveRest.
const (
	foldInterval = time.Second
	foldRest     = 4
	liveRest     = 50
	mostLiveRest = 10 * time.Second
	sharedWait   = 20 * time.Second
	smallFold    = 8 << 20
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
	// Once no more batches are cut, a backlog's fold waits for those in flight. They take room in the cache already.
	case m.measured.JournalBytes == 0, m.full() && m.backlog() && len(m.flight) > 0:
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
	switch {
	case m.needsRoom():
		return true
	case m.cfg.SharedTables:
		return !m.backlog() || m.measured.Unfolded < smallFold || now.Sub(f.began) >= sharedWait
	}
	resting := now.Before(f.liveAt) && now.Sub(m.spacing.from) < foldInterval
	return !m.backlog() && !resting
}

func (m *Machine) backlog() bool { return m.lastPublished < m.input.caughtUpAt }

// full reports whether the sources must wait for a fold or a sink.
func (m *Machine) full() bool {
	load := m.measured
	return load.JournalBytes >= m.cfg.JournalBytes || load.Unfolded > 0 && load.CacheFull
}

// needsRoom reports whether they must, or soon will. Live input is spared a wait for a full cache, at the price
// of more folds. A backlog is not, since it ends soonest with the fewest.
func (m *Machine) needsRoom() bool {
	load := m.measured
	crowded := load.CacheEvicting && load.Unfolded >= m.cfg.EvictingBytes && !m.backlog()
	return m.full() || load.Unfolded >= m.cfg.JournalBytes/4*3 || crowded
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
