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
	// Components lists each component after those that it takes input from.
	Components []Component
	// Deploy has the functions that add their tasks to the graph of one worker and one epoch.
	Deploy []func(*Site)
}

// Component describes a spout, a bolt, or a source, stage or sink of a plan.
type Component struct {
	Kind, Name string
	Inputs     []Subscription
	// Steps lists the steps that are fused into a stage.
	Steps []Step
	// Tasks is the number on all workers together, and PerWorker the number on each.
	// With neither, each worker has as many as its parallelism.
	Tasks, PerWorker int
	// Fused says that it has one input, and that each of its tasks runs in the goroutine of a task of that input.
	Fused bool
	// Continuous says that it works outside batches. It obeys [Site.Gate], and each task calls [Site.Ended].
	Continuous bool
	// Checkpointed says that it reads a source, and has its positions committed through a [Checkpoint].
	Checkpointed bool
	// Hidden leaves it out of a status.
	Hidden bool
}

// Title returns the component's kind and name.
func (c Component) Title() string { return c.Kind + " " + c.Name }

// Subscription is an input of a component. From is the index of the component that sends it.
type Subscription struct {
	From             int
	Stream, Grouping string
}

// Step is a step of a stage. Site is the user's file and line.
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
	// Resume returns where the named source resumes.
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

// Checkpoint returns the checkpoint for this worker's reader of a source.
func (s *Site) Checkpoint(source string) *Checkpoint {
	c, _ := s.checkpoints.LoadOrStore(source, &Checkpoint{})
	return c.(*Checkpoint)
}
