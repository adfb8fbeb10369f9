package tasks

import (
	"fmt"
	"testing"
)

func TestPlace(t *testing.T) {
	for name, c := range map[string]struct {
		component   Component
		parallelism []int
		want        string
	}{
		"each worker has its own parallelism":   {Component{}, []int{2, 1, 3}, "[0 0 1 2 2 2]"},
		"a number for each worker":              {Component{PerWorker: 2}, []int{1, 3}, "[0 0 1 1]"},
		"one task is on the leader":             {Component{Tasks: 1}, []int{4, 4, 4}, "[0]"},
		"a total is spread in runs":             {Component{Tasks: 7}, []int{1, 9, 1}, "[0 0 0 1 1 2 2]"},
		"fewer tasks than workers are spaced":   {Component{Tasks: 2}, []int{1, 1, 1, 1}, "[0 2]"},
		"a total wins over a number per worker": {Component{Tasks: 2, PerWorker: 3}, []int{1, 1}, "[0 1]"},
	} {
		homes := Topology{Components: []Component{c.component}}.Place(c.parallelism)
		if got := fmt.Sprint(homes[0]); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestFusedTasksAreWhereTheirSendersAre(t *testing.T) {
	topology := Topology{Components: []Component{
		{},
		{Tasks: 3},
		{Fused: true, Inputs: []Subscription{{From: 1}}},
		{Fused: true, Inputs: []Subscription{{From: 2}}},
	}}
	if got, want := fmt.Sprint(topology.Place([]int{1, 1})), "[[0 1] [0 0 1] [0 0 1] [0 0 1]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
