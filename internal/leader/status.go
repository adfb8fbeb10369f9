package leader

import (
	"cmp"
	"slices"

	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/query"
)

// show passes the machine's state on, to the monitor, the folder and those who wait for it. It runs after each event.
func (l *Leader) show() monitor.Health {
	status := l.machine.Status()
	h := monitor.Health{TxID: status.Committed, Records: l.records, Trouble: status.Trouble}
	tried := false // Whether every sink has been opened, or has failed to.
	if e := l.epoch; e != nil {
		e.setFoldUrgency(status.Urgency)
		h.Held = status.Full
		h.Paused = e.journal.Paused()
		h.Undelivered = e.journal.Backlog().Owing
		h.Late = e.clocks.Late()
		for _, r := range e.reads {
			h.Backlog += r.Backlog
			h.Lag += r.Lag
		}
		tried = true
		for i, sink := range l.machine.Sinks() {
			h.Trouble = cmp.Or(h.Trouble, sink.Trouble, e.deliverers[i].Slow())
			tried = tried && (sink.Opened || sink.Trouble != nil)
		}
	}
	h.Drained = status.Drained && !h.Undelivered
	committed := l.cfg.Monitor.Health().TxID != h.TxID
	l.cfg.Monitor.SetHealth(h)
	l.observer.Track(l.progress(status), committed)
	l.waiters = slices.DeleteFunc(l.waiters, waiter.release)
	if tried {
		l.cfg.Started()
	}
	return h
}

func (l *Leader) progress(status coordinator.Status) monitor.Progress {
	paused := l.epoch != nil && l.epoch.journal.Paused()
	return monitor.Progress{Running: l.running(), Paused: paused, InFlight: status.InFlight, Trouble: status.Trouble}
}

func (l *Leader) view() monitor.View {
	v := monitor.View{
		Progress: l.progress(l.machine.Status()),
		Batches:  l.machine.Flight(),
		Layout:   &cluster.Layout{Workers: []cluster.Member{l.cfg.Self}},
		Roster:   l.roster.List(),
		Registry: l.cfg.Membership.Trouble(),
		Slowed:   l.cfg.Ledger.Traits().Slowed,
	}
	e := l.epoch
	if e == nil {
		return v
	}
	v.Epoch = e.id
	v.Layout = &e.placement.Layout
	v.JournalBytes = e.journal.Backlog().Bytes
	v.Groups = e.owners.status(v.Layout, e.journal.Head())
	v.Sources = e.sourceStatus()
	v.Clocks = e.clocks.Status()
	v.Followers = e.workers.activities()
	for i, sink := range l.machine.Sinks() {
		p := l.cfg.Program
		s := monitor.SinkView{Sink: sink, Name: p.Sinks[i].Name, Meter: l.cfg.Monitor.Meter(p.SinkComponent(i))}
		if first, owed := e.journal.Owed(s.Name, 0); owed {
			s.Behind = int(e.journal.Head().Commit.TxID-first.TxID) + 1
		}
		v.Sinks = append(v.Sinks, s)
	}
	return v
}

func (e *epoch) sourceStatus() (all []query.SourceStatus) {
	for i, source := range e.cfg.Program.Sources {
		s := query.SourceStatus{Name: source.Name}
		for _, r := range e.reads[e.placement.FirstReader(i):][:e.placement.Readers(i)] {
			s.Bytes += r.Backlog
			s.Records += r.Lag
			s.Waiting = cmp.Or(s.Waiting, r.Waiting)
		}
		if !source.Internal() {
			all = append(all, s)
		}
	}
	return all
}
