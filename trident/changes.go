package trident

import (
	"context"
	"slices"

	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
)

// TableOf keeps a table that is fed by [ops.Upsert] and [ops.Deletion]. The name identifies it in the store. A key's
// changes from one source partition apply in source order. Their Old is ignored, and deleting a row that is not there does nothing.
func TableOf[K comparable, V any](changes Grouped[K, ops.Change[V]], name string) Table[K, V] {
	table := newTable[K, V](changes.outlet.owner(), name)
	keyedStep(changes.outlet, &table, nil, func(_ context.Context, cell *operator.Cell[K, V], c ops.Change[V], _ func(struct{})) error {
		cell.Value = c.New
		cell.Exists, cell.Set = c.HasNew, c.HasNew
		return nil
	})
	return table
}

// Changes has each row that a batch leaves different, once, with its value before the batch and after it. Rows that
// were deleted or have expired are in it too. What happens to a row within a batch, and is undone there, is not.
//
// It begins with the first batch after it is added to a topology. Only a derived table that is added
// with it has all its rows come out first, as new.
func Changes[K comparable, V any](table Table[K, V]) Grouped[K, ops.Change[V]] {
	n := follow(table).addChanges(operator.Changes[K, V])
	return streamOf[Pair[K, ops.Change[V]]](n, operator.Main)
}

// followed is a table whose changes some step takes. Its types are erased.
type followed struct {
	operator.Followed
	touched outlet
}

//go:noinline
func follow[K comparable, V any](table Table[K, V]) followed {
	table.outlet.owner() // It panics if the table was never assigned.
	return table.outlet.follow(operator.Follow(table.stored))
}

func (o outlet) follow(table operator.Followed) followed {
	t := o.owner()
	o.node.observed = &table
	return followed{table, outlet{topology: t, node: o.node, port: operator.Touched}}
}

func (f followed) addChanges(spec func(operator.Followed, int) operator.Spec) *node {
	like := graph.Node{Name: "changes of " + f.Name(), KeepsKey: true, AtOwner: true}
	n := f.touched.owner().add(like, operator.Spec{}, graph.ByKey, f.touched)
	n.spec = func(inputs int) operator.Spec { return spec(f.Followed, inputs) }
	if d := f.touched.node.derived; d != nil {
		d.Announces = true
		n.fills = true
		n.changesOf = d.Name
	}
	return n
}

// fedBy returns the derived tables whose changes reach a step, in order of name.
func (n *node) fedBy() (tables []string) {
	seen := map[*node]bool{}
	var visit func(*node)
	visit = func(step *node) {
		if seen[step] {
			return
		}
		seen[step] = true
		if step.changesOf != "" {
			tables = append(tables, step.changesOf)
			return
		}
		for _, in := range step.Inputs {
			visit(n.topology.nodes[in.From])
		}
	}
	visit(n)
	slices.Sort(tables)
	return slices.Compact(tables)
}

// newValues returns the outlet of [Table.NewValues]. The step of a derived table has no typed values to emit, so it takes another.
func (o outlet) newValues() outlet {
	if o.node == nil || o.node.derived == nil {
		return o
	}
	return o.then(o.follow(o.node.derived.stored).addChanges(operator.Upserts))
}
