package storm

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/callsite"
	"github.com/tine/tine/internal/tasks"
)

// Topology is a graph of spouts and bolts. Build it from one goroutine. Mistakes in it
// are reported together when it is started, each with its file and line.
type Topology struct {
	name       string
	components []*component
	problems   []error
}

// component is a spout or a bolt, as it was added to the topology.
type component struct {
	tasks.Component
	topology *Topology
	number   int
	site     string

	maxPending    int
	timeout, tick time.Duration
	divides       func() bool  // It may depend on flags that have yet to be parsed.
	wireError     func() error // Says why its input could not be sent to another worker.
	deploy        func(*deployment)
}

// New returns an empty topology. Its name identifies its data in a store.
func New(name string) *Topology { return &Topology{name: name} }

// Name returns the name that the topology was given.
func (t *Topology) Name() string { return t.name }

func (t *Topology) check(err error) {
	if err != nil {
		t.problems = append(t.problems, fmt.Errorf("%s: %w", callsite.Outside(), err))
	}
}

func (t *Topology) add(kind, name string, hasFunc bool) *component {
	t.check(batch.CheckName("spout or bolt", name))
	if !hasFunc {
		t.check(fmt.Errorf("what %s is made from is nil", name))
	}
	if i := slices.IndexFunc(t.components, func(p *component) bool { return p.Name == name }); i >= 0 {
		t.check(fmt.Errorf("there is a %s already, from %s", t.components[i].Title(), t.components[i].site))
	}
	p := &component{
		Component: tasks.Component{Kind: kind, Name: name, Continuous: true},
		topology:  t,
		number:    len(t.components),
		site:      callsite.Outside(),
	}
	t.components = append(t.components, p)
	return p
}

func checkRange[N int | time.Duration](p *component, what string, n, least, most N) N {
	if n < least || n > most {
		p.topology.check(fmt.Errorf("%s of %s is %v, and must be from %v to %v", what, p.Name, n, least, most))
	}
	return n
}

const maxTasks = 4096

func (p *component) setTasks(n int) {
	if p.Checkpointed || p.Fused {
		p.topology.check(fmt.Errorf("the tasks of %s follow from its source or its sender, and cannot be set", p.Name))
	}
	p.Tasks = checkRange(p, "the parallelism", n, 1, maxTasks)
}

// Compile returns the topology in the form that package trident runs. If it is shared between workers, Compile
// fails for tuples that could not be sent from one to another.
func (t *Topology) Compile(shared bool) (tasks.Topology, error) {
	compiled := tasks.Topology{Deploy: []func(*tasks.Site){t.deploy}}
	problems := slices.Clone(t.problems)
	if len(t.components) == 0 {
		problems = append(problems, fmt.Errorf("topology %q has no spout", t.name))
	}
	for _, p := range t.components {
		c := p.Component
		if c.Checkpointed && p.divides() {
			c.Tasks = 0
			c.PerWorker = 1
		}
		compiled.Components = append(compiled.Components, c)
		if !shared || p.wireError == nil || p.Fused {
			continue
		}
		if err := p.wireError(); err != nil {
			problems = append(problems, fmt.Errorf("%s: in a cluster the tuples for %s cross between workers, "+
				"so they must be of a type that a table could hold: %w", p.site, p.Name, err))
		}
	}
	return compiled, errors.Join(problems...)
}
