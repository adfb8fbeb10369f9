package coordinator

import (
	"slices"
	"time"
)

// Some work is repeated by every batch, however few records it has: a sync of the disk, a write to each sink and of its
// mark, and the rewriting of each value and page that it touches. Live input would pay for that hundreds of times a second.
// So after a batch that is not cheap, the next one waits. The cost is judged by what was written and not by the clock, so a slow
// disk or a slow function adds no wait.
const (
	// A batch is cheap if it has no output, and changes one table, whose rows have no more than smallRow bytes on average.
	smallRow = 64
	// After any other, the gap is leastGap and gapPerKiB for what it wrote, up to mostGap.
	leastGap  = 25 * time.Millisecond
	gapPerKiB = time.Millisecond
	mostGap   = 150 * time.Millisecond
	// Large values ask for largeGapPerKiB, up to mostLargeGap.
	largeGapPerKiB = 4 * time.Millisecond
	mostLargeGap   = 750 * time.Millisecond
)

// Written is what a batch has stored, apart from the sources' positions.
type Written struct {
	// Tables counts those that it changed. Timers, clocks and pages are tables of their own.
	Tables      int
	Rows, Bytes int
	// LargeBytes is the part of Bytes that is in values so large that decoding and encoding them is most of a batch's work.
	LargeBytes int
}

// spacing keeps live batches apart.
type spacing struct {
	from    time.Time // When the last batch that was not empty was cut.
	gap     time.Duration
	hurried bool // A caller waits for the next batch.
	holds   bool // The next batch must wait, as of the last call of Next.
}

func (s *spacing) end() time.Time { return s.from.Add(s.gap) }

func (s *spacing) learn(w Written, hasOutput bool) {
	if !hasOutput && w.Tables <= 1 && w.Bytes <= w.Rows*smallRow && w.LargeBytes == 0 {
		// The gap fades, so that dear batches are still spaced when some cheap ones come between them.
		s.gap = max(0, s.gap/2-time.Millisecond)
		return
	}
	s.gap = max(
		min(leastGap+time.Duration(w.Bytes>>10)*gapPerKiB, mostGap),
		min(time.Duration(w.LargeBytes>>10)*largeGapPerKiB, mostLargeGap),
	)
}

// checkSpacing never holds back a backlog, or what somebody waits for. An interval of the user's takes its place.
func (m *Machine) checkSpacing(now time.Time) {
	backlog := m.cfg.Drain || slices.Contains(m.input.more, true) || m.measured.Timers == Overdue
	awaited := m.spacing.hurried || m.measured.Awaited
	m.spacing.holds = m.cfg.Interval == 0 && !backlog && !awaited && now.Before(m.spacing.end())
}
