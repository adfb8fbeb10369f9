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
	name     string
	parts    []*part
	problems []error
}

// part is a spout or a bolt.
type part struct {
	tasks.Component
	topology *Topology
	number   int
	site     string

	maxPending    int
	timeout, tick time.Duration
	divides       func() bool  // It may depend on flags that have yet to be parsed.
	crosses       func() error // Says why its input could not cross between workers.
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

func (t *Topology) add(kind, name string, hasFunc bool) *part {
	t.check(batch.CheckName("spout or bolt", name))
	if !hasFunc {
		t.check(fmt.Errorf("what %s is made from is nil", name))
	}
	if i := slices.IndexFunc(t.parts, func(p *part) bool { return p.Name == name }); i >= 0 {
		t.check(fmt.Errorf("there is a %s already, from %s", t.parts[i].Title(), t.parts[i].site))
	}
	p := &part{
		Component: tasks.Component{Kind: kind, Name: name, Continuous: true},
		topology:  t,
		number:    len(t.parts),
		site:      callsite.Outside(),
	}
	t.parts = append(t.parts, p)
	return p
}

func within[N int | time.Duration](p *part, what string, n, least, most N) N {
	if n < least || n > most {
		p.topology.check(fmt.Errorf("%s of %s is %v, and must be from %v to %v", what, p.Name, n, least, most))
	}
	return n
}

const mostTasks = 4096

func (p *part) setTasks(n int) {
	if p.Checkpointed || p.Fused {
		p.topology.check(fmt.Errorf("the tasks of %s follow from its source or its sender, and cannot be set", p.Name))
	}
	p.Tasks = within(p, "the parallelism", n, 1, mostTasks)
}

// Compile is how package trident runs the topology. For one that is shared
// between workers, it fails if their tuples could not cross.
func (t *Topology) Compile(shared bool) (tasks.Topology, error) {
	compiled := tasks.Topology{Deploy: []func(*tasks.Site){t.deploy}}
	problems := slices.Clone(t.problems)
	if len(t.parts) == 0 {
		problems = append(problems, fmt.Errorf("topology %q has no spout", t.name))
	}
	for _, p := range t.parts {
		c := p.Component
		if c.Checkpointed && p.divides() {
			c.Tasks = 0
			c.PerWorker = 1
		}
		compiled.Components = append(compiled.Components, c)
		if !shared || p.crosses == nil || p.Fused {
			continue
		}
		if err := p.crosses(); err != nil {
			problems = append(problems, fmt.Errorf("%s: in a cluster the tuples for %s cross between workers, "+
				"so they must be of a type that a table could hold: %w", p.site, p.Name, err))
		}
	}
	return compiled, errors.Join(problems...)
}
