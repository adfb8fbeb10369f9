package planner

import (
	"fmt"
	"strings"

	"github.com/tine/tine/internal/tasks"
)

func partHeading(p tasks.Component) string {
	switch {
	case p.Fused:
		return p.Title() + ", in its sender's tasks"
	case p.PerWorker > 0:
		return p.Title() + ", 1 task on each worker"
	case p.Tasks > 0:
		return p.Title() + ", " + count(p.Tasks, "task")
	}
	return p.Title() + ", each worker's tasks"
}

func (p Plan) partsText() string {
	var b strings.Builder
	for _, part := range p.Parts {
		fmt.Fprintln(&b, partHeading(part))
		for _, in := range part.Inputs {
			fmt.Fprintf(&b, "  <= %s from %s, stream %s\n", in.Grouping, p.Parts[in.From].Name, in.Stream)
		}
	}
	return b.String()
}

func (p Plan) partsMermaid() string {
	var b strings.Builder
	for i, part := range p.Parts {
		fmt.Fprintf(&b, "  p%d[%s]\n", i, label(partHeading(part)))
		for _, in := range part.Inputs {
			fmt.Fprintf(&b, "  p%d ==>|%s| p%d\n", in.From, label(in.Stream+": "+in.Grouping), i)
		}
	}
	return b.String()
}
