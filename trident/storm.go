package trident

import (
	"fmt"

	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/storm"
)

// Storm returns the topology with which [Start] runs spouts and bolts, alone or in a cluster.
// Its store keeps the positions of their sources, and a pause. Add no steps to it.
func Storm(s *storm.Topology) *Topology {
	t := New(s.Name())
	t.storm = s
	return t
}

// compileStorm makes the program of a topology whose only steps are the spouts' checkpoints.
func (t *Topology) compileStorm(s settings, problems []error) (compiled, settings, error) {
	if len(t.nodes)+len(t.queries) > 0 {
		problems = append(problems, fmt.Errorf("%s: a topology of spouts and bolts can have no steps or queries", t.site))
	}
	spoutsAndBolts, err := t.storm.Compile(s.Clustered())
	checkpoints := New(t.name)
	checkpoints.storm = t.storm
	for _, c := range spoutsAndBolts.Components {
		if !c.Checkpointed {
			continue
		}
		From(checkpoints, c.Name, tasks.Checkpoints{}).Parallelism(1)
		last := &checkpoints.sources[len(checkpoints.sources)-1]
		source := (*last)()
		source.Urgent = true // Its positions commit in a pause and in a stop too.
		source.Divides = c.PerWorker > 0
		*last = func() program.Source { return source }
	}
	return checkpoints.compileSteps(s, spoutsAndBolts, append(problems, err))
}
