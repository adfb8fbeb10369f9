package program

import (
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/operator"
)

// Placement is where a program's tasks are in one epoch. They are numbered through the workers.
type Placement struct {
	cluster.Layout
	// Homes has the worker of each task of each component.
	Homes   [][]int
	program *Program
}

// Place puts the components on the workers of a layout.
func (p *Program) Place(l cluster.Layout) *Placement {
	var parallelism []int
	for _, w := range l.Workers[:l.Active()] {
		parallelism = append(parallelism, w.Tasks)
	}
	return &Placement{Layout: l, Homes: p.Topology.Place(parallelism), program: p}
}

// Tasks counts the tasks of a stage, on all workers.
func (p *Placement) Tasks(stage int) int { return len(p.Homes[p.program.StageComponent(stage)]) }

// Readers counts the readers of a source. Reader n is on worker n.
func (p *Placement) Readers(source int) int { return len(p.Homes[p.program.SourceComponent(source)]) }

// FirstReader returns the number of a source's first reader, among those of all sources.
func (p *Placement) FirstReader(source int) (n int) {
	for earlier := range source {
		n += p.Readers(earlier)
	}
	return n
}

// Continuous counts the tasks that work outside batches.
func (p *Placement) Continuous() (n int) {
	for i, c := range p.program.Topology.Components {
		if c.Continuous {
			n += len(p.Homes[i])
		}
	}
	return n
}

// Spreads returns each stage as a worker sees it.
func (p *Placement) Spreads(worker int) (all []operator.Spread) {
	for stage := range p.program.Plan.Stages {
		all = append(all, spread(&p.Layout, p.Homes[p.program.StageComponent(stage)], worker))
	}
	return all
}

// LocalSpreads returns each stage of a pipeline whose tasks are all on one worker.
func (p *Pipeline) LocalSpreads() (all []operator.Spread) {
	for _, stage := range p.Plan.Stages {
		all = append(all, spread(&cluster.Layout{Workers: make([]cluster.Member, 1)}, make([]int, stage.Tasks), 0))
	}
	return all
}

// spread gives each shard a task. A shard is on one worker in all stages, so
// they share its cache, and each worker splits its shards evenly over its tasks.
func spread(l *cluster.Layout, homes []int, worker int) operator.Spread {
	spans := make([]operator.Span, len(l.Workers))
	for task, home := range slices.Backward(homes) {
		spans[home] = operator.Span{First: task, Count: spans[home].Count + 1}
	}
	owned := make([]int, len(l.Workers))
	dealt := make([]int, len(l.Workers))
	for _, owner := range l.Owners {
		owned[owner]++
	}
	s := operator.Spread{Tasks: len(homes), Near: spans[worker], Owners: new([batch.Shards]int)}
	for shard, owner := range l.Owners {
		s.Owners[shard] = spans[owner].First + dealt[owner]*spans[owner].Count/owned[owner]
		dealt[owner]++
	}
	return s
}

// Partners returns the tasks with which a task on this worker exchanges the end of each batch, when records flow
// from one stage to another. among is the spread of the stage at the other end. The result is all its tasks if
// records are repartitioned, this worker's if they stay local or the stage only waits for the other, and otherwise
// none.
func (p *Program) Partners(from, to int, among operator.Spread) operator.Span {
	near := slices.Contains(p.Plan.Stages[to].After, from)
	for _, step := range p.Plan.Stages[to].Steps {
		for _, link := range step.Inputs {
			if link.Stage == from && link.Route.Repartitions() {
				return operator.Span{Count: among.Tasks}
			}
			near = near || link.Stage == from && from != to
		}
	}
	if near {
		return among.Near
	}
	return operator.Span{}
}
