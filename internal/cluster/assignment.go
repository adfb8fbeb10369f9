package cluster

import (
	"cmp"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Assignment is how a leader has divided the work. The next leader starts from it.
type Assignment struct {
	// Build is the build that is running.
	Build string `json:"build"`
	// Owners has the ID of each shard's worker.
	Owners []string `json:"owners,omitempty"`
	// Tasks, if not zero, is the parallelism of every worker, in place of its own.
	Tasks int `json:"tasks,omitempty"`
	// LeftOut says, by ID, why some workers have no part.
	LeftOut map[string]string `json:"left_out,omitempty"`
}

// Deal returns the index of each shard's worker. Each gets shards in proportion to its
// tasks, and no more shards move from the earlier owners than that takes. If groups is
// not zero, the store has that many groups of shards, and each goes to one worker whole.
func Deal(earlier []string, workers []Member, groups int) (owners [batch.Shards]int) {
	groups = cmp.Or(groups, batch.Shards)
	before := make([]string, groups)
	if len(earlier) == batch.Shards {
		for shard, id := range earlier {
			before[state.GroupOf(batch.Shard(shard), groups)] = id
		}
	}
	dealt := deal(before, workers)
	for shard := range owners {
		owners[shard] = dealt[state.GroupOf(batch.Shard(shard), groups)]
	}
	return owners
}

// deal returns the index of each group's worker, given the ID of its earlier one.
func deal(earlier []string, workers []Member) []int {
	owners := make([]int, len(earlier))
	index := map[string]int{}
	held := make([]int, len(workers))
	tasks := 0
	for i, w := range workers {
		index[w.ID] = i
		tasks += w.Tasks
	}
	for group := range owners {
		owners[group] = -1
		if i, stays := index[earlier[group]]; stays {
			owners[group] = i
			held[i]++
		}
	}
	room := make([]int, len(workers))
	order := make([]int, len(workers))
	spare := len(owners)
	for i, w := range workers {
		room[i] = len(owners) * w.Tasks / tasks
		order[i] = i
		spare -= room[i]
	}
	// What rounding leaves over goes to those that would otherwise lose a group.
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(held[b]-room[b], held[a]-room[a]) })
	for _, i := range order[:spare] {
		room[i]++
	}
	var loose []int
	for group, i := range owners {
		if i >= 0 && room[i] > 0 {
			room[i]--
		} else {
			loose = append(loose, group)
		}
	}
	for i, n := range room {
		for _, group := range loose[:n] {
			owners[group] = i
		}
		loose = loose[n:]
	}
	return owners
}
