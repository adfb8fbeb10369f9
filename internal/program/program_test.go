package program_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/programtest"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/planner"
)

// wordCount has three stages: in and split, then count, then top and the sink in one task.
func wordCount(t *testing.T, parallelism int, beside tasks.Topology) *program.Program {
	p := &program.Program{
		Sources: []program.Source{{Source: operator.Source{Name: "in", Divides: true}}},
		Sinks:   []program.Sink{{Sink: operator.Sink{Name: "out"}, Node: 4}},
		Clocks: []eventtime.Spec{
			{Table: "count", Node: 2, Stamps: []int{1}, Inputs: make([]eventtime.TimedInput, 1), SortsLate: true},
			{Table: "top", Node: 3, Inputs: make([]eventtime.TimedInput, 1)},
		},
	}
	p.Graph = graph.Graph{
		{Name: "in"},
		{Name: "split", Inputs: []graph.Input{{From: 0}}},
		{Name: "count", Site: "main.go:9", Inputs: []graph.Input{{From: 1, Need: graph.ByKey}}, AtOwner: true},
		{Name: "top", Inputs: []graph.Input{{From: 2, Need: graph.Global}}},
		{Name: "out", Inputs: []graph.Input{{From: 3}}},
	}
	var err error
	p.Plan, err = planner.New(p.Graph, parallelism, true)
	programtest.Must(t, err)
	p.Link(beside)
	return p
}

func expect(t *testing.T, what string, value any, want string) {
	t.Helper()
	if got := fmt.Sprint(value); got != want {
		t.Errorf("%s: got %s, want %s", what, got, want)
	}
}

func TestLinkMakesAComponentOfEachSourceStageAndSink(t *testing.T) {
	describe := func(p *program.Program) string {
		var all []string
		for _, c := range p.Topology.Components {
			text := c.Title()
			for _, in := range c.Inputs {
				text += strings.TrimRight(fmt.Sprintf(" <%d %s", in.From, in.Grouping), " ")
			}
			if c.Hidden {
				text = "(" + text + ")"
			}
			all = append(all, text)
		}
		return strings.Join(all, ", ")
	}
	expect(t, "alone", describe(wordCount(t, 2, tasks.Topology{})),
		"source in, stage 1 <0, stage 2 <1 by key, stage 3 <2 to one task, sink out <3")
	expect(t, "beside a spout", describe(wordCount(t, 2, tasks.Topology{Components: []tasks.Component{{Kind: "spout", Name: "s"}}})),
		"spout s, (source in), (stage 1 <1), (stage 2 <2 by key), (stage 3 <3 to one task), sink out <4")
}

func TestAClockWaitsForItsStampsAndForEarlierClocks(t *testing.T) {
	p := wordCount(t, 2, tasks.Topology{})
	for i, want := range []string{"[1] [0] [0] []", "[2] [] [1] [count]"} {
		c := p.Clocks[i]
		expect(t, c.Table, fmt.Sprint(c.Stages, c.NextStages, c.After, c.Upstream), want)
	}
	expect(t, "ticks", []int{p.TicksNeeded(0), p.TicksNeeded(1), p.TicksNeeded(2)}, "[1 1 1]")
}

func TestPlaceFollowsEachWorkersParallelismAndSkipsStandbys(t *testing.T) {
	p := wordCount(t, 2, tasks.Topology{})
	placed := p.Place(cluster.NewLayout([]cluster.Member{{ID: "a", Tasks: 1}, {ID: "b", Tasks: 3}, {ID: "standby"}}, nil, 0))
	expect(t, "homes", placed.Homes, "[[0 1] [0 1 1 1] [0 1 1 1] [0] [0]]")
	expect(t, "readers", []int{placed.Readers(0), placed.FirstReader(1)}, "[2 2]")

	spreads := placed.Spreads(1)
	expect(t, "near tasks", []operator.Span{spreads[1].Near, spreads[2].Near}, "[{1 3} {0 0}]")
	expect(t, "partners over a shuffle", p.Partners(0, 1, spreads[1]), "{0 4}")
	expect(t, "partners with no link", p.Partners(0, 2, spreads[2]), "{0 0}")
	expect(t, "partners within a stage", p.Partners(0, 0, spreads[0]), "{0 0}")
	p.Plan.Stages[1].Steps[0].Inputs[0].Route = graph.Local
	expect(t, "partners over a local link", p.Partners(0, 1, spreads[1]), "{1 3}")
}

func TestEachShardHasATaskOnItsOwnerAndTasksGetEvenShares(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	p := wordCount(t, 2, tasks.Topology{})
	var earlier []string
	for range 200 {
		var workers []cluster.Member
		for _, id := range random.Perm(8)[:1+random.IntN(6)] {
			workers = append(workers, cluster.Member{ID: fmt.Sprint(id), Tasks: 1 + random.IntN(8)})
		}
		placed := p.Place(cluster.NewLayout(workers, earlier, 0))
		earlier = placed.OwnerIDs()
		homes := placed.Homes[p.StageComponent(1)]
		shares := make([]int, len(homes))
		for shard, task := range placed.Spreads(random.IntN(len(workers)))[1].Owners {
			if homes[task] != placed.Owners[shard] {
				t.Fatalf("%v: shard %d is on worker %d, and its task on %d", workers, shard, placed.Owners[shard], homes[task])
			}
			shares[task]++
		}
		for task, n := range shares {
			if least := placed.Shards(homes[task]) / workers[homes[task]].Tasks; n != least && n != least+1 {
				t.Fatalf("%v: the tasks have %v shards", workers, shares)
			}
		}
	}
}

func TestTheFingerprintIgnoresOnlyTheParallelism(t *testing.T) {
	p := wordCount(t, 2, tasks.Topology{})
	own := p.Fingerprint(false)
	expect(t, "with more tasks", wordCount(t, 5, tasks.Topology{}).Fingerprint(false), own)
	drained := p.Fingerprint(true)
	p.Catalog.Sources = []string{"other"}
	if drained == own || p.Fingerprint(false) == own {
		t.Error("a drain, or another catalog, has the same fingerprint")
	}
}

func TestShareNamesRecordsThatCannotCrossBetweenWorkers(t *testing.T) {
	p := wordCount(t, 2, tasks.Topology{})
	spec := func(err error) operator.Spec {
		return operator.Spec{Routers: []operator.Router{{Wire: func() (operator.Wire, error) { return nil, err }}}}
	}
	p.Specs = slices.Repeat([]operator.Spec{spec(nil)}, len(p.Graph))
	p.Specs[1] = spec(errors.New("a channel")) // Its input is fused, and so never crosses.
	programtest.Must(t, p.Share())
	p.Specs[2] = p.Specs[1]
	if err := p.Share(); !strings.HasPrefix(fmt.Sprint(err), "main.go:9: in a cluster the records of count cross") {
		t.Errorf("got %v", err)
	}
}
