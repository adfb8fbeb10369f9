package coordinator

import (
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Status is a view of the machine.
type Status struct {
	Committed batch.TxID
	InFlight  int
	// Trouble is the failure that is being retried, or that ended the topology.
	Trouble error
	// Idle says that all input so far is committed and delivered.
	Idle bool
	// Exhausted says that a drain has read all its input, and Drained that it has ended with all that committed.
	Exhausted, Drained bool
	// Full says that the sources wait for a fold or a sink.
	Full bool
	// Urgency says how a fold should share its time with commits.
	Urgency state.Urgency
}

// Status returns a view of the machine.
func (m *Machine) Status() Status {
	ended := m.mode == exited && m.failures.trouble == nil && m.epoch != batch.Epoch{}
	return Status{
		Committed: m.lastPublished,
		InFlight:  len(m.flight),
		Trouble:   m.failures.trouble,
		Idle:      m.quiet() && !m.owes(),
		Exhausted: m.exhausted(),
		Drained:   ended && m.drained() && !m.ending.unfinished(),
		Full:      m.full(),
		Urgency:   m.foldUrgency(),
	}
}

// quiet reports whether all input so far is committed.
func (m *Machine) quiet() bool {
	return m.mode == running && len(m.flight) == 0 && m.measured.Timers == NoneDue && m.measured.Job == NoJob && !m.input.any()
}

// Sinks returns the state of each sink. The slice is valid until the next event, and must not be changed.
func (m *Machine) Sinks() []Sink { return m.sinks }

// Waiting reports whether a source may have input that no cut has asked for.
func (m *Machine) Waiting(source int) bool { return m.input.ready[source] }

// Deadline returns when Next must be called even if nothing happens.
func (m *Machine) Deadline() (deadline time.Time, ok bool) {
	consider := func(at time.Time, applies bool) {
		if applies && (!ok || at.Before(deadline)) {
			deadline, ok = at, true
		}
	}
	consider(m.failures.retryAt, m.mode == waiting)
	consider(m.timeLimit())
	consider(m.input.interval.end, m.mode == running && !m.input.interval.end.IsZero())
	consider(m.spacing.end(), m.mode == running && m.spacing.holds && (m.input.any() || m.measured.Timers != NoneDue))
	consider(m.folds.at, m.mode == running && !m.folds.running && m.measured.JournalBytes > 0)
	consider(m.ending.windDownBy, m.awaitsTasks() && m.ending.windsDown())
	consider(m.ending.stopBy, m.ending.asked() && !m.ending.late)
	return deadline, ok
}

// Batch is a view of a batch in flight.
type Batch struct {
	TxID batch.TxID
	// Attempt counts from the last commit.
	Attempt int
	Phase   string
	Records int
	Began   time.Time
}

// To people, a commit lasts until queries see it.
var phaseNames = [...]string{
	cutting: "cutting", processing: "processing", prepared: "prepared", committing: "committing", publishing: "committing",
}

// Flight returns the batches in flight, the oldest first.
func (m *Machine) Flight() (all []Batch) {
	for _, b := range m.flight {
		all = append(all, Batch{b.attempt.TxID, m.failures.Failures() + 1, phaseNames[b.phase], b.records, b.began})
	}
	return all
}
