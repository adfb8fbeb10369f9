package tasks

import (
	"context"
	"log/slog"
	"sync"

	"github.com/tine/tine/batch"
)

// Program is components that run beside an engine's batches, in its epochs and on its
// workers: the spouts and bolts of a Storm topology.
type Program interface {
	// Parts has each after those that it takes input from. For a program that is shared
	// between workers, it fails if their tuples could not cross.
	Parts(shared bool) ([]Part, error)
	// Wire adds the components to the graph of one worker and one epoch.
	Wire(*Site)
}

// Part describes a spout or a bolt.
type Part struct {
	Name string
	// Tasks is the number on all workers together. Zero is each worker's own number, or for
	// a part that reads a source, its readers.
	Tasks  int
	Inputs []Subscription
	// Fused says that each task runs in the goroutine of one of its only input's.
	Fused bool
	// Source says that it is a spout whose positions the engine commits, and Divides is as in [batch.Sharing].
	Source, Divides bool
}

// Kind says what a part is.
func (p Part) Kind() string {
	if len(p.Inputs) == 0 {
		return "spout"
	}
	return "bolt"
}

// Title is its kind and its name.
func (p Part) Title() string { return p.Kind() + " " + p.Name }

// Subscription is a bolt's input. From is the number of a part.
type Subscription struct {
	From             int
	Stream, Grouping string
}

// Site is what an engine gives a [Program] on one worker, for one epoch.
type Site struct {
	*Graph
	Topology string
	// Components has the homes and the meter of each part.
	Components []Component
	Drain      bool
	Logger     *slog.Logger
	Gate       *Gate
	// Resume says where a part's source goes on, and Checkpoint takes the positions that it has finished with.
	Resume     func(part int) batch.Resume
	Checkpoint func(part int) *Checkpoint
	// Ended is for each task to call, once it has done all its work of the epoch.
	Ended func(context.Context) error
}

// Mode is what the leader wants of the spouts.
type Mode int

// The modes. Once Ending, spouts wait for their pending messages, and never emit again in the epoch.
const (
	Held Mode = iota
	Active
	Ending
)

// Gate passes the mode on to a worker's spouts. The zero Gate is Held.
type Gate struct {
	mu      sync.Mutex
	mode    Mode
	changed chan struct{}
}

// Set changes the mode.
func (g *Gate) Set(mode Mode) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.mode != mode && g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
	g.mode = mode
}

// Mode also returns a channel that is closed when that changes.
func (g *Gate) Mode() (Mode, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.changed == nil {
		g.changed = make(chan struct{})
	}
	return g.mode, g.changed
}
