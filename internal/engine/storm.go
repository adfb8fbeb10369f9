package engine

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/planner"
)

// partHomes returns the worker of each task of each spout and bolt.
func (l *layout) partHomes(parts []tasks.Part) [][]int {
	all := make([][]int, len(parts))
	for i, part := range parts {
		switch {
		case part.Source:
			all[i] = l.readerHomes(Source{Source: operator.Source{Divides: part.Divides}})
		case part.Fused:
			all[i] = all[part.Inputs[0].From]
		case part.Tasks == 0:
			all[i] = l.homes(planner.Stage{})
		}
		for task := range part.Tasks {
			all[i] = append(all[i], task*l.active()/part.Tasks)
		}
	}
	return all
}

func (s *shift) wireStorm(g *tasks.Graph, w *wiring) {
	p := s.program
	if p.Storm == nil {
		return
	}
	source := func(part int) int {
		return slices.IndexFunc(p.Sources, func(s Source) bool { return s.Name == p.Parts[part].Name })
	}
	site := &tasks.Site{
		Graph: g, Topology: s.cfg.Name, Drain: s.cfg.Drain, Logger: s.cfg.Logger, Gate: &s.gate,
		Resume:     func(part int) batch.Resume { return s.resume(source(part)) },
		Checkpoint: func(part int) *tasks.Checkpoint { return &s.checkpoints[source(part)] },
		Ended:      func(ctx context.Context) error { return w.report(ctx, report{Ended: true}) },
	}
	for i, homes := range s.Layout.partHomes(p.Parts) {
		site.Components = append(site.Components, tasks.Component{Name: p.Parts[i].Title(), Homes: homes, Meter: &s.meters.parts[i]})
	}
	p.Storm.Wire(site)
}

// winding is how far an epoch's spouts and bolts are from their end.
type winding struct {
	ending atomic.Bool // They have been told to end, whatever input is left.

	// Only the leader's loop touches these.
	running int // The tasks that have not ended.
	overdue bool
}

// unfinished reports whether they have not come to the end of their input.
func (w *winding) unfinished() bool { return w.running > 0 || w.ending.Load() }

func (e *epoch) spouts() tasks.Mode {
	switch {
	case e.storm.ending.Load():
		return tasks.Ending
	case e.paused.Load():
		return tasks.Held
	}
	return tasks.Active
}

// steer passes a stop or a change of workers on to the machine. Spouts and bolts first get
// some time to finish their tuples, which would otherwise be replayed.
func (l *leader) steer() {
	stops, e := !l.stopBy.IsZero(), l.epoch
	if l.running() && e.storm.running > 0 && !e.storm.overdue {
		if (stops || l.regroups) && !e.storm.ending.Swap(true) {
			nudge(e.news)
			time.AfterFunc(l.cfg.Timeout/2, func() { e.tell((*leader).giveUpOnStorm) })
		}
		l.machine.Regroup(false)
		return
	}
	if l.machine.Regroup(l.regroups || l.running() && e.storm.ending.Load()); stops {
		l.stopping = true
		l.machine.Stop()
	}
}

func (l *leader) giveUpOnStorm() {
	if l.epoch.storm.overdue = true; l.epoch.storm.running > 0 {
		l.cfg.Logger.Warn("some tuples are still under way, and their messages are failed", "waited", l.cfg.Timeout/2)
	}
}
