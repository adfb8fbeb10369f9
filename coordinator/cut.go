package coordinator

import (
	"math"
	"slices"

	"github.com/tine/tine/batch"
)

// input is what is known of the sources.
type input struct {
	ready    []bool // Those that may have input that no cut has asked for.
	more     []bool // Those that left input at their last read.
	interval interval
	cuts     int
	// maintained says that the last cut was for a job.
	maintained bool
	filling    bool // A source that is First has more.
	// caughtUpAt is the txid whose commit ends the last backlog, or backlogOpen if that has yet to be cut.
	caughtUpAt batch.TxID
}

const backlogOpen batch.TxID = math.MaxUint64

func (in *input) begin(sources []Source) {
	in.ready = slices.Repeat([]bool{true}, len(sources))
	in.more = make([]bool, len(sources))
	in.filling = slices.ContainsFunc(sources, func(s Source) bool { return s.First })
	in.caughtUpAt = 0
}

func (in *input) any() bool { return slices.Contains(in.ready, true) }

func (in *input) read(e Read, source Source) {
	in.more[e.Source] = e.More
	if source.First {
		in.filling = in.filling && e.More
	}
	if e.More {
		in.ready[e.Source] = true
		in.interval.over = in.interval.over || !source.Urgent
	}
	switch {
	case slices.Contains(in.more, true):
		in.caughtUpAt = backlogOpen
	case in.caughtUpAt != backlogOpen:
	case e.Moved: // Then the batch has a commit for certain.
		in.caughtUpAt = e.Attempt.TxID
	default:
		in.caughtUpAt = e.Attempt.TxID - 1
	}
}

// woke ignores what comes during a drain, which is of the input that was there at its start.
func (m *Machine) woke(source int) {
	if !m.cfg.Drain || m.cfg.Sources[source].Urgent {
		m.input.ready[source] = true
	}
}

func (m *Machine) poll() {
	m.input.interval = interval{over: true}
	for source := range m.input.ready {
		m.woke(source)
	}
}

// mayCut is the one place where backpressure acts.
func (m *Machine) mayCut() bool {
	n := len(m.flight)
	switch {
	case n >= m.mostInFlight():
		return false
	case n > 0 && m.flight[n-1].phase == cutting:
		return false
	case m.regroups() && !m.ending.stopping:
		return false
	case m.maintains():
		return n == 0
	}
	return m.timersNeedBatch() || slices.Contains(m.readable(), true)
}

func (m *Machine) mostInFlight() int {
	records := m.pace.size
	for _, b := range m.flight {
		records += b.records
	}
	switch {
	case m.failures.Failures() > 0 || m.input.filling:
		return 1
	case records > m.cfg.Crowd || m.pace.stretch > 1:
		return min(m.cfg.InFlight, 2)
	}
	return m.cfg.InFlight
}

// held reports whether only urgent input is read.
func (m *Machine) held() bool { return m.full() || m.measured.Paused || m.ending.stopping }

// mayFill lets a fill go on during a pause if a job waits for its end.
func (m *Machine) mayFill() bool {
	return !m.full() && !m.ending.stopping && (!m.measured.Paused || m.measured.Job != NoJob)
}

// timersNeedBatch reports whether timers get a batch for their own sake. Any other fires them too.
func (m *Machine) timersNeedBatch() bool {
	return m.measured.Timers != NoneDue && len(m.flight) == 0 && !m.held() && !m.spacing.holds && !m.input.filling
}

func (m *Machine) readable() []bool {
	open := !m.held() && !m.spacing.holds && m.input.interval.over && m.measured.Timers != Overdue
	readable := slices.Clone(m.input.ready)
	urgent := false
	for i, source := range m.cfg.Sources {
		urgent = urgent || source.Urgent && readable[i]
	}
	for i, source := range m.cfg.Sources {
		if m.input.filling {
			open = source.First && m.mayFill() && !urgent
		}
		readable[i] = readable[i] && (open || source.Urgent)
	}
	return readable
}

// takeInput returns each source's limit for the next batch.
func (m *Machine) takeInput() []batch.Limit {
	in := &m.input
	limits := share(batch.Limit{Records: m.pace.size, Bytes: m.cfg.Limit.Bytes * m.pace.stretch}, m.readable(), in.cuts)
	for i, limit := range limits {
		if limit.Records > 0 {
			in.ready[i] = false
		}
	}
	in.cuts++
	in.interval.over = in.interval.over && in.any()
	return limits
}

func (m *Machine) exhausted() bool { return m.cfg.Drain && !m.input.any() }

func (m *Machine) drained() bool { return m.exhausted() && m.measured.Timers == NoneDue }

// share divides a limit among the sources that are ready. Those from first on
// get the remainder, so that a limit below their number starves none.
func share(limit batch.Limit, ready []bool, first int) []batch.Limit {
	left := 0
	for _, r := range ready {
		if r {
			left++
		}
	}
	bytes := max(1, limit.Bytes/max(1, left))
	limits := make([]batch.Limit, len(ready))
	for n := range ready {
		if i := (first + n) % len(ready); ready[i] && limit.Records > 0 {
			limits[i] = batch.Limit{Records: (limit.Records + left - 1) / left, Bytes: bytes}
			limit.Records -= limits[i].Records
			left--
		}
	}
	return limits
}
