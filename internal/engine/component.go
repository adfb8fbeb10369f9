package engine

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/query"
)

// meters is what this worker's tasks have done since it started.
type meters struct {
	stages, sources, sinks, parts []tasks.Meter
	steps                         [][]stepMeter // By stage.
	// store times the calls that no commit can do without, and folds the leader's folds.
	store, folds tasks.Meter
	// components has those that are shown.
	components []component
}

type stepMeter struct {
	title string
	in    atomic.Int64
}

// component is a node of the running plan.
type component struct {
	query.Component // With no counts.
	meter           *tasks.Meter
	steps           []stepMeter
}

func newMeters(p *Program) *meters {
	m := &meters{stages: make([]tasks.Meter, len(p.Plan.Stages)), sources: make([]tasks.Meter, len(p.Sources)), sinks: make([]tasks.Meter, len(p.Sinks)), parts: make([]tasks.Meter, len(p.Parts))}
	for _, stage := range p.Plan.Stages {
		steps := make([]stepMeter, len(stage.Steps))
		for i, step := range stage.Steps {
			steps[i].title = fmt.Sprintf("step %s (%s)", step.Name, p.Graph[step.Node].Site)
		}
		m.steps = append(m.steps, steps)
	}
	if p.Storm != nil {
		m.showParts(p)
	} else {
		m.showPlan(p)
	}
	return m
}

func (m *meters) show(kind, name string, meter *tasks.Meter) *component {
	m.components = append(m.components, component{Component: query.Component{Kind: kind, Name: name}, meter: meter})
	return &m.components[len(m.components)-1]
}

func (m *meters) showParts(p *Program) {
	for i, part := range p.Parts {
		c := m.show(part.Kind(), part.Name, &m.parts[i])
		for _, in := range part.Inputs {
			if in.Stream != "default" {
				in.Grouping = in.Stream + ": " + in.Grouping
			}
			c.Inputs = append(c.Inputs, query.Edge{From: in.From, Route: in.Grouping})
		}
	}
}

func (m *meters) showPlan(p *Program) {
	readers := map[int][]query.Edge{} // By stage.
	for i, source := range p.Sources {
		if source.Name != refusedName {
			readers[p.stageOf(source)] = []query.Edge{{From: len(m.components)}}
			m.show("source", source.Name, &m.sources[i])
		}
	}
	first := len(m.components)
	for i, stage := range p.Plan.Stages {
		c := m.show("stage", strconv.Itoa(i+1), &m.stages[i])
		c.Inputs, c.steps = readers[i], m.steps[i]
		for _, step := range stage.Steps {
			c.Steps = append(c.Steps, query.Step{Name: step.Name})
			for _, link := range step.Inputs {
				edge := query.Edge{From: first + link.Stage}
				if link.Route.Repartitions() {
					edge.Route = link.Route.String()
				}
				if link.Route != graph.Fused && !slices.Contains(c.Inputs, edge) {
					c.Inputs = append(c.Inputs, edge)
				}
			}
		}
	}
	for i, sink := range p.Sinks {
		m.show("sink", sink.Name, &m.sinks[i]).Inputs = []query.Edge{{From: first + p.stageOfNode(sink.Node)}}
	}
}

// activity is a component's meters on one worker, at one moment.
type activity struct {
	tasks.Reading
	Steps []int64
}

func (m *meters) read() []activity {
	all := make([]activity, len(m.components))
	for i, c := range m.components {
		all[i].Reading = c.meter.Read()
		for step := range c.steps {
			all[i].Steps = append(all[i].Steps, c.steps[step].in.Load())
		}
	}
	return all
}
