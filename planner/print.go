package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tine/tine/internal/graph"
)

// StageName names a stage by its number and its steps.
func (p Plan) StageName(stage int) string {
	var names []string
	for _, step := range p.Stages[stage].Steps {
		names = append(names, step.Name)
	}
	return fmt.Sprintf("stage %d (%s)", stage+1, strings.Join(names, ", "))
}

// Shuffles counts the links that repartition.
func (p Plan) Shuffles() int {
	n := 0
	for _, stage := range p.Stages {
		for _, step := range stage.Steps {
			for _, link := range step.Inputs {
				if link.Route.Repartitions() {
					n++
				}
			}
		}
	}
	return n
}

func (p Plan) from(l Link) string { return p.Stages[l.Stage].Steps[l.Step].Name }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func (p Plan) heading(stage int) string {
	s := p.Stages[stage]
	parts := []string{fmt.Sprint("stage ", stage+1), count(s.Tasks, "task")}
	for _, earlier := range s.After {
		parts = append(parts, fmt.Sprint("after stage ", earlier+1))
	}
	return strings.Join(parts, ", ")
}

// String prints the plan as text. A step takes its input from the line above it,
// unless it says otherwise.
func (p Plan) String() string {
	if len(p.Parts) > 0 {
		return p.partsText()
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s, %s\n", count(len(p.Stages), "stage"), count(p.Shuffles(), "shuffle"))
	for s, stage := range p.Stages {
		fmt.Fprintf(&b, "\n%s\n", p.heading(s))
		for i, step := range stage.Steps {
			fmt.Fprintf(&b, "  %s\n", step.Name)
			var near []string
			for _, link := range step.Inputs {
				switch {
				case link.Route.Repartitions():
					fmt.Fprintf(&b, "    <= shuffled %s from %s: %s\n", link.Route, p.from(link), link.Reason)
				case link.Route == graph.Local || link.Step != i-1 || len(step.Inputs) > 1:
					near = append(near, p.from(link))
				}
			}
			if len(near) > 0 {
				fmt.Fprintf(&b, "    <- %s\n", strings.Join(slices.Compact(near), ", "))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Queries)) {
		fmt.Fprintf(&b, "\nquery %s: %s", name, p.Queries[name])
	}
	return b.String()
}

// Mermaid prints the plan, without its queries, as a Mermaid flowchart. Thick arrows are shuffles.
func (p Plan) Mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	if len(p.Parts) > 0 {
		return b.String() + p.partsMermaid()
	}
	for s, stage := range p.Stages {
		fmt.Fprintf(&b, "  subgraph stage%d[%s]\n", s+1, label(p.heading(s)))
		for i, step := range stage.Steps {
			fmt.Fprintf(&b, "    s%d_%d[%s]\n", s+1, i+1, label(step.Name))
		}
		b.WriteString("  end\n")
		for i, step := range stage.Steps {
			for _, link := range step.Inputs {
				arrow := "-->"
				if link.Route.Repartitions() {
					arrow = "==>|" + label(fmt.Sprintf("%s: %s", link.Route, link.Reason)) + "|"
				}
				fmt.Fprintf(&b, "  s%d_%d %s s%d_%d\n", link.Stage+1, link.Step+1, arrow, s+1, i+1)
			}
		}
	}
	return b.String()
}

// label quotes text so that Mermaid reads none of it as syntax or markup.
func label(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r < ' ' || strings.ContainsRune("\"#&<>`|%\\$", r) {
			fmt.Fprintf(&b, "#%d;", r)
		} else {
			b.WriteRune(r)
		}
	}
	return `"` + b.String() + `"`
}
