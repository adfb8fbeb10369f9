package leader

import (
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/state"
)

const (
	// batchBudget is how many bytes a batch should make on each worker, as [operator.Task.Made] counts them.
	batchBudget = 64 << 20
	// crowd is each worker's share of [coordinator.Config.Crowd]. Two batches of half as many records keep a
	// worker busy.
	crowd = 4_000_000
)

// machineConfig describes an epoch to the machine.
func machineConfig(cfg *Config, placement *program.Placement, careful, fills bool) coordinator.Config {
	p := cfg.Program
	workers := placement.Active()
	c := coordinator.Config{
		// The limits on size are there to bound each worker's memory.
		Limit:         batch.Limit{Records: cfg.Limit.Records, Bytes: cfg.Limit.Bytes * workers},
		Crowd:         crowd * workers,
		Budget:        batchBudget * workers,
		EvictingBytes: cfg.CacheBytes / 8 * workers,
		JournalBytes:  cfg.JournalBytes,
		SharedTables:  cfg.Ledger.Traits().Shared,
		InFlight:      cfg.InFlight,
		Timeout:       cfg.Timeout,
		Attempts:      cfg.Attempts,
		Interval:      cfg.Interval,
		Drain:         cfg.Drain,
		Continuous:    placement.Continuous(),
	}
	if !careful && !p.Graph.HoldsInput(operator.DeadLetters) {
		// The next two batches may each have twice the changes, which take over twice their size in the cache.
		c.Changes = cfg.CacheBytes / 10
	}
	for i, s := range p.Sources {
		reader := coordinator.Source{Stage: p.StageOf(s.Node), Urgent: s.Urgent, First: fills && s.Name == state.FillSource}
		c.Sources = append(c.Sources, slices.Repeat([]coordinator.Source{reader}, placement.Readers(i))...)
	}
	for i := range p.Plan.Stages {
		c.Stages = append(c.Stages, stageConfig(p, i, placement.Tasks(i)))
	}
	return c
}

// stageConfig describes a stage. If several of its steps make slow calls, the one with the fewest in flight sets the pace.
func stageConfig(p *program.Program, stage, tasks int) coordinator.Stage {
	s := coordinator.Stage{Name: p.Plan.StageName(stage), Tasks: tasks}
	for _, step := range p.Plan.Stages[stage].Steps {
		node := p.Graph[step.Node]
		if node.Calls > 0 && (s.Calls == 0 || node.Calls < s.Calls) {
			s.Calls = node.Calls
		}
		s.Longest += node.Longest
	}
	return s
}
