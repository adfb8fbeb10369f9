package engine

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/shell"
	"github.com/tine/tine/state"
)

// reader is the bolt that cuts one source's part of each batch.
type reader struct {
	epoch  *epoch
	wiring *wiring
	index  int
	name   string
	stage  int
	source operator.Reader
	woken  atomic.Bool // Since the last read began.
}

func openReader(ctx context.Context, e *epoch, w *wiring, index int) (*reader, error) {
	source := e.program.Sources[index]
	r := &reader{epoch: e, wiring: w, index: index, name: source.Name, stage: e.program.stageOf(source)}
	if source.Name == refusedName {
		source.Source = operator.NewSource[batch.DeadLetter](refusedName, e.refused)
	}
	resume := batch.Resume{
		Topology:  e.cfg.Name,
		Source:    source.Name,
		Positions: e.positions[index],
		Reached:   e.reach.lostBy(source.Name),
		Drain:     e.cfg.Drain,
		SeekFlags: e.cfg.Target + " --source " + shell.Quote(source.Name),
		Wake:      r.wake,
		Logger:    e.cfg.Logger.With("source", source.Name),
	}
	return r, r.call(func() (err error) {
		r.source, err = source.Open(ctx, resume)
		return err
	})
}

func (r *reader) wake() {
	if !r.woken.Swap(true) {
		r.epoch.tell(func(l *leader) { l.machine.Woke(r.index) })
	}
}

func (r *reader) call(call func() error) error {
	if err := operator.Protect(call); err != nil {
		return fmt.Errorf("source %s: %w", r.name, err)
	}
	return nil
}

func (r *reader) Execute(ctx context.Context, o order) error {
	if o.limits == nil {
		return r.wiring.end(ctx, r.stage, o.attempt)
	}
	if o.limits[r.index].Records == 0 {
		return nil
	}
	stream := r.wiring.stream(r.stage, 0)
	edge := operator.Edge{Tasks: r.epoch.program.Plan.Stages[r.stage].Tasks, Send: func(task int, p operator.Parcel) error {
		return stream.Emit(ctx, message{attempt: o.attempt, task: task, parcel: p})
	}}
	r.woken.Store(false)
	var records int
	var cut batch.Cut
	err := r.call(func() (err error) {
		records, cut, err = r.source.Deal(ctx, o.limits[r.index], edge)
		return err
	})
	if batch.Permanent(err) {
		// The way on may be to skip input, which must not take with it what was read before.
		_, _ = r.epoch.Await(ctx, o.attempt.TxID-1)
	}
	if err != nil {
		return err
	}
	if cut.Committed != nil && (records > 0 || len(cut.Positions) > 0) {
		r.epoch.tell(func(l *leader) { b := l.epoch.batches[o.attempt.TxID]; b.after = append(b.after, cut.Committed) })
	}
	var changes []operator.Change
	for _, c := range state.PositionChanges(r.name, cut.Positions) {
		changes = append(changes, operator.Change{Change: c})
	}
	return r.wiring.report(ctx, report{
		attempt: o.attempt,
		changes: changes,
		reading: &coordinator.Reading{Source: r.index, Records: records, Moved: len(cut.Positions) > 0, More: cut.More},
		backlog: cut.Backlog,
	})
}

func (r *reader) Close() error {
	r.epoch.logClose(r.call(r.source.Close))
	return nil
}
