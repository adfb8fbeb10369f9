package trident

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
)

// AggregateRows derives a table that has a result for each group of another table's rows. A function gives each row's
// group, and the record that the aggregator gets for it, which must be of a type that a table could hold. A row
// that changes or goes is taken out of its group, and a group with no rows is deleted. See also [FilterRows].
//
// The aggregator needs Remove, as [ops.Count] and an integer [ops.Sum] have, or else Merge. Without Remove, a change
// costs some dozens of merges, and the result has no trace of the rows that are gone: a sum of floats does not drift.
func AggregateRows[K, G comparable, V, T, A any](
	table Table[K, V], name string, group func(K, V) (G, T), agg ops.Aggregator[T, A],
) Table[G, A] {
	t := table.outlet.owner()
	t.require(group != nil, "the function of AggregateRows")
	return aggregateRows(table, newTable[G, A](t, name), "AggregateRows", group, agg)
}

// CountDistinctRows derives a table that has, for each group of another table's rows, the number of different members
// among them. A function gives each row's group and member. A member is of a type that could be a key.
func CountDistinctRows[K, G, M comparable, V any](table Table[K, V], name string, member func(K, V) (G, M)) Table[G, int64] {
	t := table.outlet.owner()
	t.require(member != nil, "the function of CountDistinctRows")
	result := newTable[G, int64](t, name)
	count := ops.Count[string]()
	members := unclaimedTable[Pair[G, M], int64](t, name+state.PartMark+"members")
	members = aggregateRows(table, members, "CountDistinctRows", func(key K, value V) (p Pair[G, M], _ string) {
		p.Key, p.Value = member(key, value)
		return p, ""
	}, count)
	return aggregateRows(members, result, "CountDistinctRows", func(p Pair[G, M], _ int64) (G, string) { return p.Key, "" }, count)
}

// TopRows derives a table that has, for each group of another table's rows, the n whose values compare greatest, the
// greatest first. When one of them falls or goes, the next moves up. Equal values are in a fixed order, by their keys.
func TopRows[K, G comparable, V any](
	table Table[K, V], name string, n int, group func(K, V) G, compare func(a, b V) int,
) Table[G, []Pair[K, V]] {
	t := table.outlet.owner()
	t.require(group != nil && compare != nil, "a function of TopRows")
	keys := table.stored.Keys
	top := ops.Top(n, func(a, b Pair[K, V]) int {
		if order := compare(a.Value, b.Value); order != 0 {
			return order
		}
		x, y := keys.Append(nil, new(a.Key)), keys.Append(nil, new(b.Key))
		return cmp.Or(cmp.Compare(len(y), len(x)), bytes.Compare(y, x))
	})
	withRow := func(key K, value V) (G, Pair[K, V]) { return group(key, value), Pair[K, V]{Key: key, Value: value} }
	return aggregateRows(table, newTable[G, []Pair[K, V]](t, name), fmt.Sprintf("TopRows of %d", n), withRow, top)
}

func aggregateRows[K, G comparable, V, T, A any](
	table Table[K, V], result Table[G, A], by string, group func(K, V) (G, T), agg ops.Aggregator[T, A],
) Table[G, A] {
	t := table.outlet.owner()
	if err := checkAggregator(agg); err != nil || agg.Remove != nil || agg.Merge != nil {
		t.check(err)
	} else {
		t.check(errors.New("the aggregator needs Remove or Merge, since rows may change and go"))
	}
	terms := operator.Table[G, T]{Keys: result.stored.Keys, Values: valueCodec[T](t)}
	entries := eachRow(table, func(dst, _ []byte, key *K, value *V) ([]byte, error) {
		var entry Pair[G, T]
		entry.Key, entry.Value = group(*key, *value)
		dst, err := operator.AppendIndexEntry(dst, terms.Keys.Untyped, operator.Record(&entry.Key))
		if err != nil {
			return nil, err
		}
		return terms.Values.Append(dst, &entry.Value)
	})
	from := follow(table)
	name := result.stored.Name
	_, moves := t.addIndex(name, from, table.stored.Keys.Untyped, terms.Values.Untyped, entries)

	keys, text := terms.Keys.Untyped, operator.TypeOf[string]()
	var parts []*collection
	if agg.Remove != nil {
		by += " with Remove"
		parts = append(parts, t.addOwnPart(name, "sizes", keys, text, operator.TypeOf[int64]()))
	} else {
		parts = append(parts,
			t.addOwnPart(name, "terms", keys, operator.TypeOf[operator.Member](), text),
			t.addOwnPart(name, "partials", keys, operator.TypeOf[operator.Node](), text))
	}
	n := t.add(tableNode(name), operator.Spec{}, graph.ByKey, moves)
	n.fallible = true
	result.stored.Collections = n.give(parts)
	spec := operator.Regroup(operator.Regrouping{
		Table:       operator.Follow(result.stored),
		Terms:       operator.Follow(terms),
		Accumulator: func() *operator.Accumulator { return operator.NewAccumulator(terms.Values, result.stored.Values, agg) },
	})
	n.spec = func(int) operator.Spec { return spec }
	return keptBy(result, n, by, from)
}
