package engine

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
)

// stageTask is the bolt that runs a stage's steps.
//
// It works on one batch at a time, in txid order, and that is all that orders
// the changes to a table. It takes messages of later batches too, and puts them
// by, so that the oldest batch never waits behind a newer one.
type stageTask struct {
	*fused
	epoch  *epoch
	wiring *wiring
	stage  int
	locals *operator.Locals

	senders int   // How many must end each batch.
	feeds   []int // The stages that wait for this one.
	ended   int
	later   map[batch.TxID][]message
}

func newStageTask(ctx context.Context, e *epoch, w *wiring, stage, index int) *stageTask {
	p := e.program
	t := &stageTask{epoch: e, wiring: w, stage: stage, locals: operator.NewLocals(ctx), later: map[batch.TxID][]message{}}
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
	t.fused = p.fuse(operator.NewTask(ctx, e.journal.Cache(), e.first, t.locals), stage, index, func(to int) func(message) error {
		stream := w.stream(to, index)
		return func(m message) error {
			m.attempt = batch.Attempt{TxID: t.task.TxID, Epoch: e.id}
			return stream.Emit(ctx, m)
		}
	})
	return t
}

func (t *stageTask) Execute(ctx context.Context, m message) error {
	t.later[m.attempt.TxID] = append(t.later[m.attempt.TxID], m)
	for due := t.later[t.task.TxID]; len(due) > 0; due = t.later[t.task.TxID] {
		delete(t.later, t.task.TxID)
		for i := range due {
			if err := t.take(ctx, due[i]); err != nil {
				return err
			}
			due[i] = message{}
		}
	}
	return nil
}

func (t *stageTask) take(ctx context.Context, m message) error {
	if m.parcel != nil {
		return t.push(m)
	}
	if t.ended++; t.ended < t.senders {
		return nil
	}
	if err := t.finish(); err != nil {
		return err
	}
	for _, stage := range t.feeds {
		if err := t.wiring.end(ctx, stage, m.attempt); err != nil {
			return err
		}
	}
	done := report{attempt: m.attempt, changes: t.task.Changes, stage: t.stage}
	t.task.TxID, t.task.Changes, t.ended = t.task.TxID+1, make([]operator.Change, 0, len(done.changes)*5/4), 0
	return t.wiring.report(ctx, done)
}

func (t *stageTask) Close() error {
	t.task.Close()
	t.epoch.logClose(t.locals.Close())
	return nil
}
