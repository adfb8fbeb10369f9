package engine

import (
	"cmp"

	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/planner"
)

// Pipeline is a graph that has been checked and planned.
type Pipeline struct {
	Graph graph.Graph
	Plan  planner.Plan
	// Specs holds the operator of each node.
	Specs []operator.Spec
}

// fused is a stage's steps within one task, each calling the next. Batches and
// queries both run on it.
type fused struct {
	task      *operator.Task
	operators []operator.Operator

	// A query has none of these.
	watch *tasks.Watch
	stage *tasks.Meter
	steps []stepMeter
}

// fuse sets up a task of a stage. sendTo returns the way to the tasks of another stage.
// index is the task's number on its worker.
func (p *Pipeline) fuse(task *operator.Task, spreads []operator.Spread, stage, index int, sendTo func(stage int) func(message) error) *fused {
	f := &fused{task: task}
	var steps []*operator.Step
	for _, step := range p.Plan.Stages[stage].Steps {
		steps = append(steps, &operator.Step{Task: task, Name: step.Name, Site: p.Graph[step.Node].Site})
	}
	for to, s := range p.Plan.Stages {
		for i, step := range s.Steps {
			for input, link := range step.Inputs {
				if link.Stage != stage {
					continue
				}
				consume := func(parcel operator.Parcel) error { return f.feed(i, input, parcel) }
				if link.Route != graph.Fused {
					emit := sendTo(to)
					send := func(task int, parcel operator.Parcel) error {
						return emit(message{task: task, step: i, input: input, parcel: parcel})
					}
					consume = p.Specs[step.Node].Routers[input].Open(operator.Edge{Route: link.Route, Sender: index, Spread: spreads[to], Send: send})
				}
				outputs := &steps[link.Step].Outputs[link.Port]
				*outputs = append(*outputs, consume)
			}
		}
	}
	for i, step := range p.Plan.Stages[stage].Steps {
		open := p.Specs[step.Node].Open
		if step.Partial {
			open = p.Specs[step.Node].Partial
		}
		f.operators = append(f.operators, open(steps[i]))
	}
	return f
}

func (f *fused) push(m message) error {
	if f.watch != nil {
		f.stage.In.Add(int64(operator.Size(m.parcel)))
	}
	return f.call(func() error { return f.feed(m.step, m.input, m.parcel) })
}

func (f *fused) feed(step, input int, p operator.Parcel) error {
	if f.watch != nil {
		f.steps[step].in.Add(int64(operator.Size(p)))
		defer f.watch.Doing(f.enter(step))
	}
	return f.operators[step].Push(input, p)
}

// enter tells the stopwatch which step runs, and returns what did.
func (f *fused) enter(step int) *string {
	f.watch.Beat()
	return f.watch.Doing(&f.steps[step].title)
}

// finish ends the batch in hand.
func (f *fused) finish() error {
	for step, op := range f.operators {
		if f.watch != nil {
			f.enter(step)
		}
		if err := f.call(op.Finish); err != nil {
			return err
		}
	}
	return nil
}

func (f *fused) call(call func() error) error {
	err := tasks.Protect(call)
	return cmp.Or(f.task.Err(), err)
}
