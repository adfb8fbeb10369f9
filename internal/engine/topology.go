package engine

import (
	"context"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/storm"
)

// order goes from the leader to every reader. With limits it asks for a cut.
// Without, it says that the cut is complete.
type order struct {
	TxID   batch.TxID
	Limits []batch.Limit
}

// message goes to a task of a stage. With no parcel, it says that its sender has
// nothing more for the batch.
type message struct {
	txid        batch.TxID
	task        int
	step, input int
	parcel      operator.Parcel
}

// queue is short, since a task empties it whatever batch it is working on.
const queue = 8

// The components that are on the leader.
const orders, ticks, reports = "orders", "ticks", "reports"

func readersOf(s Source) string { return "source " + s.Name }

// wiring is the inputs of a topology's bolts.
type wiring struct {
	stages  []*storm.Input[message]
	spreads []operator.Spread
	reports *storm.Input[report]
}

// homes returns the function that gives the ID of a task's worker, unless that is this one.
func (s *shift) homes() func(storm.Address) string {
	stages := map[string][]int{}
	for i, stage := range s.program.Plan.Stages {
		stages[s.program.Plan.StageName(i)] = s.Layout.homes(stage)
	}
	return func(a storm.Address) string {
		worker := a.Task
		if homes, isStage := stages[a.Component]; isStage {
			worker = homes[a.Task]
		}
		if worker == s.You {
			return ""
		}
		return s.Layout.Workers[worker].ID
	}
}

// wire builds the topology. Every worker builds the whole, and runs its own tasks.
func (s *shift) wire(transport storm.Transport) *storm.Topology {
	p := s.program
	t, w := &storm.Topology{Transport: transport, Schedule: s.cfg.Schedule}, &wiring{spreads: s.Layout.spreads(p.Plan, s.You)}
	w.reports = storm.AddBolt(t, storm.BoltSpec[report]{
		Name: reports, Tasks: 1, Queue: queue, Wire: plainWire[report]{},
		Open: func(context.Context, int) (storm.Bolt[report], error) { return reporter{s.epoch}, nil },
	})
	for stage, spread := range w.spreads {
		w.stages = append(w.stages, storm.AddBolt(t, storm.BoltSpec[message]{
			Name: p.Plan.StageName(stage), Tasks: spread.Tasks, Queue: queue, Wire: messageWire(p.wires[stage]),
			Open: func(ctx context.Context, task int) (storm.Bolt[message], error) {
				return newStageTask(ctx, s, w, stage, task-spread.Near.First), nil
			},
		}))
	}
	var readers []*storm.Stream[order]
	for index, source := range p.Sources {
		in := storm.AddBolt(t, storm.BoltSpec[order]{
			Name: readersOf(source), Tasks: s.Layout.readers(source), Queue: s.mostOrders(), Wire: plainWire[order]{},
			Open: func(ctx context.Context, _ int) (storm.Bolt[order], error) { return openReader(ctx, s, w, index) },
		})
		readers = append(readers, in.Stream(0, storm.All[order]()))
	}
	t.AddSpout(orders, 1, func(context.Context, int) (storm.Spout, error) { return &orderSpout{s.epoch.orders, readers}, nil })
	t.AddSpout(ticks, 1, func(context.Context, int) (storm.Spout, error) { return tickSpout{s.epoch, w}, nil })
	return t
}

// partners returns the tasks, among those of either stage, that must hear the end of each batch
// from a task of the other on this worker, or tell it so. That is all if records are
// repartitioned between the two, this worker's if they only pass on, and else none.
func (p *Program) partners(from, to int, among operator.Spread) operator.Span {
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

func (w *wiring) stream(stage int) *storm.Stream[message] {
	return w.stages[stage].Stream(0, storm.Direct(func(m message) int { return m.task }))
}

// end tells some tasks of a stage that a sender has nothing more for a batch.
func (w *wiring) end(ctx context.Context, stage int, to operator.Span, txid batch.TxID) error {
	return w.tell(ctx, stage, to, message{txid: txid})
}

func (w *wiring) tell(ctx context.Context, stage int, to operator.Span, m message) error {
	return w.stages[stage].Stream(0, func(int, int) func(message) (int, int) {
		return func(message) (int, int) { return to.First, to.First + to.Count }
	}).Emit(ctx, m)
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
