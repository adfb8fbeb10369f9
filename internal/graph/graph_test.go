package graph

import (
	"slices"
	"testing"
)

func TestOrderAndDownstreamFollowInputsAndAfter(t *testing.T) {
	g := Graph{{}, {Inputs: []Input{{From: 0}}, After: []int{3}}, {}, {Inputs: []Input{{From: 2}}}}
	if order, err := g.Order(); err != nil || !slices.Equal(order, []int{0, 2, 3, 1}) {
		t.Errorf("the order is %v, %v", order, err)
	}
	if got := g.Downstream(2); !slices.Equal(got, []bool{false, true, true, true}) {
		t.Errorf("downstream of node 2: %v", got)
	}
}

func TestMovesAgainLooksPastStepsThatOnlyGiveKeys(t *testing.T) {
	g := Graph{{}, {Inputs: []Input{{From: 0}}, OnlyKeys: true}, {Inputs: []Input{{From: 1, Need: ByKey}}}, {Inputs: []Input{{Port: 1}}}}
	if !g.MovesAgain(0) {
		t.Error("a key, or a side output, counts as work")
	}
	g[1].OnlyKeys = false
	if g.MovesAgain(0) {
		t.Error("a step that does work is passed over")
	}
}

func TestABatchHoldsItsInputUnlessThatIsCombinedFirst(t *testing.T) {
	const rare = 2
	for name, c := range map[string]struct {
		last Input
		want bool
	}{
		"a fused step":                  {Input{From: 0}, false},
		"a move":                        {Input{From: 0, Need: ByKey}, true},
		"a move of rare records":        {Input{From: 0, Port: rare, Need: Global}, false},
		"a move after a combiner":       {Input{From: 1, Need: Global}, false},
		"a move from before a combiner": {Input{From: 1, Early: true, Need: Global}, true},
	} {
		g := Graph{{}, {Inputs: []Input{{From: 0, Need: ByKey}}, Combines: true}, {Inputs: []Input{c.last}}}
		if got := g.HoldsInput(rare); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
