package engine

import (
	"cmp"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/planner"
	"github.com/tine/tine/query"
)

// layout is where an epoch's work is. Tasks and readers are numbered through the workers.
type layout struct {
	// Workers has the leader first, and last the standbys, which have no Tasks.
	Workers []cluster.Worker
	// Owners has the worker of each shard.
	Owners [batch.Shards]int
}

func newLayout(workers []cluster.Worker, earlier []string) layout {
	l := layout{Workers: workers}
	l.Owners = cluster.Deal(earlier, workers[:l.active()])
	return l
}

// active counts the workers that run batches.
func (l *layout) active() int {
	if i := slices.IndexFunc(l.Workers, func(w cluster.Worker) bool { return w.Tasks == 0 }); i >= 0 {
		return i
	}
	return len(l.Workers)
}

func (l *layout) find(id string) int {
	return slices.IndexFunc(l.Workers, func(w cluster.Worker) bool { return w.ID == id })
}

func (l *layout) shards(worker int) (n int) {
	for _, owner := range l.Owners {
		if owner == worker {
			n++
		}
	}
	return n
}

// readers counts a source's readers. Each is on the worker of its own number.
func (l *layout) readers(s Source) int {
	if s.Divides {
		return l.active()
	}
	return 1
}

func (l *layout) readerHomes(s Source) (homes []int) {
	for worker := range l.readers(s) {
		homes = append(homes, worker)
	}
	return homes
}

// homes returns the worker of each task of a stage.
func (l *layout) homes(stage planner.Stage) (homes []int) {
	if stage.Single {
		return []int{0}
	}
	for i, w := range l.Workers[:l.active()] {
		homes = append(homes, slices.Repeat([]int{i}, cmp.Or(stage.Asked, w.Tasks))...)
	}
	return homes
}

// spreads returns each stage as a worker sees it. A shard is on one worker in all
// stages, so they share its cache, and each worker splits its shards evenly over its tasks.
func (l *layout) spreads(plan planner.Plan, worker int) (all []operator.Spread) {
	var rank [batch.Shards]int
	counts := make([]int, len(l.Workers))
	for shard, owner := range l.Owners {
		rank[shard] = counts[owner]
		counts[owner]++
	}
	for _, stage := range plan.Stages {
		homes, spans := l.homes(stage), make([]operator.Span, len(l.Workers))
		for task, home := range slices.Backward(homes) {
			spans[home] = operator.Span{First: task, Count: spans[home].Count + 1}
		}
		s := operator.Spread{Tasks: len(homes), Near: spans[worker], Owners: new([batch.Shards]int)}
		for shard, owner := range l.Owners {
			s.Owners[shard] = spans[owner].First + rank[shard]*spans[owner].Count/counts[owner]
		}
		all = append(all, s)
	}
	return all
}

func (l *layout) role(worker int) query.Role {
	switch {
	case worker == 0:
		return query.Leader
	case worker < l.active():
		return query.Follower
	}
	return query.Standby
}

// ownerIDs is as in [cluster.Assignment].
func (l *layout) ownerIDs() (ids []string) {
	for _, owner := range l.Owners {
		ids = append(ids, l.Workers[owner].ID)
	}
	return ids
}

// moved counts the shards that had another owner.
func (l *layout) moved(earlier []string) (n int) {
	for shard, id := range l.ownerIDs() {
		if shard < len(earlier) && earlier[shard] != id {
			n++
		}
	}
	return n
}
