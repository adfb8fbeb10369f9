package coordinator

import "slices"

// Job says whether a job of maintenance, such as an erasure, needs a batch.
//
// A job reads the tables as of the last commit. So each of its batches is the only one in flight, and reads no source.
// Once it has begun, its batches follow each other. A pause does not hold it up, but a fill does, since no step may see those tables.
type Job int

const (
	// NoJob leaves batches to the sources and the timers.
	NoJob Job = iota
	// JobWaits and JobBegun differ in whether the job has had a batch.
	JobWaits
	JobBegun
)

// maintains reports whether the next batch is for a job. Between two jobs the sources get one, so that many cannot starve them.
func (m *Machine) maintains() bool {
	switch {
	case m.measured.Job == NoJob || m.full() || m.ending.stopping || m.input.filling:
		return false
	case m.measured.Job == JobWaits && m.input.maintained:
		return !m.timersNeedBatch() && !slices.Contains(m.readable(), true)
	}
	return true
}

// edited completes the cut of a job's batch.
func (m *Machine) edited(e Edited) {
	if b := m.find(e.Attempt, cutting); b != nil {
		b.records = e.Rows
		m.process(b)
	}
}
