package storm_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/tine/tine/storm"
	"github.com/tine/tine/trident"
)

func TestGroupings(t *testing.T) {
	inTurn := map[int][]int{0: {1, 4}, 1: {2, 5}, 2: {3, 6}}
	for name, c := range map[string]struct {
		group func(storm.Stream[int]) storm.Input[int]
		want  map[int][]int
	}{
		"shuffle":          {storm.Stream[int].Shuffle, inTurn},
		"local or shuffle": {storm.Stream[int].LocalOrShuffle, inTurn},
		"all":              {storm.Stream[int].All, map[int][]int{0: upTo(6), 1: upTo(6), 2: upTo(6)}},
		"global":           {storm.Stream[int].Global, map[int][]int{0: upTo(6)}},
		"none":             {storm.Stream[int].None, map[int][]int{0: upTo(6)}},
		"custom": {func(s storm.Stream[int]) storm.Input[int] {
			return s.Custom(func(n, tasks int, to func(int)) {
				for index := range min(n-4, tasks) {
					to(index)
				}
			})
		}, map[int][]int{0: {5, 6}, 1: {6}}},
	} {
		t.Run(name, func(t *testing.T) {
			topology, spout := storm.New("test"), &numbers{n: 6}
			seen, _ := collect(topology, "end", c.group(spout.in(topology).Stream))
			must(t, drain(t, topology))
			equal(t, byTask(seen), c.want)
			equal(t, sorted(&spout.acked), upTo(6))
		})
	}
}

func TestFieldsKeepAKeyInOneTaskAndInOrder(t *testing.T) {
	topology, spout := storm.New("test"), &numbers{n: 5000}
	seen, _ := collect(topology, "end", storm.Fields(spout.in(topology).Stream, func(n int) string { return strconv.Itoa(n % 50) }))
	must(t, drain(t, topology))
	owners, tasks := map[int]int{}, byTask(seen)
	for index, values := range tasks {
		for _, n := range values {
			if owner, known := owners[n%50]; known && owner != index {
				t.Fatalf("the key %d went to tasks %d and %d", n%50, owner, index)
			}
			owners[n%50] = index
		}
		equal(t, slices.IsSorted(values), true)
	}
	equal(t, [2]int{len(tasks), seen.len()}, [2]int{3, 5000})
}

func TestNoneRunsInItsSendersGoroutine(t *testing.T) {
	topology, inEmit, during := storm.New("test"), false, 0
	spout := &numbers{n: 9, emit: func(out *storm.SpoutOutput[int, int], n int) {
		inEmit = true // The race detector would see another goroutine.
		out.Emit(n, out.Track(n))
		inEmit = false
	}}
	storm.AddBasicBolt(topology, "fused", func(context.Context, int, func(int)) error {
		if inEmit {
			during++
		}
		return nil
	}, spout.in(topology).None())
	must(t, drain(t, topology))
	equal(t, [2]int{during, spout.acked.len()}, [2]int{9, 9})
}

func TestDirect(t *testing.T) {
	topology, spout := storm.New("test"), &numbers{n: 6}
	router := addBolt(topology, "router", func(task storm.Task, out *storm.Output[int], tuple storm.Tuple[int]) error {
		to := task.Components["end"].Tasks[tuple.Value/3]
		out.EmitDirect(to, tuple.Value, tuple.Anchor)
		equal(t, out.Receivers(), []int{to})
		out.Ack(tuple.Anchor)
		return nil
	}, spout.in(topology).Global())
	seen, _ := collect(topology, "end", router.Direct())
	must(t, drain(t, topology))
	equal(t, byTask(seen), map[int][]int{0: {1, 2}, 1: {3, 4, 5}, 2: {6}})
}

func TestNamedStreamsAndSeveralInputs(t *testing.T) {
	const odd storm.Named[string] = "odd"
	topology := storm.New("test")
	spout := (&numbers{n: 3, emit: func(out *storm.SpoutOutput[int, int], n int) {
		if n%2 == 1 {
			odd.Emit(out, fmt.Sprint("odd ", n), out.Track(n))
		} else {
			out.Emit(n, out.Track(n))
		}
	}}).in(topology)
	seen, _ := collect(topology, "end", odd.Of(spout).Global(), storm.As(spout.Global(), strconv.Itoa))
	must(t, drain(t, topology))
	var got []string
	for _, a := range seen.all() {
		got = append(got, fmt.Sprint(a.value, " ", a.from))
	}
	slices.Sort(got)
	equal(t, got, []string{"2 {numbers default 1}", "odd 1 {numbers odd 1}", "odd 3 {numbers odd 1}"})
}

func TestMisuseStopsTheTopology(t *testing.T) {
	for want, build := range map[string]func(*storm.Topology){
		"each tuple needs EmitDirect": func(t *storm.Topology) { collect(t, "end", (&numbers{n: 1}).in(t).Direct()) },
		"task 9 does not take": func(t *storm.Topology) {
			collect(t, "end", (&numbers{n: 1, emit: func(out *storm.SpoutOutput[int, int], n int) { out.EmitDirect(9, n) }}).in(t).Direct())
		},
		"picked task 3 of 3": func(t *storm.Topology) {
			collect(t, "end", (&numbers{n: 1}).in(t).Custom(func(_, tasks int, to func(int)) { to(tasks) }))
		},
		"given two types": func(t *storm.Topology) {
			collect(t, "end", storm.Named[string](storm.Default).Of((&numbers{n: 1}).in(t)).Shuffle())
		},
		"has no method Tick": func(t *storm.Topology) {
			_, end := collect(t, "end", (&numbers{n: 1}).in(t).Shuffle())
			end.TickEvery(1e9)
		},
	} {
		t.Run(want, func(t *testing.T) {
			topology := storm.New("test")
			build(topology)
			failsWith(t, drain(t, topology), want, "rig_test.go:")
		})
	}
}

func TestMistakesInTheGraphAreReportedTogether(t *testing.T) {
	topology := storm.New("test")
	spout := (&numbers{}).in(topology).MaxPending(0)
	collect(topology, "numbers", spout.Shuffle())
	collect[int](topology, "lonely")
	collect(topology, "torn", spout.None(), spout.All())
	collect(topology, "foreign", (&numbers{}).in(storm.New("other")).All())
	collect(topology, "floats", storm.Fields(spout.Stream, func(int) float64 { return 0 }))
	_, err := trident.Storm(topology).Plan()
	failsWith(t, err, "grouping_test.go:", "pending messages of numbers is 0", "there is a spout numbers already", "lonely has no input", "several senders", "not of this topology", "float64")
}
