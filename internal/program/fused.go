package program

import (
	"cmp"

	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/panics"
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

// Fused is a stage's steps within one task, each calling the next. Batches and
// queries both run on it.
type Fused struct {
	task      *operator.Task
	steps     []*operator.Step
	routers   [][]operator.Router
	operators []operator.Operator

	// These are nil in a query.
	watch *tasks.Watch
	meter *tasks.Meter
}

// Measure makes the task count each step's records in a meter, and tell a watch which step is running.
func (f *Fused) Measure(meter *tasks.Meter, watch *tasks.Watch) {
	f.meter = meter
	f.watch = watch
}

// Fuse sets up a task of a stage. index is the task's number on its worker, and sendTo returns the function that
// sends to the tasks of another stage.
func (p *Pipeline) Fuse(
	task *operator.Task, spreads []operator.Spread, stage, index int, sendTo func(stage int) func(Message) error,
) *Fused {
	f := &Fused{task: task}
	for _, step := range p.Plan.Stages[stage].Steps {
		f.steps = append(f.steps, &operator.Step{Task: task, Name: step.Name, Site: p.Graph[step.Node].Site})
		f.routers = append(f.routers, p.Specs[step.Node].Routers)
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
						return emit(Message{Task: task, Step: i, Input: input, Parcel: parcel})
					}
					edge := operator.Edge{Route: link.Route, Sender: index, Spread: spreads[to], Send: send}
					consume = p.Specs[step.Node].Routers[input].Open(edge)
				}
				outputs := &f.steps[link.Step].Outputs[link.Port]
				*outputs = append(*outputs, consume)
			}
		}
	}
	for i, step := range p.Plan.Stages[stage].Steps {
		open := p.Specs[step.Node].Open
		if step.Partial {
			open = p.Specs[step.Node].Partial
		}
		f.operators = append(f.operators, open(f.steps[i]))
	}
	return f
}

// Push gives a step a parcel.
func (f *Fused) Push(m Message) error {
	if f.watch != nil {
		f.meter.In.Add(int64(operator.Size(m.Parcel)))
	}
	return f.call(func() error { return f.feed(m.Step, m.Input, m.Parcel) })
}

// Edit has a step carry out an edit.
func (f *Fused) Edit(m Message) error {
	push := func(input int, p operator.Parcel) error { return f.feed(m.Step, input, p) }
	return f.call(func() error { return f.steps[m.Step].Apply(*m.Edit, f.routers[m.Step], push) })
}

func (f *Fused) feed(step, input int, p operator.Parcel) error {
	if f.watch != nil {
		f.meter.Steps[step].In.Add(int64(operator.Size(p)))
		defer f.watch.Doing(f.enter(step))
	}
	return f.operators[step].Push(input, p)
}

// enter tells the watch which step is running, and returns the one that was before.
func (f *Fused) enter(step int) *string {
	f.watch.Beat()
	return f.watch.Doing(&f.meter.Steps[step].Title)
}

// Finish ends the current batch in every step.
func (f *Fused) Finish() error {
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

func (f *Fused) call(call func() error) error {
	err := panics.Catch(call)
	return cmp.Or(f.task.Err(), err)
}
