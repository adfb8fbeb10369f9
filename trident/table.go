package trident

import (
	"context"
	"fmt"

	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/state"
)

// Table is stored state: a value for each key. Steps read it with [StateQuery],
// and the rest of a program with [Table.Get], [Table.Page] and [Table.Watch].
//
// A value is of any type that comes back whole from CBOR: no interfaces, and no
// unexported fields unless the type has MarshalBinary and UnmarshalBinary.
// Encoded, it has at most 64 MiB. Its structs may gain and lose fields between runs.
type Table[K comparable, V any] struct {
	outlet outlet
	stored operator.Table[K, V]
}

// newTable returns a table that has yet to get its node.
func newTable[K comparable, V any](t *Topology, name string) Table[K, V] {
	t.claim(state.Values, name)
	stored := operator.Table[K, V]{Name: name, Keys: keyCodec[K](t), Values: valueCodec[V](t)}
	table := Table[K, V]{outlet: outlet{topology: t, port: operator.NewValues}, stored: stored}
	if stored.Keys != nil && stored.Values != nil && t.parent == nil {
		t.tables[name], t.served.tables[name] = state.TableSchema{Key: stored.Keys.Schema(), Value: stored.Values.Schema()}, table
	}
	return table
}

func (t Table[K, V]) node() graph.Node {
	return graph.Node{Name: "table " + t.stored.Name, KeepsKey: true, AtOwner: true}
}

// NewValues has each key that a batch has updated, once, with the value that the
// batch leaves it. A key that the batch leaves deleted is not in it.
func (t Table[K, V]) NewValues() Grouped[K, V] { return Stream[Pair[K, V]]{t.outlet} }

// Parallelism is [Stream.Parallelism] for the step that updates the table.
func (t Table[K, V]) Parallelism(tasks int) Table[K, V] {
	t.NewValues().Parallelism(tasks)
	return t
}

// Delete removes the keys of a stream from a table, in the same transaction as
// the rest of the batch. A key's updates and deletions from one source partition
// apply in source order, so the table's records are no longer combined before
// they move.
//
// The stream cannot depend on the table. To delete by a key's value, use [EachWithState].
func Delete[K comparable, V, T any](table Table[K, V], keys Grouped[K, T]) {
	like := graph.Node{Name: "Delete from " + table.stored.Name, KeepsKey: true}
	bare := infallible(mapAs(keys, like, true, func(p Pair[K, T]) Pair[K, struct{}] { return Pair[K, struct{}]{Key: p.Key} }))
	if table.outlet.node.timed && !table.outlet.owner().tables[table.stored.Name].Expires {
		table.outlet.owner().check(fmt.Errorf("the rows of table %s go with its timers, so they cannot be deleted from outside", table.stored.Name))
	}
	table.outlet.owner().connect(table.outlet.node, bare.outlet, graph.ByKey)
	table.outlet.node.Combines = false
}

// State is the value of one key, during one call of an [EachWithState] function.
type State[K comparable, V any] struct {
	key  K
	cell *operator.Cell[V]
}

// Key returns the key.
func (s State[K, V]) Key() K { return s.key }

// Get returns the value, or the zero V and false if there is none.
func (s State[K, V]) Get() (V, bool) { return s.cell.Value, s.cell.Exists }

// Set replaces the value.
func (s State[K, V]) Set(value V) { *s.cell = operator.Cell[V]{Value: value, Exists: true, Set: true} }

// Delete removes the key from the table.
func (s State[K, V]) Delete() { *s.cell = operator.Cell[V]{} }

// EachWithState is [Each] with a stored value for each key, for dedup, fraud rules
// and state machines. The name identifies its table in the store. Records of one
// key from one source partition arrive in source order. What the function emits
// keeps the record's key. A call that fails leaves no output and no change of state.
//
// Emit a copy of any map or slice that a later call may change.
func EachWithState[K comparable, T, V, U any](s Grouped[K, T], name string, f func(ctx context.Context, state State[K, V], record T, emit func(U)) error) (Grouped[K, U], Table[K, V]) {
	t := s.outlet.owner()
	t.require(f != nil, "the function of EachWithState")
	table := newTable[K, V](t, name)
	n := t.add(table.node(), operator.Spec{}, graph.ByKey, s.outlet)
	n.fallible, table.outlet.node = true, n
	n.spec = func(inputs int) operator.Spec {
		return operator.Ordered(table.stored, inputs-1, func(ctx context.Context, record Pair[K, T], cell *operator.Cell[V], emit func(U)) error {
			return f(ctx, State[K, V]{record.Key, cell}, record.Value, emit)
		})
	}
	return streamOf[Pair[K, U]](t, n, operator.Main), table
}
