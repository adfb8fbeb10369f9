package engine

import (
	"context"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/storm"
)

// order goes from the leader to every reader. With limits it asks for a cut.
// Without, it says that the cut is complete.
type order struct {
	attempt batch.Attempt
	limits  []batch.Limit
}

// message goes to a task of a stage. With no parcel, it says that its sender has
// nothing more for the batch.
type message struct {
	attempt     batch.Attempt
	task        int
	step, input int
	parcel      operator.Parcel
}

// report goes to the leader, from a reader if it has a reading, and else from a task.
type report struct {
	attempt batch.Attempt
	changes []operator.Change
	stage   int
	reading *coordinator.Reading
	backlog int64
}

// queue is short, since a task empties it whatever batch it is working on.
const queue = 8

// wiring is the inputs of a topology's bolts.
type wiring struct {
	stages  []*storm.Input[message]
	reports *storm.Input[report]
}

func (w *wiring) stream(stage, sender int) *storm.Stream[message] {
	return w.stages[stage].Stream(sender, storm.Direct(func(m message) int { return m.task }))
}

func (e *epoch) topology() *storm.Topology {
	t, w := &storm.Topology{Schedule: e.cfg.Schedule}, &wiring{}
	w.reports = storm.AddBolt(t, storm.BoltSpec[report]{
		Name: "reports", Tasks: 1, Queue: queue,
		Open: func(context.Context, int) (storm.Bolt[report], error) { return reporter{e}, nil },
	})
	for stage, s := range e.program.Plan.Stages {
		w.stages = append(w.stages, storm.AddBolt(t, storm.BoltSpec[message]{
			Name: e.program.Plan.StageName(stage), Tasks: s.Tasks, Queue: queue,
			Open: func(ctx context.Context, task int) (storm.Bolt[message], error) {
				return newStageTask(ctx, e, w, stage, task), nil
			},
		}))
	}
	spout := &orderSpout{orders: e.orders}
	for source, s := range e.program.Sources {
		in := storm.AddBolt(t, storm.BoltSpec[order]{
			Name: "source " + s.Name, Tasks: 1, Queue: e.mostOrders(),
			Open: func(ctx context.Context, _ int) (storm.Bolt[order], error) { return openReader(ctx, e, w, source) },
		})
		spout.readers = append(spout.readers, in.Stream(0, storm.All[order]()))
	}
	t.AddSpout("orders", 1, func(context.Context, int) (storm.Spout, error) { return spout, nil })
	return t
}

// feeds reports whether a stage has to hear from an earlier one before it can finish a batch.
func (p *Program) feeds(from, to int) bool {
	for _, step := range p.Plan.Stages[to].Steps {
		for _, link := range step.Inputs {
			if link.Stage == from && from != to {
				return true
			}
		}
	}
	return slices.Contains(p.Plan.Stages[to].After, from)
}

// end tells all tasks of a stage that a sender has nothing more for a batch.
func (w *wiring) end(ctx context.Context, stage int, attempt batch.Attempt) error {
	return w.stages[stage].Stream(0, storm.All[message]()).Emit(ctx, message{attempt: attempt})
}

func (w *wiring) report(ctx context.Context, r report) error {
	return w.reports.Stream(0, storm.Global[report]()).Emit(ctx, r)
}

type orderSpout struct {
	orders  <-chan order
	readers []*storm.Stream[order]
}

func (s *orderSpout) Next(ctx context.Context) error {
	select {
	case o := <-s.orders:
		for _, reader := range s.readers {
			if err := reader.Emit(ctx, o); err != nil {
				return err
			}
		}
	case <-ctx.Done():
	}
	return nil
}

func (*orderSpout) Close() error { return nil }

type reporter struct{ epoch *epoch }

func (r reporter) Execute(_ context.Context, rep report) error {
	r.epoch.tell(func(l *leader) { l.report(rep) })
	return nil
}

func (reporter) Close() error { return nil }
