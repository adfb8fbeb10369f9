package worker

import (
	"context"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/tasks"
)

// queue is the length of a task's input queue. It can be short, since a task empties it whatever batch it is
// working on.
const queue = 8

// inputs is the queues of the plan's components.
type inputs struct {
	stages  []*tasks.Input[program.Message]
	spreads []operator.Spread
	reports *tasks.Input[Report]
}

// deploy starts this worker's tasks of the topology. Every worker builds the whole graph.
func (s *Session) deploy() *tasks.Running {
	p := s.cfg.Program
	s.placement = p.Place(s.setup.Layout)
	mesh := tasks.NewMesh(s.ctx, s.openLink)
	s.graph = &tasks.Graph{Worker: s.Self, Transport: mesh, Schedule: s.cfg.Schedule}

	in := &inputs{spreads: s.placement.Spreads(s.Self)}
	in.reports = tasks.NewInput(s.graph, tasks.Set{Name: "reports", Homes: []int{0}}, queue, plainWire[Report]{})
	in.reports.Serve(func(context.Context, int) (tasks.Handler[Report], error) { return reporter{s.host.Reports}, nil })

	site := &tasks.Site{
		Graph: s.graph, Topology: s.cfg.Name, Drain: s.cfg.Drain, Logger: s.cfg.Logger, Gate: &s.gate,
		Resume: s.resume,
		Ended:  func(ctx context.Context) error { return in.report(ctx, Report{Ended: true}) },
	}
	for i, c := range p.Topology.Components {
		site.Sets = append(site.Sets, tasks.Set{Name: c.Title(), Homes: s.placement.Homes[i], Meter: s.cfg.Monitor.Meter(i)})
	}
	topology := p.Topology
	topology.Deploy = append(slices.Clip(topology.Deploy), func(site *tasks.Site) {
		s.deployStages(site, in)
		s.deploySources(site, in)
		if len(s.cfg.Groups) > 0 {
			s.deployGroups(site, in)
		}
	})
	return site.Run(mesh.Context(), topology)
}

func (s *Session) deployStages(site *tasks.Site, in *inputs) {
	p := s.cfg.Program
	for stage, spread := range in.spreads {
		set := site.Sets[p.StageComponent(stage)]
		set.Name = p.Plan.StageName(stage)
		input := tasks.NewInput(site.Graph, set, queue, p.Wire(stage))
		budget := operator.NewBudget(s.setup.Budget, spread.Near.Count)
		input.Serve(func(ctx context.Context, task int) (tasks.Handler[program.Message], error) {
			return newStageTask(ctx, s, in, stage, task-spread.Near.First, budget), nil
		})
		in.stages = append(in.stages, input)
	}
	ticks := func() <-chan eventtime.StageTick { return s.host.Ticks }
	tasks.Relay(site.Graph, "ticks", ticks, func(ctx context.Context, t eventtime.StageTick) error {
		return in.stages[t.Stage].Send(ctx, 0, in.spreads[t.Stage].Tasks, program.Message{TxID: t.TxID, Tick: &t})
	})
	edits := func() <-chan Edit { return s.host.Edits }
	tasks.Relay(site.Graph, "edits", edits, func(ctx context.Context, e Edit) error {
		for task, part := range e.Split(in.spreads[e.Stage]) {
			if err := in.send(ctx, e.Stage, program.Message{TxID: e.TxID, Task: task, Step: e.Step, Edit: &part}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Session) deploySources(site *tasks.Site, in *inputs) {
	p := s.cfg.Program
	var readers []*tasks.Input[Order]
	for source := range p.Sources {
		input := tasks.NewInput(site.Graph, site.Sets[p.SourceComponent(source)], s.cfg.MostOrders(), plainWire[Order]{})
		input.Serve(func(ctx context.Context, _ int) (tasks.Handler[Order], error) { return openReader(ctx, s, in, source) })
		readers = append(readers, input)
	}
	orders := func() <-chan Order { return s.host.Orders }
	tasks.Relay(site.Graph, "orders", orders, func(ctx context.Context, o Order) error {
		for _, input := range readers {
			if err := input.Send(ctx, 0, len(input.Homes), o); err != nil {
				return err
			}
		}
		return nil
	})
}

func (in *inputs) send(ctx context.Context, stage int, m program.Message) error {
	return in.stages[stage].Send(ctx, m.Task, m.Task+1, m)
}

// end tells some tasks of a stage that a sender has nothing more for a batch.
func (in *inputs) end(ctx context.Context, stage int, to operator.Span, txid batch.TxID) error {
	return in.stages[stage].Send(ctx, to.First, to.First+to.Count, program.Message{TxID: txid})
}

func (in *inputs) report(ctx context.Context, r Report) error { return in.reports.Send(ctx, 0, 1, r) }

// reporter is the one task that takes reports to the leader.
type reporter struct{ to chan<- Report }

func (r reporter) Handle(ctx context.Context, report Report) error {
	select {
	case r.to <- report:
	case <-ctx.Done():
	}
	return nil
}

func (reporter) Close() error { return nil }

// plainWire is for messages that hold no records of the user's types.
type plainWire[T any] struct{}

func (plainWire[T]) Append(dst []byte, value T) ([]byte, error) {
	return append(dst, cluster.Encode(value)...), nil
}

func (plainWire[T]) Decode(src []byte) (T, error) { return cluster.Decode[T](src) }
