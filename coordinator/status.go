package coordinator

import (
	"slices"
	"time"

	"github.com/tine/tine/batch"
)

// Status is a view of the machine.
type Status struct {
	Committed batch.TxID
	InFlight  int
	// Trouble is the failure that is being retried, or that ended the topology.
	Trouble error
	// Quiet says that all input so far is committed, and Idle that it is also delivered.
	Quiet, Idle bool
	// Drained says that a drain has committed all its input.
	Drained bool
	// Exhausted says that it has read it all.
	Exhausted bool
}

// Status returns a view of the machine.
func (m *Machine) Status() Status {
	quiet := m.mode == running && len(m.flight) == 0 && m.timers == NoneDue && !slices.Contains(m.ready, true)
	return Status{
		Committed: m.committed,
		InFlight:  len(m.flight),
		Exhausted: m.exhausted(),
		Trouble:   m.trouble,
		Quiet:     quiet,
		Idle:      quiet && !m.owing,
		Drained:   m.mode == exited && m.trouble == nil && m.epoch != batch.Epoch{} && m.drained(),
	}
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

// Flight returns the batches in flight, the oldest first.
func (m *Machine) Flight() (all []Batch) {
	phases := [...]string{cutting: "cutting", processing: "processing", prepared: "prepared", committing: "committing"}
	for _, b := range m.flight {
		all = append(all, Batch{b.attempt.TxID, m.retries.Failures() + 1, phases[b.phase], b.records, b.began})
	}
	return all
}
