package graph

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Graph is a logical graph. Nodes refer to each other by index.
type Graph []Node

// Node is one operator. A node with no inputs is a source.
type Node struct {
	Name string
	// Named says that the user has given the name.
	Named bool
	// Site is the user's file and line, for errors.
	Site   string
	Inputs []Input
	// After lists nodes that must finish each batch before this one does.
	After []int
	// Apart lists nodes that must be in earlier stages, since all their tasks must finish a batch before this one begins it.
	Apart []int
	// Tasks is the parallelism that the user asked for, or zero.
	Tasks int
	// Calls is how many slow calls each task has in flight, and Longest the most time that those for one record
	// take. They are zero for a step that makes none.
	Calls   int
	Longest time.Duration

	// Single marks a source whose records are all in one task.
	Single bool
	// KeepsKey says that each output has the key of its input.
	KeepsKey bool
	// Rekeys says that a keyed step has outputs with other keys.
	Rekeys bool
	// OnlyMoves marks a repartitioning, which passes its input on unchanged.
	OnlyMoves bool
	// OnlyKeys marks a step that does no more than give each record a key.
	OnlyKeys bool
	// Combines says that the node's one input can be reduced where it is, before it moves.
	Combines bool
	// AtOwner says that the node uses a table, and so must run where each key's shard is.
	AtOwner bool
}

// Input is an edge into a node.
type Input struct {
	From int
	// Port tells the outputs of From apart. Port 0 is the main one.
	Port int
	// Early takes the port from the half of From that sees its records: the one
	// that combines them, if there is one.
	Early bool
	// Need is where the node needs these records.
	Need Route
}

// Route is a way for records to reach a step.
type Route int

const (
	// Fused is a plain call within a task. As a need, it means anywhere.
	Fused Route = iota
	// Local goes to the task of the same number in another stage, and never leaves the worker.
	Local
	// ByKey goes to the owner of the key's shard.
	ByKey
	// Shuffle spreads records evenly.
	Shuffle
	// Global goes to one task.
	Global
	// Broadcast goes to every task.
	Broadcast
	// Custom goes where the user's function says.
	Custom
)

// String describes the route as a printed plan does.
func (r Route) String() string {
	return [...]string{"fused", "local", "by key", "evenly", "to one task", "to every task", "by a partitioner"}[r]
}

// Repartitions reports whether records on this route may change workers.
func (r Route) Repartitions() bool { return r > Local }

// Order returns the nodes so that each follows all that it depends on, and
// otherwise as they were added.
func (g Graph) Order() ([]int, error) {
	var order, path []int
	done := make([]bool, len(g))
	var visit func(int) error
	visit = func(n int) error {
		if done[n] {
			return nil
		}
		if slices.Contains(path, n) {
			return fmt.Errorf("%s: %s takes input that depends on its own result", g[n].Site, g[n].Name)
		}
		path = append(path, n)
		for _, earlier := range g[n].needs() {
			if err := visit(earlier); err != nil {
				return err
			}
		}
		path = path[:len(path)-1]
		done[n] = true
		order = append(order, n)
		return nil
	}
	for n := range g {
		if err := visit(n); err != nil {
			return nil, err
		}
	}
	return order, nil
}

func (n Node) needs() []int {
	needs := slices.Clone(n.After)
	for _, in := range n.Inputs {
		needs = append(needs, in.From)
	}
	return needs
}

// HasOwnName reports whether a node's name would stay its own if nodes were added or removed: no other has it, and it is
// the user's or includes one of the user's, as "table counts" does.
func (g Graph) HasOwnName(n int) bool {
	same := func(other Node) bool { return other.Name == g[n].Name }
	unique := !slices.ContainsFunc(g[:n], same) && !slices.ContainsFunc(g[n+1:], same)
	return unique && (g[n].Named || strings.Contains(g[n].Name, " "))
}

// Shape returns a short text that differs between graphs with other nodes or edges.
func (g Graph) Shape() string {
	hash := sha256.New()
	for _, n := range g {
		_, _ = fmt.Fprintf(hash, "%q", n.Name) // A hash takes every write.
		for _, in := range n.Inputs {
			_, _ = fmt.Fprint(hash, " ", in.From)
		}
	}
	return fmt.Sprintf("%.6x", hash.Sum(nil))
}

// Downstream reports, for each node, whether it is the given one or depends on it.
func (g Graph) Downstream(of int) []bool {
	below := make([]bool, len(g))
	below[of] = true
	for grew := true; grew; {
		grew = false
		for n, node := range g {
			if !below[n] && slices.ContainsFunc(node.needs(), func(m int) bool { return below[m] }) {
				below[n], grew = true, true
			}
		}
	}
	return below
}

// MovesAgain reports whether all that takes a node's main output repartitions it
// before any real work is done.
func (g Graph) MovesAgain(n int) bool {
	for m, node := range g {
		for _, in := range node.Inputs {
			if in.From == n && in.Port == 0 && !in.Need.Repartitions() && !(node.OnlyKeys && g.MovesAgain(m)) {
				return false
			}
		}
	}
	return true
}

// HoldsInput reports whether a batch's memory follows the size of its input: whether some step
// keeps or moves records that no combiner has reduced. Those that leave by rarePort are taken to be few.
func (g Graph) HoldsInput(rarePort int) bool {
	order, _ := g.Order()
	takes := make([]bool, len(g)) // Whether a node gets records that are not reduced.
	for _, n := range order {
		node := g[n]
		takes[n] = len(node.Inputs) == 0
		for _, in := range node.Inputs {
			if !takes[in.From] || g[in.From].Combines && !in.Early || in.Port == rarePort {
				continue
			}
			takes[n] = true
			if !node.Combines && (in.Need != Fused || len(node.After)+len(node.Apart) > 0) {
				return true
			}
		}
	}
	return false
}
