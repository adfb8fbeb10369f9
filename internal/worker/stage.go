package worker

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/tasks"
)

// stageTask runs a stage's steps.
//
// It works on one batch at a time, in txid order, and that is all that orders the changes to a table. It also
// receives messages of later batches, and queues them, so that the oldest batch never waits behind a newer one.
type stageTask struct {
	*program.Fused
	task    *operator.Task
	locals  *operator.Locals
	session *Session
	inputs  *inputs
	stage   int

	senders     int             // How many must end each batch.
	ended       int             // How many have ended the current batch.
	receivers   []operator.Span // In each stage, the tasks that wait for this one.
	ticksNeeded int
	queued      map[batch.TxID][]program.Message
	ticks       map[batch.TxID]map[string]eventtime.Tick
}

// newStageTask sets up a task. index is its number on this worker.
func newStageTask(ctx context.Context, s *Session, in *inputs, stage, index int, budget *operator.Budget) *stageTask {
	p := s.cfg.Program
	own := in.spreads[stage]
	t := &stageTask{session: s, inputs: in, stage: stage, locals: operator.NewLocals(ctx), ticksNeeded: p.TicksNeeded(stage)}
	t.queued = map[batch.TxID][]program.Message{}
	t.ticks = map[batch.TxID]map[string]eventtime.Tick{}
	if len(p.Plan.Stages[stage].Steps[0].Inputs) == 0 {
		t.senders++ // The source's reader.
	}
	for other, spread := range in.spreads {
		t.senders += p.Partners(other, stage, spread).Count
		t.receivers = append(t.receivers, p.Partners(stage, other, spread))
	}

	t.task = operator.NewTask(ctx, s.Cache, s.Read, s.setup.Head.Commit.TxID+1, t.locals)
	t.task.Now = s.cfg.Now
	t.task.Retrying = s.cfg.Monitor.RetryingCall
	t.task.Careful = s.setup.Careful
	t.task.LimitBy(budget)
	t.task.Filled = s.Filled
	t.task.KeepsLetters = p.Shape != ""
	for shard, owner := range own.Owners {
		if owner == own.Near.First+index && s.Layout.Owners[shard] == s.Self {
			t.task.Shards = append(t.task.Shards, batch.Shard(shard))
		}
	}
	t.Fused = p.Fuse(t.task, in.spreads, stage, index, func(to int) func(program.Message) error {
		return func(m program.Message) error {
			m.TxID = t.task.TxID
			return in.send(ctx, to, m)
		}
	})
	t.Measure(s.cfg.Monitor.Meter(p.StageComponent(stage)), tasks.WatchOf(ctx))
	return t
}

func (t *stageTask) Handle(ctx context.Context, m program.Message) error {
	switch {
	case m.Tick == nil:
		t.queued[m.TxID] = append(t.queued[m.TxID], m)
	case t.ticks[m.TxID] == nil:
		t.ticks[m.TxID] = map[string]eventtime.Tick{m.Tick.Table: m.Tick.Tick}
	default:
		t.ticks[m.TxID][m.Tick.Table] = m.Tick.Tick
	}
	if m.Edit != nil {
		if err := t.inputs.report(ctx, Report{TxID: m.TxID, GotEdit: true}); err != nil {
			return err
		}
	}
	for {
		txid := t.task.TxID
		due := t.queued[txid]
		if len(due) == 0 || len(t.ticks[txid]) != t.ticksNeeded {
			return nil
		}
		t.task.Ticks = t.ticks[txid]
		delete(t.queued, txid)
		for i := range due {
			if err := t.take(ctx, due[i]); err != nil {
				return err
			}
			due[i] = program.Message{}
		}
	}
}

func (t *stageTask) take(ctx context.Context, m program.Message) error {
	if m.Parcel != nil {
		return t.Push(m)
	}
	if m.Edit != nil {
		return t.Edit(m)
	}
	t.ended++
	if t.ended < t.senders {
		return nil
	}
	return t.prepare(ctx)
}

// prepare ends the current batch, and hands its changes to the leader.
func (t *stageTask) prepare(ctx context.Context) error {
	task := t.task
	if err := t.Finish(); err != nil {
		return err
	}
	for stage, span := range t.receivers {
		if err := t.inputs.end(ctx, stage, span, task.TxID); err != nil {
			return err
		}
	}
	changes, kept := t.session.keepRows(task.TxID, task.Changes)
	report := Report{TxID: task.TxID, Changes: changes}
	report.Prepared = &Prepared{Stage: t.stage, Kept: kept, Timings: task.Timings, Letters: task.Letters, Made: task.Made}
	delete(t.ticks, task.TxID)
	t.ended = 0
	task.NextBatch()
	return t.inputs.report(ctx, report)
}

func (t *stageTask) Close() error {
	t.task.Close()
	t.session.cfg.LogClose(t.locals.Close())
	return nil
}
