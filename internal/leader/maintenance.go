package leader

import (
	"context"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/maintenance"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/state"
)

// jobs is the erasures and re-drives of one epoch. They run one at a time.
type jobs struct {
	progress *maintenance.Progress
	queue    []*job // Only the leader's loop touches it.

	cuts     chan jobCut // From the loop, which sends one at a time.
	edits    chan worker.Edit
	received chan struct{} // One for each task that has got an edit.
	done     chan jobWork  // To the loop.
}

type job struct {
	maintenance.Job
	begun bool
	// caller is nil for one that an earlier epoch has left.
	caller context.Context
	result chan maintenance.Result
}

type jobCut struct {
	*job
	txid batch.TxID
	rows int
}

type jobWork struct {
	maintenance.Work
	txid batch.TxID
}

func (e *epoch) openJobs(ctx context.Context) (err error) {
	mostTasks := 1
	for stage := range e.cfg.Program.Plan.Stages {
		mostTasks = max(mostTasks, e.placement.Tasks(stage))
	}
	e.jobs = jobs{
		cuts: make(chan jobCut, 1), edits: make(chan worker.Edit), received: make(chan struct{}, mostTasks), done: make(chan jobWork),
	}
	if e.jobs.progress, err = maintenance.ReadProgress(ctx, e.cfg.Ledger, e.journal.Head()); err != nil {
		return err
	}
	for _, unfinished := range e.jobs.progress.Unfinished {
		e.jobs.queue = append(e.jobs.queue, &job{Job: unfinished, begun: true, result: make(chan maintenance.Result, 1)})
	}
	return nil
}

// Maintain runs an erasure or a re-drive, and returns once it is committed.
func (l *Leader) Maintain(ctx context.Context, r maintenance.Request) (maintenance.Result, error) {
	e := l.newest.Load()
	if e == nil {
		return maintenance.Result{}, l.again()
	}
	j := &job{caller: ctx, result: make(chan maintenance.Result, 1)}
	var err error
	if j.Job, err = r.Job(l.cfg.Program, e.jobs.progress); err == nil && r.Erase != nil && !e.journal.Paused() {
		err = l.awaitInboxes(ctx, e)
	}
	if err == nil {
		err = l.inLoop(ctx, func() { e.jobs.queue = append(e.jobs.queue, j) })
	}
	if err != nil {
		return maintenance.Result{}, err
	}
	select {
	case result := <-j.result:
		return result, nil
	case <-ctx.Done():
		return maintenance.Result{}, context.Cause(ctx)
	case <-e.ctx.Done():
	}
	if len(j.result) > 0 {
		return <-j.result, nil
	}
	return maintenance.Result{}, l.again()
}

// awaitInboxes waits for the events that are durable by now. Otherwise one that was appended before an erasure could
// bring its key back.
func (l *Leader) awaitInboxes(ctx context.Context, e *epoch) error {
	for name, in := range e.inboxes {
		_, end := in.Places()
		if _, err := l.AwaitEvent(ctx, name, in.Ref(end.Passed)); err != nil {
			return err
		}
	}
	return nil
}

// state drops the jobs whose callers have given up before their turn.
func (j *jobs) state() coordinator.Job {
	j.queue = slices.DeleteFunc(j.queue, func(j *job) bool { return !j.begun && j.caller.Err() != nil })
	switch {
	case len(j.queue) == 0:
		return coordinator.NoJob
	case j.queue[0].begun:
		return coordinator.JobBegun
	}
	return coordinator.JobWaits
}

func (j *jobs) cut(cut coordinator.Cut) {
	j.queue[0].begun = true
	j.cuts <- jobCut{j.queue[0], cut.Attempt.TxID, cut.Size}
}

// runJobs prepares each batch of maintenance. Its tasks must have their edits before they hear that the batch has
// ended, and that word takes another way. So it waits for each to say so.
func (e *epoch) runJobs() error {
	for {
		var cut jobCut
		select {
		case cut = <-e.jobs.cuts:
		case <-e.ctx.Done():
			return nil
		}
		w, err := cut.Next(e.ctx, e.workers.own, cut.txid, cut.rows)
		if err != nil {
			return err
		}
		for _, edit := range e.editsOf(w, cut.txid) {
			if !send(e.ctx, e.jobs.edits, edit) {
				return nil
			}
			for range e.placement.Tasks(edit.Stage) {
				select {
				case <-e.jobs.received:
				case <-e.ctx.Done():
					return nil
				}
			}
		}
		send(e.ctx, e.jobs.done, jobWork{w, cut.txid})
	}
}

func (e *epoch) editsOf(w maintenance.Work, txid batch.TxID) (edits []worker.Edit) {
	p := e.cfg.Program
	deletions := map[string][]state.Change{}
	for _, c := range w.Deletions {
		deletions[c.Table.Name] = append(deletions[c.Table.Name], c)
	}
	for _, table := range slices.Sorted(maps.Keys(deletions)) {
		if at, ok := p.Writer(table); ok {
			edits = append(edits, worker.Edit{TxID: txid, Address: at, Edit: operator.Edit{Deletions: deletions[table]}})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.Letters)) {
		step, _ := p.LetterStep(name)
		edits = append(edits, worker.Edit{TxID: txid, Address: step.Address, Edit: operator.Edit{Letters: w.Letters[name], Windows: step.Windows}})
	}
	return edits
}

// takeWork completes the cut of a batch of maintenance.
func (e *epoch) takeWork(w jobWork) coordinator.Event {
	b := e.batches[w.txid]
	b.result = w.Result
	for _, c := range state.PositionChanges(state.MaintenanceSource, w.Positions) {
		b.changes = append(b.changes, operator.Change{Change: c})
	}
	rows := 1
	for _, letters := range w.Letters {
		rows += len(letters)
	}
	for _, c := range w.Deletions {
		for range c.Rows.All() {
			rows++
		}
	}
	return coordinator.Edited{Attempt: e.attempt(w.txid), Rows: rows}
}

// published ends the first job, if a batch was its last.
func (j *jobs) published(b *prepared) {
	if b.result == nil {
		return
	}
	b.result.Erased.TxID = b.txid
	b.result.Redriven.TxID = b.txid
	j.queue[0].result <- *b.result
	j.queue = j.queue[1:]
}

// send reports whether a channel has taken a value before ctx ended.
func send[T any](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}
