package trident

import (
	"fmt"

	"github.com/tine/tine/internal/engine"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/storm"
)

// Storm returns the topology with which [Start] runs spouts and bolts, alone or in a cluster.
// Its store keeps the positions of their sources, and a pause. Add no steps to it.
func Storm(s *storm.Topology) *Topology {
	t := New(s.Name())
	t.storm = s.Program()
	return t
}

// compileStorm makes the program of a topology whose only steps are the spouts' checkpoints.
func (t *Topology) compileStorm(s settings, problems []error) (compiled, settings, error) {
	if len(t.nodes)+len(t.queries) > 0 {
		problems = append(problems, fmt.Errorf("%s: a topology of spouts and bolts can have no steps or queries", t.site))
	}
	parts, err := t.storm.Parts(s.Cluster.Registry != nil)
	checkpoints := New(t.name)
	checkpoints.storm = t.storm
	for _, part := range parts {
		if part.Source {
			From(checkpoints, part.Name, &tasks.Checkpoint{}).Parallelism(1)
			last := &checkpoints.sources[len(checkpoints.sources)-1]
			source := (*last)()
			source.Spout, source.Divides = true, part.Divides
			*last = func() engine.Source { return source }
		}
	}
	c, s, err := checkpoints.compileSteps(s, append(problems, err))
	if err == nil {
		c.program.Storm, c.program.Parts = t.storm, parts
	}
	return c, s, err
}
