package trident

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/planner"
	"github.com/tine/tine/state"
)

// Plan returns the stages that [Start] would run, or all the mistakes in the graph.
//
// A plan may have two sources of the engine's own. "refused by sinks" brings back the records that sinks refuse, as
// dead letters, and "rows for new tables" fills derived tables that have been added.
func (t *Topology) Plan(options ...Option) (planner.Plan, error) {
	c, _, err := t.compile(options)
	if err != nil {
		return planner.Plan{}, err
	}
	plan := c.program.Plan
	plan.Parts = slices.DeleteFunc(slices.Clone(c.program.Topology.Components), func(c tasks.Component) bool { return !c.Continuous })
	plan.Queries = map[string]planner.Plan{}
	for scope, pipeline := range c.queries {
		plan.Queries[scope.name] = pipeline.Plan
	}
	return plan, nil
}

type compiled struct {
	program *program.Program
	queries map[*Topology]*reads.Query
}

// compile leaves the topology as it is, so that it can be started again.
func (t *Topology) compile(options []Option) (compiled, settings, error) {
	s := newSettings(t.name, options)
	problems := slices.Concat(t.problems, s.problems)
	if t.storm != nil {
		return t.compileStorm(s, problems)
	}
	return t.compileSteps(s, tasks.Topology{}, problems)
}

// compileSteps plans the steps, and adds their stages to a Storm topology.
func (t *Topology) compileSteps(s settings, spoutsAndBolts tasks.Topology, problems []error) (compiled, settings, error) {
	if len(t.sources)+len(t.queries) == 0 && t.storm == nil {
		problems = append(problems, fmt.Errorf("%s: topology %q has no source and no query", t.site, t.name))
	}
	p := &program.Program{Pipeline: t.pipeline(), Catalog: t.catalog(), Overflows: maps.Clone(t.overflows)}
	t.describeMaintenance(p)
	problems = append(problems, t.checkMigrations()...)
	for _, source := range t.sources {
		p.Sources = append(p.Sources, source())
		p.Catalog.Sources = append(p.Catalog.Sources, p.Sources[len(p.Sources)-1].Name)
	}
	for _, sink := range t.sinks {
		p.Sinks = append(p.Sinks, program.Sink{Sink: sink.Sink, Node: sink.node})
	}
	if len(t.derived) > 0 {
		t.wireBackfill(p)
	}
	if t.dead != nil {
		problems = append(problems, t.wireDeadLetters(p))
	}
	var err error
	expiries, unused := t.checkCollections()
	problems = append(problems, unused...)
	p.Clocks = append(t.completeClocks(p.Sources), expiries...)
	p.Plan, err = planner.New(p.Graph, s.Parallelism, s.Clustered())
	problems = append(problems, err)
	c := compiled{program: p, queries: map[*Topology]*reads.Query{}}
	for _, name := range slices.Sorted(maps.Keys(t.queries)) {
		q := t.queries[name].pipeline()
		q.Plan, err = planner.New(q.Graph, s.Parallelism, false)
		c.queries[t.queries[name]] = reads.NewQuery(q)
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return compiled{}, s, batch.Mark(batch.ErrInvalid, err)
	}
	t.specify(&p.Pipeline)
	for _, added := range p.Sources[len(t.sources):] {
		p.Specs = append(p.Specs, added.Spec)
	}
	for scope, q := range c.queries {
		scope.specify(&q.Pipeline)
	}
	p.Link(spoutsAndBolts)
	if s.Clustered() {
		return c, s, batch.Mark(batch.ErrInvalid, p.Share())
	}
	return c, s, nil
}

func (t *Topology) pipeline() (p program.Pipeline) {
	for _, n := range t.nodes {
		p.Graph = append(p.Graph, n.Node)
	}
	return p
}

// specify adds the operators to a graph that is complete, and has no mistakes.
func (t *Topology) specify(p *program.Pipeline) {
	for i, n := range t.nodes {
		spec := n.spec(len(p.Graph[i].Inputs))
		if n.observed != nil {
			spec = operator.Observe(*n.observed, spec)
		}
		p.Specs = append(p.Specs, spec)
	}
}

func (t *Topology) catalog() state.Catalog {
	c := state.Catalog{Tables: maps.Clone(t.tables), Inboxes: maps.Clone(t.inboxes), Sinks: map[string]state.SinkSchema{}}
	for _, sink := range t.sinks {
		c.Sinks[sink.Name] = state.SinkSchema{Record: sink.schema}
	}
	for _, n := range t.nodes {
		for _, name := range n.writes {
			if schema, ok := c.Tables[name]; ok && !strings.Contains(name, state.PartMark) { // A part is dropped with its table.
				schema.FedBy = n.fedBy()
				if name == n.writes[0] {
					schema.Followed = n.observed != nil
				} else {
					schema.With = n.writes[0]
				}
				c.Tables[name] = schema
			}
		}
	}
	return c
}

// describeMaintenance gives a program what erasures, re-drives and migrations need.
func (t *Topology) describeMaintenance(p *program.Program) {
	p.Writers = map[string]int{}
	for i, n := range t.nodes {
		for _, name := range n.writes {
			p.Writers[name] = i
		}
	}
	for _, m := range t.migrations {
		p.Migrations = append(p.Migrations, *m)
	}
	if t.letters != nil {
		p.Shape = t.shape()
	}
}

// wireBackfill adds the source that fills new derived tables.
func (t *Topology) wireBackfill(p *program.Program) {
	source := len(p.Graph)
	p.Sources = append(p.Sources, program.Fill(source))
	p.Graph = append(p.Graph, graph.Node{Name: "rows for new tables", Site: t.site})
	for _, d := range t.derived {
		p.Derived = append(p.Derived, d.Table)
	}
	for i, n := range t.nodes {
		if n.fills {
			p.Graph[i].Inputs = append(slices.Clip(n.Inputs), graph.Input{From: source, Need: graph.ByKey})
		}
	}
}

// wireDeadLetters leads to the dead letters from every step and sink that can
// fail on a record, but for those that handle dead letters themselves.
func (t *Topology) wireDeadLetters(p *program.Program) error {
	below := p.Graph.Downstream(t.dead.index)
	kept := false
	var inputs []graph.Input
	for i, n := range t.nodes {
		if n.fallible && !below[i] {
			inputs = append(inputs, graph.Input{From: i, Port: operator.DeadLetters, Early: true})
		}
		if n.fallible && !below[i] && n.Combines { // The second half has dead letters when it is careful.
			inputs = append(inputs, graph.Input{From: i, Port: operator.DeadLetters})
		}
		kept = kept || slices.ContainsFunc(n.Inputs, func(in graph.Input) bool { return in.From == t.dead.index })
	}
	for i, sink := range t.sinks {
		p.Sinks[i].DeadLetters = !below[sink.node]
	}
	if len(inputs) == 0 || slices.ContainsFunc(p.Sinks, func(s program.Sink) bool { return s.DeadLetters }) {
		p.Sources = append(p.Sources, program.Refused(len(p.Graph)))
		inputs = append(inputs, graph.Input{From: len(p.Graph)})
		p.Graph = append(p.Graph, graph.Node{Name: "refused by sinks", Site: t.dead.Site})
	}
	p.Graph[t.dead.index].Inputs = inputs
	if !kept {
		return fmt.Errorf("%s: nothing takes the dead letters, so they would be lost: lead them to a sink or a table", t.dead.Site)
	}
	return nil
}
