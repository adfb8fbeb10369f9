package monitor

import (
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
)

// Progress is the state of the leader's batches.
type Progress struct {
	// Running says that an epoch is under way.
	Running, Paused bool
	// InFlight and Trouble are as in [coordinator.Status].
	InFlight int
	Trouble  error
}

// retrying returns the failure that is being retried. A topology that rests in a pause retries nothing.
func (p Progress) retrying() error {
	if p.Running && p.Paused && p.InFlight == 0 {
		return nil
	}
	return p.Trouble
}

// View is the topology as its leader sees it, at one moment.
type View struct {
	Progress
	Epoch        batch.Epoch
	Batches      []coordinator.Batch
	JournalBytes int
	Groups       []query.GroupStatus
	Sources      []query.SourceStatus
	Sinks        []SinkView
	Clocks       []query.ClockStatus
	Layout       *cluster.Layout
	Roster       []cluster.Listed
	// Followers has the last activity of each worker after the leader, or nil if it has sent none.
	Followers []*Activity
	// Registry is the result of [cluster.Membership.Trouble], and Slowed is as in [state.Traits].
	Registry error
	Slowed   string
}

// SinkView is a sink in a [View].
type SinkView struct {
	coordinator.Sink
	Name string
	// Behind counts the commits since the first whose output it lacks.
	Behind int
	Meter  *tasks.Meter
}

// Status describes the topology, with a diagnosis.
func (o *Observer) Status(v View) query.Status {
	f := o.examine(v)
	f.Diagnosis = f.diagnose()
	return f.Status
}

// Stuck returns why commits are stuck, or "" if they are not.
func (o *Observer) Stuck(v View) string {
	if level, cause := o.examine(v).commits(); level == query.Stuck {
		return shown(cause)
	}
	return ""
}

// examine gathers the findings for a diagnosis.
func (o *Observer) examine(v View) findings {
	m := o.monitor
	workers := o.activities(v)
	f := findings{
		Status:     o.describe(v, workers),
		patience:   o.patience(),
		trouble:    v.retrying(),
		timedOut:   o.timedOut,
		fold:       m.Folds.Read().Longest,
		load:       workers[0].load,
		newCommits: int(m.metrics().Commits - o.totals[0].Commits),
		throttled:  o.throttled(workers),
		held:       m.Health().Held,
		registry:   v.Registry,
		slowed:     v.Slowed,
	}
	if !o.waitingSince.IsZero() {
		f.waited = time.Since(o.waitingSince)
	}
	if out := o.outage; out.cause != nil && (f.trouble != nil || out.downAt.Sub(out.first) >= f.patience) {
		f.trouble = out.cause
		f.waited = max(f.waited, time.Since(out.first))
	}
	f.call, f.store = o.longestWaits(workers)
	for _, s := range v.Sinks {
		reading := s.Meter.Read()
		sink := sinkFindings{call: reading.Longest, throttled: reading.Throttled}
		if s.Trouble != nil {
			sink.failing = time.Since(s.FailingSince)
		}
		f.sinks = append(f.sinks, sink)
	}
	f.tuples = examineTuples(f.Components, workers)
	return f
}

// describe returns a status that lacks only its diagnosis.
func (o *Observer) describe(v View, workers []workerActivity) query.Status {
	m := o.monitor
	health := o.monitor.Health()
	s := query.Status{
		Topology:     m.settings.Name,
		Storm:        m.spouts,
		State:        query.Running,
		TxID:         health.TxID,
		Now:          o.now,
		Store:        m.settings.Store,
		Epoch:        v.Epoch,
		FileID:       m.fileID,
		JournalBytes: v.JournalBytes,
		JournalLimit: m.settings.JournalBytes,
		Sources:      []query.SourceStatus{},
		Groups:       v.Groups,
		Clocks:       v.Clocks,
		Components:   m.sum(workers...),
	}
	m.describe(&s)
	if health.Paused {
		s.State = query.Paused
	} else if !v.Running {
		s.State = query.Recovering
	}
	for _, source := range v.Sources {
		source.Waiting = shown(source.Waiting)
		s.Sources = append(s.Sources, source)
	}
	for _, sink := range v.Sinks {
		s.Sinks = append(s.Sinks, query.SinkStatus{Name: sink.Name, Behind: sink.Behind, Trouble: textOf(sink.Trouble)})
	}
	for _, b := range v.Batches {
		took := time.Since(b.Began).Seconds()
		s.Batches = append(s.Batches, query.BatchStatus{
			TxID:    b.TxID,
			Attempt: b.Attempt,
			Phase:   b.Phase,
			Records: b.Records,
			Seconds: took,
		})
	}
	for _, listed := range v.Roster {
		s.Workers = append(s.Workers, m.describeWorker(listed, v.Layout, workers))
	}
	return s
}

func (m *Monitor) describeWorker(w cluster.Listed, layout *cluster.Layout, workers []workerActivity) query.WorkerStatus {
	s := query.WorkerStatus{ID: w.ID, Address: w.Address, Build: w.Build, Role: query.LeftOut, Trouble: textOf(w.Trouble)}
	if i := layout.Find(w.ID); i >= 0 {
		s.Role = layout.Role(i)
		s.Tasks = layout.Workers[i].Tasks
		s.Shards = layout.Shards(i)
	}
	if i := slices.IndexFunc(workers, func(a workerActivity) bool { return a.worker.ID == w.ID }); i >= 0 {
		for _, c := range m.sum(workers[i]) {
			s.Busy = max(s.Busy, c.Busy)
		}
	}
	return s
}

// activities returns the leader's own activity, and that of each follower that has sent one.
func (o *Observer) activities(v View) []workerActivity {
	all := []workerActivity{o.monitor.ownActivity()}
	for i, a := range v.Followers {
		if a == nil {
			continue
		}
		w := workerActivity{v.Layout.Workers[i+1], a, a.Now, a.Load}
		if !v.Running {
			w.Activity = nil // No newer one comes until the next epoch, and its rates are past.
		}
		all = append(all, w)
	}
	return all
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return text.Redact(err.Error())
}
