package storm

import (
	"log/slog"
	"time"

	"github.com/tine/tine/internal/tasks"
)

// Task tells a spout or a bolt which task of which topology it is.
type Task struct {
	Topology, Component string
	// ID is unique in the topology, from 1. Index numbers the tasks of this component, from 0.
	ID, Index int
	// Components has every spout and bolt by name. It must not be changed.
	Components map[string]Component
	// Tick is the interval of a bolt's ticks, or zero.
	Tick time.Duration
	// Drain says to treat the input that exists now as all there is.
	Drain  bool
	Logger *slog.Logger
}

// Component describes a spout or a bolt.
type Component struct {
	// Tasks has the ID of each of its tasks.
	Tasks  []int
	Inputs []Subscription
}

// Subscription describes an input of a bolt. Grouping is as --explain prints it, such as "local or shuffle".
type Subscription struct{ Component, Stream, Grouping string }

// deployment is a topology on one worker, in one epoch.
type deployment struct {
	*tasks.Site
	components map[string]Component
	firstID    []int
	// subscribers has, for each component, the functions that connect one of its tasks to a bolt.
	subscribers [][]func(sender *task)
	ackers      []ackerRoute // By task ID.
	began       time.Time
}

func (t *Topology) deploy(site *tasks.Site) {
	d := &deployment{
		Site:        site,
		began:       time.Now(),
		components:  map[string]Component{},
		subscribers: make([][]func(*task), len(t.components)),
		ackers:      make([]ackerRoute, 1),
	}
	for i, p := range t.components {
		var c Component
		d.firstID = append(d.firstID, len(d.ackers))
		for range site.Sets[i].Homes {
			c.Tasks = append(c.Tasks, len(d.ackers))
			d.ackers = append(d.ackers, ackerRoute{})
		}
		for _, in := range p.Inputs {
			c.Inputs = append(c.Inputs, Subscription{t.components[in.From].Name, in.Stream, in.Grouping})
		}
		d.components[p.Name] = c
	}
	for _, p := range t.components {
		p.deploy(d)
	}
}

func (d *deployment) describe(p *component, index int) Task {
	id := d.firstID[p.number] + index
	return Task{
		Topology:   d.Topology,
		Component:  p.Name,
		ID:         id,
		Index:      index,
		Components: d.components,
		Tick:       p.tick,
		Drain:      d.Drain,
		Logger:     d.Logger.With("component", p.Name, "task", id),
	}
}
