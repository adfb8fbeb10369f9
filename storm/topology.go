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
	tasks.Part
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

func (t *Topology) add(name string, hasFunc bool) *part {
	if t.check(batch.CheckName("spout or bolt", name)); !hasFunc {
		t.check(fmt.Errorf("what %s is made from is nil", name))
	}
	if i := slices.IndexFunc(t.parts, func(p *part) bool { return p.Name == name }); i >= 0 {
		t.check(fmt.Errorf("there is a %s already, from %s", t.parts[i].Title(), t.parts[i].site))
	}
	p := &part{Part: tasks.Part{Name: name}, topology: t, number: len(t.parts), site: callsite.Outside()}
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
	if p.Source || p.Fused {
		p.topology.check(fmt.Errorf("the tasks of %s follow from its source or its sender, and cannot be set", p.Name))
	}
	p.Tasks = within(p, "the parallelism", n, 1, mostTasks)
}

// Program is how package trident runs the topology.
func (t *Topology) Program() tasks.Program { return program{t} }

type program struct{ *Topology }

func (t program) Parts(shared bool) (all []tasks.Part, _ error) {
	problems := slices.Clone(t.problems)
	if len(t.parts) == 0 {
		problems = append(problems, fmt.Errorf("topology %q has no spout", t.name))
	}
	for _, p := range t.parts {
		if all = append(all, p.Part); p.Source {
			all[p.number].Divides = p.divides()
		}
		if !shared || p.crosses == nil || p.Fused {
			continue
		}
		if err := p.crosses(); err != nil {
			problems = append(problems, fmt.Errorf("%s: in a cluster the tuples for %s cross between workers, so they must be of a type that a table could hold: %w", p.site, p.Name, err))
		}
	}
	return all, errors.Join(problems...)
}
