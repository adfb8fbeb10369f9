package planner_test

import (
	"fmt"
	"testing"

	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/planner"
)

func from(node int, need graph.Route) []graph.Input { return []graph.Input{{From: node, Need: need}} }

var wordCount = graph.Graph{
	{Name: "lines"},
	{Name: "split", Inputs: from(0, graph.Fused)},
	{Name: "count", Inputs: from(1, graph.ByKey), Combines: true, AtOwner: true},
}

func TestPlans(t *testing.T) {
	for name, c := range map[string]struct {
		graph  graph.Graph
		tasks  int
		shared bool
		want   string
	}{
		"records are combined before they move": {wordCount, 4, false, `
2 stages, 1 shuffle

stage 1, 4 tasks
  lines
  split
  combine for count

stage 2, 4 tasks
  count
    <= shuffled by key from combine for count: each key's row is at the owner of its shard
`},
		"one task needs no move": {wordCount, 1, false, `
1 stage, 0 shuffles

stage 1, 1 task
  lines
  split
  combine for count
  count
`},
		"one task on each worker does": {wordCount, 1, true, `
2 stages, 1 shuffle

stage 1, 1 task
  lines
  split
  combine for count

stage 2, 1 task
  count
    <= shuffled by key from combine for count: each key's row is at the owner of its shard
`},
		"records move again only when their key changes": {graph.Graph{
			{Name: "in"},
			{Name: "sum", Inputs: from(0, graph.ByKey)},
			{Name: "filter", Inputs: from(1, graph.Fused), KeepsKey: true},
			{Name: "sum", Inputs: from(2, graph.ByKey)},
			{Name: "map", Inputs: from(3, graph.Fused)},
			{Name: "sum", Inputs: from(4, graph.ByKey), Tasks: 8},
		}, 2, false, `
3 stages, 2 shuffles

stage 1, 2 tasks
  in

stage 2, 2 tasks
  sum
    <= shuffled by key from in: one task must see all of a key's records
  filter
  sum #2
  map

stage 3, 8 tasks
  sum #3
    <= shuffled by key from map: one task must see all of a key's records
`},
		"a move that the next would undo is left out": {graph.Graph{
			{Name: "in"},
			{Name: "shuffle", Inputs: from(0, graph.Shuffle), OnlyMoves: true},
			{Name: "total", Inputs: from(1, graph.Global)},
		}, 2, false, `
2 stages, 1 shuffle

stage 1, 2 tasks
  in
  shuffle

stage 2, 1 task
  total
    <= shuffled to one task from shuffle: one task must see the whole batch
`},
		"a look-up waits for the stage that writes its table": {graph.Graph{
			{Name: "in"},
			{Name: "count", Inputs: from(0, graph.ByKey), AtOwner: true},
			{Name: "look up", Inputs: from(0, graph.Fused), After: []int{1}},
		}, 2, false, `
3 stages, 1 shuffle

stage 1, 2 tasks
  in

stage 2, 2 tasks
  count
    <= shuffled by key from in: each key's row is at the owner of its shard

stage 3, 2 tasks, after stage 2
  look up
    <- in
`},
	} {
		plan, err := planner.New(c.graph, c.tasks, c.shared)
		if got := "\n" + plan.String(); err != nil || got != c.want {
			t.Errorf("%s: got %v%s\nwant%s", name, err, got, c.want)
		}
	}
}

func TestMistakesNameTheUsersLine(t *testing.T) {
	for want, g := range map[string]graph.Graph{
		"main.go:3: loop takes input that depends on its own result": {
			{Name: "loop", Site: "main.go:3", Inputs: from(1, graph.Fused)},
			{Name: "back", After: []int{0}},
		},
		"main.go:5: map asks for 4 tasks, but all its input is in one: put a Shuffle before it": {
			{Name: "in", Single: true},
			{Name: "map", Site: "main.go:5", Inputs: from(0, graph.Fused), Tasks: 4},
		},
	} {
		if _, err := planner.New(g, 2, false); fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestMermaidEscapesNamesAndMarksShuffles(t *testing.T) {
	plan, err := planner.New(graph.Graph{{Name: `"<b>`}, {Name: "all", Inputs: from(0, graph.Broadcast)}}, 2, false)
	const want = `flowchart TD
  subgraph stage1["stage 1, 2 tasks"]
    s1_1["#34;#60;b#62;"]
  end
  subgraph stage2["stage 2, 2 tasks"]
    s2_1["all"]
  end
  s1_1 ==>|"to every task: the program asks for it"| s2_1
`
	if got := plan.Mermaid(); err != nil || got != want {
		t.Errorf("got %v\n%s", err, got)
	}
}
