package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
)

// Metrics asks no other worker, so it works while the cluster does not.
func (e *Engine) Metrics() query.Metrics {
	m := e.annals.metrics()
	m.Topology, m.Components = e.cfg.Name, e.meters.sum(e.ownPulse())
	if l := e.leading.Load(); l != nil {
		if status, err := l.command(e.life, Command{Verb: Status}); err == nil {
			m.Leader = &status
		}
	}
	return m
}

// History returns the leader's samples.
func (e *Engine) History(ctx context.Context) ([]query.Sample, error) {
	return atLeader(ctx, e, toRecount, struct{}{}, 2*e.cfg.Cluster.Patience, (*leader).history)
}

func (l *leader) history(context.Context, struct{}) ([]query.Sample, error) {
	return l.annals.history(), nil
}

func (l *leader) status() query.Status {
	f := l.findings()
	f.Diagnosis = f.diagnose()
	return f.Status
}

// findings has a status that lacks only its diagnosis.
func (l *leader) findings() findings {
	h := l.health.Load()
	s := query.Status{Topology: l.cfg.Name, Storm: l.program.Storm != nil, State: query.Running, TxID: h.TxID, Now: l.observer.now, Store: l.cfg.Store, JournalLimit: l.cfg.JournalBytes, Sources: []query.SourceStatus{}}
	l.annals.describe(&s)
	lay := &layout{Workers: []cluster.Worker{l.self}}
	if e := l.epoch; e != nil {
		lay, s.Sources, s.Sinks, s.Clocks, s.JournalBytes = &e.layout, e.lags(), e.sinkStatus(), e.clockStatus(), e.journal.Backlog().Bytes
	}
	if h.Paused {
		s.State = query.Paused
	} else if !l.running() {
		s.State = query.Recovering
	}
	for _, b := range l.machine.Flight() {
		s.Batches = append(s.Batches, query.BatchStatus{TxID: b.TxID, Attempt: b.Attempt, Phase: b.Phase, Records: b.Records, Seconds: time.Since(b.Began).Seconds()})
	}
	pulses := l.pulses()
	for _, c := range append([]candidate{{Worker: l.self}}, l.roster.list()...) {
		w := query.WorkerStatus{ID: c.ID, Address: c.Address, Build: c.Build, Role: query.LeftOut, Trouble: textOf(c.trouble)}
		i := lay.find(c.ID)
		if i >= 0 {
			w.Role, w.Tasks, w.Shards = lay.role(i), lay.Workers[i].Tasks, lay.shards(i)
		}
		if p := slices.IndexFunc(pulses, func(p workerPulse) bool { return p.worker.ID == c.ID }); p >= 0 {
			for _, own := range l.meters.sum(pulses[p]) {
				w.Busy = max(w.Busy, own.Busy)
			}
		}
		s.Workers = append(s.Workers, w)
	}
	s.Components = l.meters.sum(pulses...)
	return l.examine(s, pulses)
}

// pulses has the leader's own, and those of the followers that have been heard.
func (l *leader) pulses() []workerPulse {
	all := []workerPulse{l.ownPulse()}
	for i := 1; l.epoch != nil && i < l.epoch.layout.active(); i++ {
		if p := l.epoch.crew.followers[i-1].pulse.Load(); p != nil {
			w := workerPulse{l.epoch.layout.Workers[i], p, p.Now, p.Load}
			if !l.running() {
				w.pulse = nil // No newer one comes until the next epoch, and its rates are past.
			}
			all = append(all, w)
		}
	}
	return all
}

func (e *epoch) lags() []query.SourceStatus {
	all := []query.SourceStatus{}
	for i, source := range e.program.Sources {
		s := query.SourceStatus{Name: source.Name}
		for _, r := range e.readings[e.program.firstReader(i, &e.layout):][:e.layout.readers(source)] {
			s.Bytes, s.Records = s.Bytes+r.Backlog, s.Records+r.Lag
			s.Waiting = cmp.Or(s.Waiting, shown(r.Waiting))
		}
		if source.Name != refusedName {
			all = append(all, s)
		}
	}
	return all
}

func (e *epoch) sinkStatus() (all []query.SinkStatus) {
	for _, d := range e.deliverers {
		s := query.SinkStatus{Name: d.sink.Name, Trouble: textOf(d.trouble)}
		if first, owed := e.journal.Owed(d.sink.Name, 0); owed {
			s.Behind = int(e.journal.Head().Commit.TxID-first.TxID) + 1
		}
		all = append(all, s)
	}
	return all
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return text.Redact(err.Error())
}
