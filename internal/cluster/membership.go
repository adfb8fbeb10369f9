package cluster

import (
	"context"
	"fmt"
	"slices"
)

// Member is a process of a cluster.
type Member struct {
	// ID is random, so a process that restarts is another worker.
	ID string `json:"id"`
	// Address is where the others dial it.
	Address string `json:"address"`
	// Build names its code and its plan. Only workers of one build share a batch.
	Build string `json:"build"`
	// Tasks is its parallelism.
	Tasks int `json:"tasks"`
}

// String names the worker for logs and errors.
func (w Member) String() string { return fmt.Sprintf("worker %s at %s", w.ID, w.Address) }

// View is a cluster at one moment. It may be out of date, which can cause a delay but never a wrong result: the
// view says who should lead, and the store says who may write.
type View struct {
	// Workers has the longest-serving first.
	Workers    []Member
	Assignment Assignment
}

// Leader returns the longest-serving worker of the build that runs. Once the last of
// those has left it is the longest-serving of all, and the cluster switches to its build.
func (v View) Leader() (Member, bool) {
	if len(v.Workers) == 0 {
		return Member{}, false
	}
	running := slices.IndexFunc(v.Workers, func(w Member) bool { return w.Build == v.Assignment.Build })
	return v.Workers[max(running, 0)], true
}

// Ahead returns the workers that would lead before one, in their order. It returns none for one that is not listed.
func (v View) Ahead(of Member) (ahead []Member) {
	if !slices.Contains(v.Workers, of) {
		return nil
	}
	v.Workers = slices.Clone(v.Workers)
	for next, _ := v.Leader(); next != of; next, _ = v.Leader() {
		ahead = append(ahead, next)
		v.Workers = slices.DeleteFunc(v.Workers, func(w Member) bool { return w == next })
	}
	return ahead
}

// Registry is where the workers of a cluster find each other. Package etcd has one.
type Registry interface {
	// Join lists a worker until it leaves, or has been silent for some seconds.
	Join(ctx context.Context, topology string, self Member) (Membership, error)
}

// Membership is one worker's place in a [Registry]. It is safe for concurrent use,
// and only Evict and Leave wait. It rides out outages, and lists the worker again if
// the registry has dropped it.
type Membership interface {
	// View returns the newest view, and a channel that is closed when there is a newer.
	View() (View, <-chan struct{})
	// Assign has an assignment stored for as long as this worker leads.
	Assign(Assignment)
	// Resign takes the worker out of the view, and lists it again as the newest.
	Resign()
	// Evict takes another worker out, and reports whether it has. It does not if that worker has listed itself
	// since the view was read. One that lives lists itself again, as the newest.
	Evict(context.Context, Member) (evicted bool, _ error)
	// Trouble says why the view may be out of date, or is nil.
	Trouble() error
	// Leave takes the worker out for good, empties its view, and reports whether it was the last.
	Leave() (last bool)
}

// Alone returns the membership of a lone process.
func Alone(self Member) Membership { return alone{self} }

type alone struct{ self Member }

func (a alone) View() (View, <-chan struct{}) {
	return View{Workers: []Member{a.self}}, nil
}

func (alone) Evict(context.Context, Member) (bool, error) { return false, nil }

func (alone) Assign(Assignment) {}
func (alone) Resign()           {}
func (alone) Trouble() error    { return nil }
func (alone) Leave() bool       { return false }
