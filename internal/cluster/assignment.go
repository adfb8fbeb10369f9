package cluster

import (
	"cmp"
	"slices"

	"github.com/tine/tine/batch"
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
// tasks, and no more shards move from the earlier owners than that takes.
func Deal(earlier []string, workers []Member) (owners [batch.Shards]int) {
	index := map[string]int{}
	held := make([]int, len(workers))
	tasks := 0
	for i, w := range workers {
		index[w.ID] = i
		tasks += w.Tasks
	}
	for shard := range owners {
		owners[shard] = -1
		if len(earlier) == batch.Shards {
			if i, stays := index[earlier[shard]]; stays {
				owners[shard] = i
				held[i]++
			}
		}
	}
	room := make([]int, len(workers))
	order := make([]int, len(workers))
	spare := batch.Shards
	for i, w := range workers {
		room[i] = batch.Shards * w.Tasks / tasks
		order[i] = i
		spare -= room[i]
	}
	// What rounding leaves over goes to those that would otherwise lose a shard.
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(held[b]-room[b], held[a]-room[a]) })
	for _, i := range order[:spare] {
		room[i]++
	}
	var loose []int
	for shard, i := range owners {
		if i >= 0 && room[i] > 0 {
			room[i]--
		} else {
			loose = append(loose, shard)
		}
	}
	for i, n := range room {
		for _, shard := range loose[:n] {
			owners[shard] = i
		}
		loose = loose[n:]
	}
	return owners
}
