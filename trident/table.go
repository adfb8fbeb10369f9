package trident

import (
	"context"
	"fmt"

	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/state"
)

// Table is stored state: a value for each key. Steps read it with [StateQuery], and the rest of a program with
// [Table.Get], [Table.Page] and [Table.Watch].
//
// The package's documentation lists the types that can be stored. A value's structs may gain fields between runs, and
// docs/maintenance.md covers other changes.
type Table[K comparable, V any] struct {
	outlet outlet
	stored operator.Table[K, V]
	reader *storedTable
}

// newTable returns a table that has yet to get its node.
func newTable[K comparable, V any](t *Topology, name string) Table[K, V] {
	t.claim(state.Values, name)
	return unclaimedTable[K, V](t, name)
}

func unclaimedTable[K comparable, V any](t *Topology, name string) Table[K, V] {
	table := Table[K, V]{
		outlet: outlet{topology: t, port: operator.NewValues, records: operator.TypeOf[Pair[K, V]]()},
		stored: operator.Table[K, V]{Name: name, Keys: keyCodec[K](t), Values: valueCodec[V](t)},
	}
	table.reader = &storedTable{t, table.stored.ID(), table.stored.Keys.Untyped, table.stored.Values.Untyped}
	t.addTable(table.reader, serveTable(table))
	return table
}

func (t *Topology) addTable(stored *storedTable, served servable) {
	if stored.keys != nil && stored.values != nil && t.parent == nil {
		t.tables[stored.id.Name] = state.TableSchema{Key: stored.keys.Schema(), Value: stored.values.Schema()}
		t.served.tables[stored.id.Name] = served
	}
}

func tableNode(name string) graph.Node {
	return graph.Node{Name: "table " + name, KeepsKey: true, AtOwner: true}
}

// NewValues has each key that a batch has updated, once, with the value that the
// batch leaves it. A key that the batch leaves deleted is not in it.
//
// These are not events: each replaces the key's last. A sum over them counts a key again for each batch that
// updates it, and never forgets a deleted one. To aggregate, rank or join a table's rows, use [AggregateRows],
// [TopRows] or [JoinRows]. To see deletions and old values, use [Changes].
//
//go:noinline
func (t Table[K, V]) NewValues() Grouped[K, V] { return Stream[Pair[K, V]]{t.outlet.newValues()} }

// Parallelism is [Stream.Parallelism] for the step that updates the table.
//
//go:noinline
func (t Table[K, V]) Parallelism(tasks int) Table[K, V] {
	t.outlet.setParallelism(tasks)
	return t
}

// Delete removes the keys of a stream from a table, in the same transaction as
// the rest of the batch, and with them the maps and lists that its step has for them.
// A key's updates and deletions from one source partition apply in source order, so
// the table's records are no longer combined before they move.
//
// The stream cannot depend on the table. To delete by a key's value, use [EachWithState].
func Delete[K comparable, V, T any](table Table[K, V], keys Grouped[K, T]) {
	like := graph.Node{Name: "Delete from " + table.stored.Name, KeepsKey: true}
	bare := operator.Map(func(p Pair[K, T]) Pair[K, struct{}] { return Pair[K, struct{}]{Key: p.Key} })
	deletions := outlet{topology: keys.outlet.owner(), node: keys.outlet.oneToOne(like, true, bare).infallible()}
	table.outlet.refuseDerived("Delete")
	if table.outlet.node.timed && !table.outlet.owner().tables[table.stored.Name].Expires {
		table.outlet.owner().check(fmt.Errorf("the rows of table %s go with its timers, so they cannot be deleted from outside",
			table.stored.Name))
	}
	table.outlet.owner().connect(table.outlet.node, deletions, graph.ByKey)
	table.outlet.node.Combines = false
}

// State is the value of one key, during one call of an [EachWithState] function.
type State[K comparable, V any] struct{ cell *operator.Cell[K, V] }

// Key returns the key.
func (s State[K, V]) Key() K { return s.cell.Key }

func (s State[K, V]) untyped() *operator.CellState { return &s.cell.CellState }

// Get returns the value, or the zero V and false if there is none.
func (s State[K, V]) Get() (V, bool) { return s.cell.Value, s.cell.Exists }

// Set replaces the value.
func (s State[K, V]) Set(value V) {
	s.cell.Value = value
	s.cell.Exists = true
	s.cell.Set = true
}

// Delete removes the key from the table. Its maps and lists stay.
func (s State[K, V]) Delete() {
	s.cell.Value = *new(V)
	s.cell.Exists = false
	s.cell.Set = false
}

// EachWithState is [Each] with a stored value for each key, for dedup, fraud rules
// and state machines. The name identifies its table in the store. Records of one
// key from one source partition arrive in source order. What the function emits
// keeps the record's key. A call that fails leaves no output and no change of state.
//
// Emit a copy of any map or slice that a later call may change. A batch rewrites a value whole, so keep
// what grows in a [MapTable] or a [ListTable], and pass those after the function.
func EachWithState[K comparable, T, V, U any](
	s Grouped[K, T], name string, f func(ctx context.Context, state State[K, V], record T, emit func(U)) error, with ...Collection[K],
) (Grouped[K, U], Table[K, V]) {
	t := s.outlet.owner()
	t.require(f != nil, "the function of EachWithState")
	table := newTable[K, V](t, name)
	n := keyedStep(s.outlet, &table, erased(with), func(ctx context.Context, cell *operator.Cell[K, V], record T, emit func(U)) error {
		return f(ctx, State[K, V]{cell}, record, emit)
	})
	return streamOf[Pair[K, U]](n, operator.Main), table
}

// keyedStep adds the step behind all keyed state that has no timers.
func keyedStep[K comparable, T, V, U any](
	records outlet, table *Table[K, V], with []*collection, call func(context.Context, *operator.Cell[K, V], T, func(U)) error,
) *node {
	n := table.addStep(records, with)
	stored := table.stored
	n.spec = func(inputs int) operator.Spec { return operator.Keyed(stored, inputs-1, call) }
	return n
}

// addStep adds the node that keeps a table and some collections. It has yet to get its spec.
func (t *Table[K, V]) addStep(records outlet, with []*collection) *node {
	n := records.owner().add(tableNode(t.stored.Name), operator.Spec{}, graph.ByKey, records)
	n.fallible = true
	n.writes = []string{t.stored.Name}
	t.outlet.node = n
	t.stored.Collections = n.give(with)
	return n
}
