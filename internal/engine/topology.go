package engine

import (
	"context"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/tasks"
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

// wiring is the inputs of a graph's components.
type wiring struct {
	stages  []*tasks.Input[message]
	spreads []operator.Spread
	reports *tasks.Input[report]
}

// wire builds the graph. Every worker builds the whole, and runs its own tasks.
func (s *shift) wire(transport tasks.Transport) *tasks.Graph {
	p := s.program
	g, w := &tasks.Graph{Worker: s.You, Transport: transport, Schedule: s.cfg.Schedule}, &wiring{spreads: s.Layout.spreads(p.Plan, s.You)}
	w.reports = tasks.NewInput(g, tasks.Component{Name: "reports", Homes: []int{0}}, queue, plainWire[report]{}).
		Serve(func(context.Context, int) (tasks.Handler[report], error) { return reporter{s.epoch}, nil })
	for stage, spread := range w.spreads {
		c := tasks.Component{Name: p.Plan.StageName(stage), Homes: s.Layout.homes(p.Plan.Stages[stage]), Meter: &s.meters.stages[stage]}
		w.stages = append(w.stages, tasks.NewInput(g, c, queue, p.wires[stage]).Serve(func(ctx context.Context, task int) (tasks.Handler[message], error) {
			return newStageTask(ctx, s, w, stage, task-spread.Near.First), nil
		}))
	}
	var readers []*tasks.Input[order]
	for index, source := range p.Sources {
		c := tasks.Component{Name: "source " + source.Name, Homes: s.Layout.readerHomes(source), Meter: &s.meters.sources[index]}
		readers = append(readers, tasks.NewInput(g, c, s.mostOrders(), plainWire[order]{}).Serve(func(ctx context.Context, _ int) (tasks.Handler[order], error) {
			return openReader(ctx, s, w, index)
		}))
	}
	tasks.Relay(g, "orders", func(context.Context) <-chan order { return s.epoch.orders }, func(ctx context.Context, o order) (err error) {
		for i := 0; i < len(readers) && err == nil; i++ {
			err = readers[i].Send(ctx, 0, len(readers[i].Homes), o)
		}
		return err
	})
	tasks.Relay(g, "ticks", func(ctx context.Context) <-chan posted { return s.epoch.ticksOnceBegun(ctx) }, func(ctx context.Context, p posted) error {
		return w.stages[p.stage].Send(ctx, 0, w.spreads[p.stage].Tasks, p.message)
	})
	s.wireStorm(g, w)
	return g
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

func (w *wiring) send(ctx context.Context, stage int, m message) error {
	return w.stages[stage].Send(ctx, m.task, m.task+1, m)
}

// end tells some tasks of a stage that a sender has nothing more for a batch.
func (w *wiring) end(ctx context.Context, stage int, to operator.Span, txid batch.TxID) error {
	return w.stages[stage].Send(ctx, to.First, to.First+to.Count, message{txid: txid})
}

func (w *wiring) report(ctx context.Context, r report) error { return w.reports.Send(ctx, 0, 1, r) }
