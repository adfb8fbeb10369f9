package engine

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/tasks"
)

// stageTask runs a stage's steps.
//
// It works on one batch at a time, in txid order, and that is all that orders
// the changes to a table. It takes messages of later batches too, and puts them
// by, so that the oldest batch never waits behind a newer one.
type stageTask struct {
	*fused
	shift  *shift
	wiring *wiring
	stage  int
	locals *operator.Locals

	senders  int             // How many must end each batch.
	audience []operator.Span // In each stage, the tasks that wait for this one.
	ended    int
	later    map[batch.TxID][]message
	gates    int // How many ticks a batch needs before it begins.
	ticks    map[batch.TxID]map[string]eventtime.Tick
}

func newStageTask(ctx context.Context, s *shift, w *wiring, stage, index int) *stageTask {
	p := s.program
	t := &stageTask{shift: s, wiring: w, stage: stage, locals: operator.NewLocals(ctx), later: map[batch.TxID][]message{}}
	if len(p.Plan.Stages[stage].Steps[0].Inputs) == 0 {
		t.senders++ // The source's reader.
	}
	for other, spread := range w.spreads {
		t.senders += p.partners(other, stage, spread).Count
		t.audience = append(t.audience, p.partners(stage, other, spread))
	}
	task := operator.NewTask(ctx, s.cache, s.readTable, s.Head.Commit.TxID+1, t.locals)
	task.Now, t.gates, t.ticks = s.cfg.Now, p.gates(stage), map[batch.TxID]map[string]eventtime.Tick{}
	task.Retrying = s.retryingCall
	task.Careful, task.Budget = s.Caution.Careful, s.Caution.budget()/max(1, w.spreads[stage].Near.Count)
	for shard, owner := range w.spreads[stage].Owners {
		if owner == w.spreads[stage].Near.First+index && s.Layout.Owners[shard] == s.You {
			task.Shards = append(task.Shards, batch.Shard(shard))
		}
	}
	t.fused = p.fuse(task, w.spreads, stage, index, func(to int) func(message) error {
		return func(m message) error {
			m.txid = task.TxID
			return w.send(ctx, to, m)
		}
	})
	t.watch, t.fused.stage, t.steps = tasks.WatchOf(ctx), &s.meters.stages[stage], s.meters.steps[stage]
	return t
}

func (t *stageTask) Handle(ctx context.Context, m message) error {
	if tick, isTick := m.parcel.(tick); !isTick {
		t.later[m.txid] = append(t.later[m.txid], m)
	} else if t.ticks[m.txid] == nil {
		t.ticks[m.txid] = map[string]eventtime.Tick{tick.Table: tick.Tick}
	} else {
		t.ticks[m.txid][tick.Table] = tick.Tick
	}
	for due := t.later[t.task.TxID]; len(due) > 0 && len(t.ticks[t.task.TxID]) == t.gates; due = t.later[t.task.TxID] {
		t.task.Ticks = t.ticks[t.task.TxID]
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
	for stage, tasks := range t.audience {
		if err := t.wiring.end(ctx, stage, tasks, m.txid); err != nil {
			return err
		}
	}
	done := report{TxID: m.txid, Changes: t.task.Changes, Stage: t.stage, Timings: t.task.Timings, Letters: t.task.Letters, Made: t.task.Made}
	t.task.Timings, t.task.Letters, t.task.Made = nil, operator.Letters{}, 0
	delete(t.ticks, m.txid)
	t.task.TxID, t.task.Changes, t.ended = t.task.TxID+1, make([]operator.Change, 0, len(done.Changes)*5/4), 0
	return t.wiring.report(ctx, done)
}

func (t *stageTask) Close() error {
	t.task.Close()
	t.shift.logClose(t.locals.Close())
	return nil
}
