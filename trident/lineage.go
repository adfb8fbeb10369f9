package trident

import (
	"slices"

	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
)

// completeClocks returns the clocks with the sources and the earlier steps that each waits for, once the graph is complete.
func (t *Topology) completeClocks(sources []program.Source) (clocks []eventtime.Spec) {
	for _, step := range t.clocks {
		c := step.Spec
		c.Inputs = slices.Clone(c.Inputs)
		for i := range c.Inputs {
			in := &c.Inputs[i]
			l := lineage{Topology: t, seen: map[visit]bool{}}
			l.trace(visit{node: c.Stamps[i]})
			in.Derived = l.derived
			in.Capped = len(l.follows) > 0
			for _, source := range sources {
				switch {
				case l.reaches(source.Node, false):
					in.Sources = append(in.Sources, source.Name)
				case l.reaches(source.Node, true):
					in.Beyond = append(in.Beyond, source.Name)
				}
			}
			for _, up := range l.follows {
				follows := eventtime.Followed{Table: up.Table, Lag: in.Lag, Eager: step.eager[i]}
				if up.passes { // Its watermark has allowed for the same disorder.
					follows.Lag = max(0, in.Lag-up.Inputs[0].Lag)
				}
				c.Follows = append(c.Follows, follows)
			}
		}
		clocks = append(clocks, c)
	}
	return clocks
}

// lineage is where the records of one node come from.
type lineage struct {
	*Topology
	seen map[visit]bool
	// derived says that some were made from many others, and so have no place in a source.
	derived bool
	// follows lists the nearest steps on event time that they have passed.
	follows []*timed
}

// visit is a node, with what lies between it and the node that is traced.
type visit struct {
	node           int
	derived, timed bool
}

func (l *lineage) reaches(node int, derived bool) bool {
	return l.seen[visit{node, derived, false}] || l.seen[visit{node, derived, true}]
}

func (l *lineage) trace(v visit) {
	if l.seen[v] {
		return
	}
	l.seen[v] = true
	l.derived = l.derived || v.derived
	for _, in := range l.nodes[v.node].Inputs {
		from := visit{node: in.From, derived: v.derived, timed: v.timed}
		switch in.Port {
		case operator.NewValues, operator.Results, operator.Touched:
			from.derived = true
		case operator.Main:
			from.derived = from.derived || l.nodes[in.From].mixes
		}
		i := slices.IndexFunc(l.clocks, func(c *timed) bool { return c.Node == in.From && c.kind == eventTime })
		if i >= 0 && !v.timed && in.Port != operator.Late {
			from.timed = true
			l.follows = append(l.follows, l.clocks[i])
		}
		l.trace(from)
	}
}
