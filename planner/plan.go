package planner

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/tasks"
)

// Plan is a physical plan. Every stage follows those that feed it.
type Plan struct {
	Stages []Stage
	// Queries holds the plans of a topology's queries by name, to be printed with it.
	Queries map[string]Plan
	// Parts has the spouts and bolts of a Storm topology, which are printed in place of its stages.
	Parts []tasks.Component
}

// Stage is steps that run fused, as a number of tasks.
type Stage struct {
	// Steps has each step after those of the stage that it depends on.
	Steps []Step
	// Tasks is the number on each worker. Asked is the same if the program gave it, or else zero.
	Tasks, Asked int
	// After lists earlier stages that must finish a batch first, because this
	// one reads their tables.
	After []int
	// Single says that it has one task, whatever the parallelism and the number of workers.
	Single bool
}

// Step is a node of the graph, or the half of it that combines before a move.
type Step struct {
	Node    int
	Partial bool
	// Name is unique in the plan.
	Name   string
	Inputs []Link
}

// Link says where a step's input comes from, and how.
type Link struct {
	Stage, Step, Port int
	Route             graph.Route
	// Reason says why a link repartitions.
	Reason string
}

// placement is where a node's output is.
type placement struct {
	stage, step int
	byKey       bool
	early       Link // The step that takes the node's records.
}

type planning struct {
	Plan
	graph  graph.Graph
	placed []placement
	names  map[string]int
	tasks  int
	shared bool
	serial bool // Every stage will have one task, so no move can change anything.
}

// New plans a graph for a default number of tasks in each stage. A plan that is shared
// by the workers of a cluster has the same stages and links whatever that number.
func New(g graph.Graph, tasks int, shared bool) (Plan, error) {
	order, err := g.Order()
	if err != nil {
		return Plan{}, err
	}
	p := &planning{graph: g, placed: make([]placement, len(g)), names: map[string]int{}, tasks: tasks, shared: shared}
	p.serial = !shared && tasks == 1 && !slices.ContainsFunc(g, func(n graph.Node) bool { return n.Tasks > 1 })
	for _, n := range order {
		p.place(n)
	}
	return p.Plan, p.countTasks()
}

func (p *planning) place(n int) {
	node := p.graph[n]
	step := Step{Node: n, Name: p.name(node.Name)}
	for _, in := range node.Inputs {
		from := p.placed[in.From]
		link := Link{Stage: from.stage, Step: from.step, Port: in.Port}
		if in.Early {
			link.Stage = from.early.Stage
			link.Step = from.early.Step
		}
		if node.Combines {
			partial := Step{Node: n, Partial: true, Name: "combine for " + step.Name, Inputs: []Link{link}}
			link = Link{Stage: from.stage, Step: p.add(from.stage, partial)}
		}
		if p.mustMove(n, in) {
			link.Route = in.Need
			link.Reason = reason(node, in.Need)
		}
		step.Inputs = append(step.Inputs, link)
	}
	stage := p.stageFor(node, step.Inputs)
	byKey := len(node.Inputs) > 0 && !node.Rekeys
	for i, in := range node.Inputs {
		link := &step.Inputs[i]
		if link.Route == graph.Fused && link.Stage != stage {
			link.Route = graph.Local
		}
		stays := p.placed[in.From].byKey && (in.Need == graph.ByKey || link.Route == graph.Fused && (node.KeepsKey || node.OnlyMoves))
		byKey = byKey && (link.Route == graph.ByKey || stays)
	}
	for _, earlier := range node.After {
		if s := &p.Stages[stage]; p.placed[earlier].stage != stage && !slices.Contains(s.After, p.placed[earlier].stage) {
			s.After = append(s.After, p.placed[earlier].stage)
		}
	}
	at := Link{Stage: stage, Step: p.add(stage, step)}
	p.placed[n] = placement{stage: at.Stage, step: at.Step, byKey: byKey, early: at}
	if node.Combines {
		p.placed[n].early = step.Inputs[0]
	}
}

