package engine

import (
	"cmp"
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/planner"
)

// stageTask is the bolt that runs a stage's steps, fused.
//
// It works on one batch at a time, in txid order, and that is all that orders
// the changes to a table. It takes messages of later batches too, and puts them
// by, so that the oldest batch never waits behind a newer one.
type stageTask struct {
	epoch     *epoch
	wiring    *wiring
	stage     int
	task      *operator.Task
	operators []operator.Operator

	senders int   // How many must end each batch.
	feeds   []int // The stages that wait for this one.
	ended   int
	later   map[batch.TxID][]message
}

func newStageTask(ctx context.Context, e *epoch, w *wiring, stage, index int) *stageTask {
	p := e.program
	t := &stageTask{epoch: e, wiring: w, stage: stage, task: operator.NewTask(ctx, e.journal.Cache()), later: map[batch.TxID][]message{}}
	t.task.TxID = e.first
	if len(p.Plan.Stages[stage].Steps[0].Inputs) == 0 {
		t.senders++ // The source's reader.
	}
	for other, s := range p.Plan.Stages {
		if p.feeds(other, stage) {
			t.senders += s.Tasks
		}
		if p.feeds(stage, other) {
			t.feeds = append(t.feeds, other)
		}
	}
	steps := t.connect(ctx, index)
	for i, step := range p.Plan.Stages[stage].Steps {
		open := p.Specs[step.Node].Open
		if step.Partial {
			open = p.Specs[step.Node].Partial
		}
		t.operators = append(t.operators, open(steps[i]))
	}
	return t
}

// connect leads each step's outputs to their consumers, in this stage and in others.
func (t *stageTask) connect(ctx context.Context, index int) (steps []*operator.Step) {
	p := t.epoch.program
	for _, step := range p.Plan.Stages[t.stage].Steps {
		steps = append(steps, &operator.Step{Task: t.task, Name: step.Name, Site: p.Graph[step.Node].Site})
	}
	for stage, s := range p.Plan.Stages {
		stream := t.wiring.stream(stage, index)
		for i, step := range s.Steps {
			for input, link := range step.Inputs {
				if link.Stage != t.stage {
					continue
				}
				consume := func(parcel operator.Parcel) error { return t.operators[i].Push(input, parcel) }
				if link.Route != planner.Fused {
					send := func(task int, parcel operator.Parcel) error {
						return stream.Emit(ctx, message{attempt: t.attempt(), task: task, step: i, input: input, parcel: parcel})
					}
					consume = p.Specs[step.Node].Routers[input](operator.Edge{Route: link.Route, Sender: index, Tasks: s.Tasks, Send: send})
				}
				outputs := &steps[link.Step].Outputs[link.Port]
				*outputs = append(*outputs, consume)
			}
		}
	}
	return steps
}

func (t *stageTask) attempt() batch.Attempt {
	return batch.Attempt{TxID: t.task.TxID, Epoch: t.epoch.id}
}

func (t *stageTask) Execute(ctx context.Context, m message) error {
	t.later[m.attempt.TxID] = append(t.later[m.attempt.TxID], m)
	for due := t.later[t.task.TxID]; len(due) > 0; due = t.later[t.task.TxID] {
		delete(t.later, t.task.TxID)
		for i := range due {
			err := operator.Protect(func() error { return t.take(ctx, due[i]) })
			if err := cmp.Or(t.task.Err(), err); err != nil {
				return err
			}
			due[i] = message{}
		}
	}
	return nil
}

func (t *stageTask) take(ctx context.Context, m message) error {
	if m.parcel != nil {
		return t.operators[m.step].Push(m.input, m.parcel)
	}
	if t.ended++; t.ended < t.senders {
		return nil
	}
	for _, op := range t.operators {
		if err := cmp.Or(op.Finish(), t.task.Err()); err != nil {
			return err
		}
	}
	for _, stage := range t.feeds {
		if err := t.wiring.end(ctx, stage, m.attempt); err != nil {
			return err
		}
	}
	done := report{attempt: m.attempt, changes: t.task.Changes, stage: t.stage}
	t.task.TxID, t.task.Changes, t.ended = t.task.TxID+1, nil, 0
	return t.wiring.report(ctx, done)
}

func (t *stageTask) Close() error {
	t.epoch.logClose(t.task.Close())
	return nil
}
