package tasks

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/tine/tine/batch"
)

// Topology is a Storm topology as the runtime takes it. The spouts and bolts of
// package storm become one, and so do the sources and stages of a plan.
type Topology struct {
	// Components has each after those that it takes input from.
	Components []Component
	// Deploy has the functions that add their tasks to the graph of one worker and one epoch.
	Deploy []func(*Site)
}

// Component describes a spout, a bolt, or a source, stage or sink of a plan.
type Component struct {
	Kind, Name string
	Inputs     []Subscription
	// Steps has those that are fused into a stage.
	Steps []Step
	// Tasks is the number on all workers together, and PerWorker the number on each.
	// With neither, each worker has as many as its parallelism.
	Tasks, PerWorker int
	// Fused says that each task runs in the goroutine of one of its only input's.
	Fused bool
	// Continuous says that it works outside batches. It obeys [Site.Gate], and each task calls [Site.Ended].
	Continuous bool
	// Checkpointed says that it reads a source, and has its positions committed through a [Checkpoint].
	Checkpointed bool
	// Hidden keeps it from a status.
	Hidden bool
}

// Title is its kind and its name.
func (c Component) Title() string { return c.Kind + " " + c.Name }

// Subscription is an input of a component. From is the number of another.
type Subscription struct {
	From             int
	Stream, Grouping string
}

// Step is one of a stage. Site is the user's file and line.
type Step struct{ Name, Site string }

// Place returns the worker of each task of each component, given each worker's parallelism.
func (t Topology) Place(parallelism []int) [][]int {
	homes := make([][]int, len(t.Components))
	for i, c := range t.Components {
		switch {
		case c.Fused:
			homes[i] = homes[c.Inputs[0].From]
		case c.Tasks > 0:
			for task := range c.Tasks {
				homes[i] = append(homes[i], task*len(parallelism)/c.Tasks)
			}
		default:
			for worker, own := range parallelism {
				homes[i] = append(homes[i], slices.Repeat([]int{worker}, cmp.Or(c.PerWorker, own))...)
			}
		}
	}
	return homes
}

// Site is where a topology is deployed: on one worker, for one epoch.
type Site struct {
	*Graph
	Topology string
	// Sets has the tasks of each component.
	Sets   []Set
	Drain  bool
	Logger *slog.Logger
	Gate   *Gate
	// Resume says where the source of a name goes on.
	Resume func(source string) batch.Resume
	// Ended is for each continuous task to call, once it has done all its work of the epoch.
	Ended func(context.Context) error

	checkpoints sync.Map // By source.
}

type siteKey struct{}

// Run deploys a topology, and starts this worker's tasks.
func (s *Site) Run(ctx context.Context, t Topology) *Running {
	for _, deploy := range t.Deploy {
		deploy(s)
	}
	return s.Graph.Run(context.WithValue(ctx, siteKey{}, s))
}

// Checkpoint takes the positions that the reader of a source on this worker has finished with.
func (s *Site) Checkpoint(source string) *Checkpoint {
	c, _ := s.checkpoints.LoadOrStore(source, &Checkpoint{})
	return c.(*Checkpoint)
}
