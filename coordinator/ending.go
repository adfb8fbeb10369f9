package coordinator

import "time"

// ending is how far a clean end of the epoch has come: a stop, or a change of workers. The tasks of
// [Config.Continuous] first get some time to finish their current work, which would otherwise be repeated.
type ending struct {
	stopBy   time.Time // When a stop no longer waits for the sinks. It is zero until one is asked for.
	late     bool      // That time has come.
	stopping bool      // No more batches are cut.

	tasks      int       // The continuous ones that have not ended.
	windDownBy time.Time // It is zero until they are told to end.
	givenUp    bool
}

func (e *ending) begin(tasks int) {
	e.tasks = tasks
	e.windDownBy = time.Time{}
	e.givenUp = false
}

func (e *ending) asked() bool { return !e.stopBy.IsZero() }

func (e *ending) windsDown() bool { return !e.windDownBy.IsZero() }

// unfinished reports whether the continuous tasks have not come to the end of their input.
func (e *ending) unfinished() bool { return e.tasks > 0 || e.windsDown() }

func (m *Machine) awaitsTasks() bool { return m.inEpoch() && m.ending.tasks > 0 && !m.ending.givenUp }

func (m *Machine) checkEnding(now time.Time) {
	e := &m.ending
	patience := m.cfg.Timeout / 2
	switch {
	case !m.awaitsTasks():
	case !e.windsDown() && (e.asked() || m.members.Changed):
		e.windDownBy = now.Add(patience)
		m.pending = append(m.pending, WindDown{})
	case e.windsDown() && !now.Before(e.windDownBy):
		e.givenUp = true
		m.pending = append(m.pending, GiveUp{Waited: patience})
	}
	e.stopping = e.stopping || e.asked() && !m.awaitsTasks()
	e.late = e.asked() && !now.Before(e.stopBy)
}

// regroups reports whether the epoch is to end at the next commit. Tasks that have wound down need a new one.
func (m *Machine) regroups() bool {
	return !m.awaitsTasks() && (m.members.Changed || m.ending.windsDown())
}

// owes reports whether work is left that needs no batch, and that a clean end waits for.
func (m *Machine) owes() bool { return m.ending.unfinished() && !m.ending.stopping || m.awaitsSink() }
