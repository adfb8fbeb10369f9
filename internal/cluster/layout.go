package cluster

import (
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
)

// Layout is where an epoch's work is. Tasks and readers are numbered through the workers.
type Layout struct {
	// Workers has the leader first, and last the standbys, which have no Tasks.
	Workers []Member
	// Owners has the worker of each shard.
	Owners [batch.Shards]int
}

// NewLayout deals out the shards, given the ID of each one's earlier owner. See [Deal] for groups.
func NewLayout(workers []Member, earlier []string, groups int) Layout {
	l := Layout{Workers: workers}
	l.Owners = Deal(earlier, workers[:l.Active()], groups)
	return l
}

// Active counts the workers that run batches.
func (l *Layout) Active() int {
	if i := slices.IndexFunc(l.Workers, func(w Member) bool { return w.Tasks == 0 }); i >= 0 {
		return i
	}
	return len(l.Workers)
}

// Find returns the number of the worker with an ID, or -1.
func (l *Layout) Find(id string) int {
	return slices.IndexFunc(l.Workers, func(w Member) bool { return w.ID == id })
}

// Shards counts the shards that a worker owns.
func (l *Layout) Shards(worker int) (n int) {
	for _, owner := range l.Owners {
		if owner == worker {
			n++
		}
	}
	return n
}

// Role says whether a worker is the leader, a follower or a standby.
func (l *Layout) Role(worker int) query.Role {
	switch {
	case worker == 0:
		return query.Leader
	case worker < l.Active():
		return query.Follower
	}
	return query.Standby
}

// OwnerIDs returns the ID of each shard's worker, for [Assignment.Owners].
func (l *Layout) OwnerIDs() (ids []string) {
	for _, owner := range l.Owners {
		ids = append(ids, l.Workers[owner].ID)
	}
	return ids
}

// Moved counts the shards whose owner has changed, given the ID of each one's earlier owner.
func (l *Layout) Moved(earlier []string) (n int) {
	for shard, id := range l.OwnerIDs() {
		if shard < len(earlier) && earlier[shard] != id {
			n++
		}
	}
	return n
}