func (p *planning) name(name string) string {
	p.names[name]++
	if p.names[name] > 1 {
		return fmt.Sprintf("%s #%d", name, p.names[name])
	}
	return name
}

func (p *planning) add(stage int, step Step) int {
	s := &p.Stages[stage]
	s.Steps = append(s.Steps, step)
	return len(s.Steps) - 1
}

func (p *planning) mustMove(n int, in graph.Input) bool {
	node := p.graph[n]
	from := p.placed[in.From]
	single := p.Stages[from.stage].Single
	switch {
	case !in.Need.Repartitions() || p.serial:
		return false
	case node.OnlyMoves && in.Need != graph.Broadcast && p.graph.MovesAgain(n):
		return false
	case in.Need == graph.Global:
		return !single
	case in.Need == graph.ByKey && single:
		// One task has every key, but a table is spread over all of them.
		return node.AtOwner || node.OnlyMoves || len(node.Inputs) > 1 || node.Tasks > 1
	case in.Need == graph.ByKey:
		return !from.byKey
	}
	return true
}

func reason(node graph.Node, need graph.Route) string {
	switch {
	case node.OnlyMoves || need != graph.ByKey && need != graph.Global:
		return "the program asks for it"
	case node.AtOwner:
		return "each key's row is at the owner of its shard"
	case need == graph.Global:
		return "one task must see the whole batch"
	default:
		return "one task must see all of a key's records"
	}
}

// stageFor fuses a node into the last stage that feeds it without a move, if all
// else that it needs is done by then. Otherwise it starts a stage.
func (p *planning) stageFor(node graph.Node, links []Link) int {
	last := -1
	single := len(links) > 0 || node.Single
	for _, link := range links {
		if link.Route == graph.Fused {
			last = max(last, link.Stage)
		}
		single = single && (link.Route == graph.Global || link.Route == graph.Fused && p.Stages[link.Stage].Single)
	}
	fits := last >= 0 && p.Stages[last].Single == single &&
		!slices.ContainsFunc(links, func(l Link) bool { return l.Route != graph.Fused && l.Stage >= last }) &&
		!slices.ContainsFunc(node.After, func(n int) bool { return p.placed[n].stage > last }) &&
		!slices.ContainsFunc(node.Apart, func(n int) bool { return p.placed[n].stage >= last })
	if fits {
		return last
	}
	p.Stages = append(p.Stages, Stage{Single: single})
	return len(p.Stages) - 1
}

// countTasks gives each stage the most tasks that one of its steps asks for.
func (p *planning) countTasks() error {
	var problems []error
	for i := range p.Stages {
		s := &p.Stages[i]
		for _, step := range s.Steps {
			node := p.graph[step.Node]
			if step.Partial {
				continue
			}
			s.Tasks = max(s.Tasks, node.Tasks)
			if s.Single && node.Tasks > 1 {
				problems = append(problems, fmt.Errorf("%s: %s asks for %d tasks, but all its input is in one: put a Shuffle before it",
					node.Site, node.Name, node.Tasks))
			}
		}
		s.Asked = s.Tasks
		if s.Single {
			s.Tasks = 1
		} else if s.Tasks == 0 {
			s.Tasks = p.tasks
		}
		p.realign(s)
	}
	return errors.Join(problems...)
}

// realign moves keyed records after all, where the two stages split the shards differently.
func (p *planning) realign(s *Stage) {
	for _, step := range s.Steps {
		for i, link := range step.Inputs {
			from := p.Stages[link.Stage]
			if link.Route == graph.Local && p.graph[step.Node].Inputs[i].Need == graph.ByKey &&
				(from.Tasks != s.Tasks || p.shared && from.Asked != s.Asked) {
				step.Inputs[i].Route = graph.ByKey
				step.Inputs[i].Reason = "the two stages differ in parallelism"
			}
		}
	}
}
