package monitor

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/fileid"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/query"
)

// Monitor is what one worker has done since it started. It is safe for concurrent use.
type Monitor struct {
	*record
	// Store times the calls that no commit can do without, and Folds the leader's folds.
	Store, Folds tasks.Meter

	settings *program.Settings
	self     cluster.Member
	meters   []tasks.Meter // By component of the topology.
	shown    []component
	spouts   bool
	fileID   string // Taken at the start, since the path may later lead to another file.

	health   atomic.Pointer[Health]
	activity atomic.Pointer[Activity]
	sampled  chan struct{}
	retryLog rate.Sometimes
}

// component is a component of the topology that a status shows.
type component struct {
	query.Component // With no counts.
	meter           *tasks.Meter
}

// Health mirrors trident.Health, which documents its fields. The leader sets it, and passes it on to the
// followers.
type Health struct {
	TxID                   batch.TxID
	Records, Late          int64
	Backlog, Lag           int64
	Undelivered            bool
	Held, Paused           bool
	Ready                  bool
	Trouble                error
	Stopped, Drained, Left bool
}

// New returns the monitor of a topology on one worker.
func New(t tasks.Topology, settings *program.Settings, self cluster.Member) *Monitor {
	m := &Monitor{record: newRecord(), settings: settings, self: self, sampled: make(chan struct{}, 1)}
	m.fileID = fileid.Of(settings.Store)
	m.retryLog = rate.Sometimes{First: 10, Interval: 10 * time.Second}
	m.health.Store(&Health{})
	m.meters = make([]tasks.Meter, len(t.Components))
	numbers := map[int]int{} // Of each component that is shown, among those.
	for i, c := range t.Components {
		meter := &m.meters[i]
		meter.Steps = make([]tasks.StepMeter, len(c.Steps))
		for n, step := range c.Steps {
			meter.Steps[n].Title = fmt.Sprintf("step %s (%s)", step.Name, step.Site)
		}
		if !c.Hidden {
			numbers[i] = len(m.shown)
			m.shown = append(m.shown, component{describe(c, numbers), meter})
		}
		m.spouts = m.spouts || c.Kind == "spout"
	}
	return m
}

func describe(c tasks.Component, numbers map[int]int) query.Component {
	described := query.Component{Kind: c.Kind, Name: c.Name}
	for _, step := range c.Steps {
		described.Steps = append(described.Steps, query.Step{Name: step.Name})
	}
	for _, in := range c.Inputs {
		from, shown := numbers[in.From]
		if !shown {
			continue
		}
		edge := query.Edge{From: from, Route: in.Grouping}
		if in.Stream != "" && in.Stream != "default" {
			edge.Route = in.Stream + ": " + in.Grouping
		}
		described.Inputs = append(described.Inputs, edge)
	}
	return described
}

// Meter returns the meter of a component of the topology.
func (m *Monitor) Meter(component int) *tasks.Meter { return &m.meters[component] }

// Health returns what was last set.
func (m *Monitor) Health() Health { return *m.health.Load() }

// SetHealth replaces the health.
func (m *Monitor) SetHealth(h Health) { m.health.Store(&h) }

// RetryingCall reports that a user's function has failed and is being retried. Reports are rate-limited.
func (m *Monitor) RetryingCall(cause error) {
	m.retryLog.Do(func() {
		m.settings.Logger.Warn("retrying a call", "cause", cause)
		m.Retrying(cause.Error())
	})
}

// Metrics returns what this worker knows without asking another.
func (m *Monitor) Metrics() query.Metrics {
	metrics := m.metrics()
	metrics.Topology = m.settings.Name
	metrics.Components = m.sum(m.ownActivity())
	return metrics
}

func (m *Monitor) read() []tasks.Reading {
	all := make([]tasks.Reading, len(m.shown))
	for i, c := range m.shown {
		all[i] = c.meter.Read()
	}
	return all
}
