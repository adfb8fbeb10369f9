package coordinator

import (
	"slices"
	"time"

	"github.com/tine/tine/batch"
)

// Sink is what the machine knows of a sink in the newest epoch.
type Sink struct {
	// Opened says that its mark has been found to fit the store.
	Opened bool
	// Trouble is the failure that is being retried, and FailingSince the time of the first in a row.
	Trouble      error
	FailingSince time.Time

	output, mark batch.TxID // The last commit that has output for it, and the last that it has.
	hurried      bool
}

func (m *Machine) deliveryFailed(now time.Time, e DeliveryFailed) {
	if !m.Current(e.Epoch) {
		return
	}
	s := &m.sinks[e.Sink]
	if s.Trouble == nil {
		s.FailingSince = now
	}
	s.Trouble = e.Err
}

func (m *Machine) deliver(sink int) Deliver {
	m.sinks[sink].hurried = m.hurries(sink)
	return Deliver{Sink: sink, Hurry: m.sinks[sink].hurried}
}

// nextDelivery tells a sink when something begins or ceases to wait for it.
func (m *Machine) nextDelivery() Action {
	for i, s := range m.sinks {
		if s.hurried != m.hurries(i) {
			return m.deliver(i)
		}
	}
	return nil
}

// hurries reports whether a drain, a caller, a stop or the journal waits for a sink's output.
func (m *Machine) hurries(sink int) bool {
	undelivered := m.measured.Undelivered
	return m.quiet() && (m.cfg.Drain || m.measured.Awaited) ||
		m.ending.asked() && len(m.flight) == 0 ||
		sink < len(undelivered) && undelivered[sink] >= m.cfg.JournalBytes/2
}

// awaitsSink reports whether a clean end must wait for a sink. A stop waits only for those that work, and not for ever.
func (m *Machine) awaitsSink() bool {
	return !m.ending.late && slices.ContainsFunc(m.sinks, func(s Sink) bool {
		lacks := !s.Opened || s.mark < s.output
		return lacks && (!m.ending.asked() || s.Trouble == nil)
	})
}
