package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/state"
)

func TestShardsFollowTasksAndMoveOnlyToThoseThatGain(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var workers []cluster.Member
	var earlier []string
	for step := range 2000 {
		if len(workers) < 2 || r.IntN(step/1000+2) > 0 {
			workers = append(workers, cluster.Member{ID: fmt.Sprint(step), Tasks: 1 + r.IntN(8)})
		} else {
			gone := r.IntN(len(workers))
			workers = slices.Delete(workers, gone, gone+1)
		}
		var now []string
		held, lost, gained, tasks := map[string]int{}, map[string]bool{}, map[string]bool{}, 0
		for shard, owner := range cluster.Deal(earlier, workers, 0) {
			id := workers[owner].ID
			now = append(now, id)
			if held[id]++; earlier != nil && earlier[shard] != id {
				lost[earlier[shard]], gained[id] = true, true
			}
		}
		for _, w := range workers {
			tasks += w.Tasks
		}
		for _, w := range workers {
			if least := batch.Shards * w.Tasks / tasks; held[w.ID] != least && held[w.ID] != least+1 || lost[w.ID] && gained[w.ID] {
				t.Fatalf("step %d: %+v has %d shards among %d tasks; lost some: %t, gained some: %t", step, w, held[w.ID], tasks, lost[w.ID], gained[w.ID])
			}
		}
		for shard, owner := range cluster.Deal(now, workers, 0) {
			if workers[owner].ID != now[shard] {
				t.Fatalf("step %d: shard %d moves although the workers are the same", step, shard)
			}
		}
		earlier = now
	}
}

func TestGroupsAreDealtWholeAndFewMove(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, groups := range []int{2, 7, 16, 100} {
		var workers []cluster.Member
		var earlier []string
		before := make([]string, groups)
		for step := range 300 {
			var changed string
			if len(workers) < 2 || len(workers) < 10 && r.IntN(2) == 0 {
				changed = fmt.Sprint(step)
				workers = append(workers, cluster.Member{ID: changed, Tasks: 2})
			} else {
				gone := r.IntN(len(workers))
				changed = workers[gone].ID
				workers = slices.Delete(workers, gone, gone+1)
			}
			var now []string
			owners, held := make([]string, groups), make([]int, len(workers))
			for shard, owner := range cluster.Deal(earlier, workers, groups) {
				id, group := workers[owner].ID, state.GroupOf(batch.Shard(shard), groups)
				now = append(now, id)
				if owners[group] == "" {
					owners[group] = id
					held[owner]++
				}
				if owners[group] != id {
					t.Fatalf("step %d: group %d of %d is split between %s and %s", step, group, groups, owners[group], id)
				}
				if id != before[group] && id != changed && before[group] != changed {
					t.Fatalf("step %d: group %d of %d moves from %s to %s, as %s comes or goes", step, group, groups, before[group], id, changed)
				}
			}
			if slices.Max(held)-slices.Min(held) > 1 {
				t.Fatalf("step %d: equal workers have %v groups", step, held)
			}
			earlier, before = now, owners
		}
	}
}

func TestOldestWorkerOfTheRunningBuildLeads(t *testing.T) {
	view := cluster.View{Workers: []cluster.Member{{ID: "a", Build: "new"}, {ID: "b", Build: "old"}, {ID: "c", Build: "old"}}}
	for running, want := range map[string]string{"old": "b", "new": "a", "gone": "a", "": "a"} {
		view.Assignment.Build = running
		if leader, ok := view.Leader(); !ok || leader.ID != want {
			t.Errorf("with the build %q running, %q leads, want %s", running, leader.ID, want)
		}
	}
	if _, ok := (cluster.View{}).Leader(); ok {
		t.Error("a cluster with no workers has a leader")
	}
}
