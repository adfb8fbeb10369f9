package storm

import (
	"math/rand/v2"
	"testing"
	"time"
)

// randomTree returns the report of each tuple of a tree: its own edge, with those to its children.
func randomTree(random *rand.Rand, root uint64, size int) []report {
	reports := []report{{root: root}} // The spout's.
	for len(reports) < size {
		edge := random.Uint64()
		reports[random.IntN(len(reports))].edges ^= edge
		reports = append(reports, report{root: root, edges: edge})
	}
	return reports
}

// A network can bring reports in orders that one process hardly does, such as a leaf's before its spout's.
func TestReportsMayComeInAnyOrder(t *testing.T) {
	const slots = 5
	for seed := range uint64(200) {
		random, a := rand.New(rand.NewPCG(seed, 0)), &acker{timeout: time.Hour, wake: func() {}}
		for generation := range uint32(3) {
			var reports []report
			var left [slots]int
			for slot := range uint32(slots) {
				left[slot] = 1 + random.IntN(1<<random.IntN(8))
				reports = append(reports, randomTree(random, rootOf(1, slot, generation), left[slot])...)
				if generation > 0 {
					reports = append(reports, report{rootOf(1, slot, generation-1), random.Uint64(), verdict(random.IntN(2))})
				}
			}
			for _, i := range random.Perm(len(reports)) {
				r, want := reports[i], 0
				slot := slotOf(r.root)
				if r.root == rootOf(1, slot, generation) {
					if left[slot]--; left[slot] == 0 {
						want = 1
					}
				}
				a.take(1, []report{r})
				if got := a.collect(nil); len(got) != want || want == 1 && got[0] != (outcome{slot, acked}) {
					t.Fatalf("seed %d: with %d tuples of slot %d left, the outcomes are %v", seed, left[slot], slot, got)
				}
			}
		}
	}
}

func TestATreeOfAnySizeTakesNoMoreMemory(t *testing.T) {
	reports := randomTree(rand.New(rand.NewPCG(1, 0)), rootOf(1, 0, 0), 200_000)
	a := &acker{timeout: time.Hour, wake: func() {}}
	a.take(1, reports[:1])
	rest := reports[1:]
	allocations := testing.AllocsPerRun(3, func() {
		a.take(1, rest[:40_000])
		rest = rest[40_000:]
	})
	if allocations != 0 || len(a.trees) != 1 || len(a.finished) != 0 {
		t.Fatalf("%v allocations, %d trees, %d finished", allocations, len(a.trees), len(a.finished))
	}
	if a.take(1, rest); len(a.finished) != 1 {
		t.Fatal("the tree has not finished")
	}
}

func TestATreeExpiresUnlessItIsExtended(t *testing.T) {
	a := &acker{timeout: 10, wake: func() {}}
	a.take(1, []report{{rootOf(1, 0, 0), 7, acked}, {rootOf(1, 1, 0), 7, acked}})
	a.take(5, []report{{rootOf(1, 0, 0), 9, acked}, {rootOf(1, 1, 0), 0, extended}})
	for now, want := range []int{11: 1, 15: 1, 20: 0} {
		if a.expire(time.Duration(now)); len(a.collect(nil)) != want {
			t.Errorf("at %d, want %d trees to expire", now, want)
		}
	}
}
