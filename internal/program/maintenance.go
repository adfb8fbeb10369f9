package program

import (
	"slices"

	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/planner"
	"github.com/tine/tine/state"
)

// Migration converts the rows of one version of a table to those of the program. Either function may be nil.
type Migration struct {
	Table string
	From  int
	// OldKey and OldValue are the types that the functions take.
	OldKey, OldValue *codec.Schema
	// Both work on encoded keys and values. Value gets the new key.
	Key   func(old []byte) ([]byte, error)
	Value func(key, old []byte) ([]byte, error)
}

// Address is a step's place in the plan.
type Address struct{ Stage, Step int }

func (p *Program) find(is func(planner.Step) bool) (Address, bool) {
	for i, stage := range p.Plan.Stages {
		if step := slices.IndexFunc(stage.Steps, is); step >= 0 {
			return Address{i, step}, true
		}
	}
	return Address{}, false
}

// Writer returns the step that keeps a table, if the program has one.
func (p *Program) Writer(table string) (Address, bool) {
	node, ok := p.Writers[state.WholeOf(table)]
	return p.find(func(s planner.Step) bool { return ok && s.Node == node && !s.Partial })
}

// LetterStep is a step that can be given its dead letters again.
type LetterStep struct {
	Address
	Routers []operator.Router
	// Named says that its name stays its own if the graph changes.
	Named bool
	// Windows is as in [operator.Edit].
	Windows string
}

// LetterStep returns the step that has a name in the plan. For one that combines, that is its first half.
func (p *Program) LetterStep(name string) (step LetterStep, ok bool) {
	at, ok := p.find(func(s planner.Step) bool { return s.Name == name })
	if !ok {
		return step, false
	}
	node := p.Plan.Stages[at.Stage].Steps[at.Step].Node
	step.Address, _ = p.find(func(s planner.Step) bool { return s.Node == node })
	step.Routers = p.Specs[node].Routers
	step.Named = p.Graph.HasOwnName(node)
	for _, c := range p.Clocks {
		if c.Node == node && c.Windows != nil {
			step.Windows = c.Table
		}
	}
	return step, true
}
