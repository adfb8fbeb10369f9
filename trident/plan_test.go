package trident_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

var update = flag.Bool("update", false, "rewrite the golden plans")

func wordCount(lines trident.Stream[string]) trident.Table[string, int64] {
	return countBySelf(trident.FlatMap(lines, strings.FieldsSeq), "counts")
}

var plans = map[string]struct {
	shuffles int
	build    func(*trident.Topology, trident.Stream[string])
}{
	"wordcount": {1, func(_ *trident.Topology, in trident.Stream[string]) { wordCount(in) }},
	"stateless": {0, func(_ *trident.Topology, in trident.Stream[string]) {
		collect(trident.Merge(trident.Map(in, strings.ToUpper), in.Filter(func(string) bool { return true })), "out")
	}},
	"regroup-new-values": {1, func(_ *trident.Topology, in trident.Stream[string]) {
		trident.PersistentAggregate(wordCount(in).NewValues(), "peaks", ops.Max[int64]())
	}},
	"join-grouped": {2, func(t *trident.Topology, in trident.Stream[string]) {
		other := countBySelf(trident.From(t, "other", tridenttest.NewFeed[string]()), "others")
		collect(trident.Join(wordCount(in).NewValues(), other.NewValues()), "out")
	}},
	"partition-then-group": {1, func(_ *trident.Topology, in trident.Stream[string]) {
		trident.PersistentAggregate(trident.MapValues(trident.PartitionBy(in, ops.Self), strings.ToUpper), "counts", ops.Count[string]())
	}},
	"shuffles-undone": {1, func(_ *trident.Topology, in trident.Stream[string]) { countBySelf(in.Shuffle().Shuffle(), "counts") }},
	"global-twice": {1, func(_ *trident.Topology, in trident.Stream[string]) {
		collect(trident.Aggregate(in, ops.Count[string]()).Global(), "out")
	}},
	"query": {2, func(_ *trident.Topology, in trident.Stream[string]) {
		found := trident.StateQuery(trident.GroupBy(in, ops.Self), wordCount(in))
		collect(trident.StateQuery(found, trident.Static(map[string]int{})), "out")
	}},
	"dead-letters": {1, func(t *trident.Topology, in trident.Stream[string]) {
		wordCount(in)
		collect(t.DeadLetters(), "dead")
	}},
}

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		must(t, os.WriteFile(path, []byte(got), 0o600))
	}
	want, err := os.ReadFile(path)
	must(t, err)
	if got != string(want) {
		t.Fatalf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestPlansAreMinimalAndTheSameEveryTime(t *testing.T) {
	for name, c := range plans {
		t.Run(name, func(t *testing.T) {
			for range 100 {
				topology, _, in := fed[string]()
				c.build(topology, in)
				plan, err := topology.Plan(trident.WithParallelism(4))
				must(t, err)
				golden(t, name+".txt", plan.String())
				equal(t, plan.Shuffles(), c.shuffles)
				if name == "query" {
					golden(t, name+".mmd", plan.Mermaid())
				}
			}
		})
	}
}

func TestOneTaskNeedsNoShuffle(t *testing.T) {
	for name, c := range plans {
		topology, _, in := fed[string]()
		c.build(topology, in)
		plan, err := topology.Plan(trident.WithParallelism(1))
		must(t, err)
		if plan.Shuffles() != 0 {
			t.Errorf("%s:\n%s", name, plan)
		}
	}
}
