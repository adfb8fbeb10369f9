package program

import (
	"slices"
	"strconv"

	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/tasks"
)

// Link makes the program's Storm topology: a component for each source, stage and sink of the plan.
// They follow those of a topology of spouts and bolts, if there is one. The plan then only
// commits the spouts' positions, and is hidden.
func (p *Program) Link(t tasks.Topology) {
	p.firstSource = len(t.Components)
	p.firstStage = p.firstSource + len(p.Sources)
	p.firstSink = p.firstStage + len(p.Plan.Stages)
	hidden := len(t.Components) > 0

	for _, source := range p.Sources {
		c := tasks.Component{Kind: "source", Name: source.Name, Tasks: 1, Hidden: hidden || source.Internal()}
		if source.Divides {
			c.Tasks = 0
			c.PerWorker = 1
		}
		t.Components = append(t.Components, c)
	}
	for i, stage := range p.Plan.Stages {
		c := tasks.Component{Kind: "stage", Name: strconv.Itoa(i + 1), Inputs: p.inputsOf(i), PerWorker: stage.Asked, Hidden: hidden}
		if stage.Single {
			c.Tasks = 1
		}
		for _, step := range stage.Steps {
			c.Steps = append(c.Steps, tasks.Step{Name: step.Name, Site: p.Graph[step.Node].Site})
		}
		t.Components = append(t.Components, c)
	}
	for _, sink := range p.Sinks {
		from := tasks.Subscription{From: p.StageComponent(p.StageOf(sink.Node))}
		t.Components = append(t.Components, tasks.Component{Kind: "sink", Name: sink.Name, Tasks: 1, Inputs: []tasks.Subscription{from}})
	}
	p.Topology = t
	for i := range p.Clocks {
		p.linkClock(&p.Clocks[i])
	}
}

// SourceComponent returns the number of a source's component in the topology.
func (p *Program) SourceComponent(source int) int { return p.firstSource + source }

// StageComponent returns the number of a stage's component in the topology.
func (p *Program) StageComponent(stage int) int { return p.firstStage + stage }

// SinkComponent returns the number of a sink's component in the topology.
func (p *Program) SinkComponent(sink int) int { return p.firstSink + sink }

// inputsOf returns the subscriptions of a stage. The route of a link is its grouping.
func (p *Program) inputsOf(stage int) (inputs []tasks.Subscription) {
	for i, source := range p.Sources {
		if p.StageOf(source.Node) == stage {
			inputs = append(inputs, tasks.Subscription{From: p.SourceComponent(i)})
		}
	}
	for _, step := range p.Plan.Stages[stage].Steps {
		for _, link := range step.Inputs {
			in := tasks.Subscription{From: p.StageComponent(link.Stage)}
			if link.Route.Repartitions() {
				in.Grouping = link.Route.String()
			}
			if link.Route != graph.Fused && !slices.Contains(inputs, in) {
				inputs = append(inputs, in)
			}
		}
	}
	return inputs
}

// linkClock works out which stages a clock waits for, and which wait for it.
func (p *Program) linkClock(c *eventtime.Spec) {
	c.Stages = []int{p.StageOf(c.Node)}
	onEventTime := len(c.Inputs) > 0
	for _, node := range c.Stamps {
		stage := p.StageOf(node)
		if onEventTime {
			c.After = append(c.After, stage)
		}
		switch {
		case onEventTime && c.SortsLate:
			c.NextStages = append(c.NextStages, stage)
		case !onEventTime && !slices.Contains(c.Stages, stage):
			c.Stages = append(c.Stages, stage)
		}
	}
	for _, other := range p.Clocks {
		if onEventTime && other.Node != c.Node && p.Graph.Downstream(other.Node)[c.Node] {
			c.Upstream = append(c.Upstream, other.Table)
			c.After = append(c.After, p.StageOf(other.Node))
		}
	}
}

// TicksNeeded counts the ticks without which a stage cannot begin a batch.
func (p *Program) TicksNeeded(stage int) (n int) {
	for _, c := range p.Clocks {
		if slices.Contains(c.Stages, stage) || slices.Contains(c.NextStages, stage) {
			n++
		}
	}
	return n
}
