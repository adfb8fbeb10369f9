package trident

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tine/tine/internal/backfill"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/state"
)

// FilterRows derives a table that has the rows of another for which a function returns true. The name identifies it in the store.
//
// A derived table changes in the same commit as its inputs, so it is never seen out of step with them. It is read,
// watched and derived from like any table. One that is added to a topology is first filled from the rows that its inputs hold.
//
// Its function is called for each row that a batch changes. If that fails on a row, the row is a bad record, and is left
// out until it changes again. A changed function is not applied to the rows that are stored: for that, drop the table.
func FilterRows[K comparable, V any](table Table[K, V], name string, keep func(K, V) bool) Table[K, V] {
	t := table.outlet.owner()
	t.require(keep != nil, "the function of FilterRows")
	result := newTable[K, V](t, name)
	rows := eachRow(table, func(dst, encoded []byte, key *K, value *V) ([]byte, error) {
		if !keep(*key, *value) {
			return nil, nil
		}
		return append(dst, encoded...), nil
	})
	return derive(result, "FilterRows", rows, follow(table))
}

// MapRows derives a table that has the keys of another, each with the result of a function. See [FilterRows] for what
// all derived tables have in common.
func MapRows[K comparable, V, U any](table Table[K, V], name string, f func(K, V) U) Table[K, U] {
	t := table.outlet.owner()
	t.require(f != nil, "the function of MapRows")
	result := newTable[K, U](t, name)
	rows := eachRow(table, func(dst, _ []byte, key *K, value *V) ([]byte, error) {
		return result.stored.Values.Append(dst, new(f(*key, *value)))
	})
	return derive(result, "MapRows", rows, follow(table))
}

// eachRow returns the [operator.Derivation.Row] that decodes the row of a table, and passes it to a function along with its bytes.
//
//go:noinline
func eachRow[K comparable, V any](
	table Table[K, V], f func(dst, encoded []byte, key *K, value *V) ([]byte, error),
) func() operator.RowFunc {
	stored := table.stored
	return func() operator.RowFunc {
		var key K
		var value V
		return func(dst, encodedKey []byte, values [][]byte) ([]byte, error) {
			if err := cmp.Or(stored.Keys.Decode(encodedKey, &key), stored.Values.Decode(values[0], &value)); err != nil {
				return nil, err
			}
			return f(dst, values[0], &key, &value)
		}
	}
}

// derivedTable is what the backfill and NewValues need to know of one.
type derivedTable struct {
	backfill.Table
	stored operator.Followed
}

// derive gives a table the step that makes each row from those that some others have for its key.
func derive[K comparable, V any](table Table[K, V], by string, rows func() operator.RowFunc, from ...followed) Table[K, V] {
	t := table.outlet.topology
	n := t.addDeriver(operator.Derivation{Table: table.stored.ID(), Fills: table.stored.Name, Row: rows}, from)
	return keptBy(table, n, by, from...)
}

// keptBy gives a derived table its step. The backfill scans the first input.
func keptBy[K comparable, V any](table Table[K, V], n *node, by string, from ...followed) Table[K, V] {
	table.outlet.node = n
	n.keepDerived(operator.Follow(table.stored), by, from)
	return table
}

func (n *node) keepDerived(table operator.Followed, by string, from []followed) {
	t := n.topology
	n.derived = &derivedTable{backfill.Table{Name: table.Name(), Scans: []string{from[0].Name()}}, table}
	t.derived = append(t.derived, n.derived)
	if schema, ok := t.tables[table.Name()]; ok {
		schema.Derived = &state.Derivation{By: by}
		for _, input := range from {
			schema.Derived.From = append(schema.Derived.From, input.Name())
		}
		t.tables[table.Name()] = schema
	}
}

// addDeriver adds the step of a derivation, which reads some tables and looks at the keys that those touch.
func (t *Topology) addDeriver(d operator.Derivation, from []followed) *node {
	n := t.add(tableNode(d.Table.Name), operator.Spec{}, graph.ByKey)
	for _, input := range from {
		t.connect(n, input.touched, graph.ByKey)
		d.From = append(slices.Clip(d.From), input.Followed)
	}
	n.fallible = true
	n.fills = true
	n.spec = func(inputs int) operator.Spec { return operator.Derive(d, inputs) }
	return n
}

// addIndex adds the part of a derived table that says which group each row of its input is in, and returns
// its moves. terms is the codec of what a row adds to its group, if anything.
func (t *Topology) addIndex(
	table string, from followed, keys *codec.Key, terms *codec.Value, entries func() operator.RowFunc,
) (state.TableID, outlet) {
	id := state.TableID{Kind: state.Values, Name: table + state.PartMark + "index"}
	if keys != nil {
		t.tables[id.Name] = state.TableSchema{Key: keys.Schema(), Value: valueCodec[string](t).Schema()}
		t.describeResults(id.Name, terms)
	}
	n := t.addDeriver(operator.Derivation{Table: id, Fills: table, Indexes: true, Row: entries}, []followed{from})
	n.Rekeys = true
	return id, outlet{topology: t, node: n}
}

// addOwnPart adds a collection of a derived table. It holds encoded keys and values, and so is not served.
func (t *Topology) addOwnPart(table, part string, keys *codec.Key, entry, value *operator.Type) *collection {
	return t.addCollection(table+state.PartMark+part, "maps", keys, entry, value)
}

func (o outlet) refuseDerived(what string) {
	if d := o.node.derived; d != nil {
		o.owner().check(fmt.Errorf("the rows of table %s follow from those of %s: use %s on that", d.Name, d.Scans[0], what))
	}
}
