package engine

import "github.com/tine/tine/internal/tasks"

// meters is what this worker's tasks have done since it started.
type meters struct{ stages, sources, parts []tasks.Meter }

func newMeters(p *Program) meters {
	return meters{make([]tasks.Meter, len(p.Plan.Stages)), make([]tasks.Meter, len(p.Sources)), make([]tasks.Meter, len(p.Parts))}
}
