package trident

import (
	"cmp"

	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
)

// JoinRows derives a table that has a row for each key that two tables both have. See also [FilterRows].
func JoinRows[K comparable, L, R any](left Table[K, L], right Table[K, R], name string) Table[K, ops.Joined[L, R]] {
	return joinRows(left, right, name, "JoinRows", ops.JoinKind{})
}

// LeftJoinRows is [JoinRows] with a row for each key of the left table.
func LeftJoinRows[K comparable, L, R any](left Table[K, L], right Table[K, R], name string) Table[K, ops.Joined[L, R]] {
	return joinRows(left, right, name, "LeftJoinRows", ops.JoinKind{KeepLeft: true})
}

// FullJoinRows is [JoinRows] with a row for each key of either table.
func FullJoinRows[K comparable, L, R any](left Table[K, L], right Table[K, R], name string) Table[K, ops.Joined[L, R]] {
	result := joinRows(left, right, name, "FullJoinRows", ops.JoinKind{KeepLeft: true, KeepRight: true})
	d := result.outlet.node.derived
	d.Scans = append(d.Scans, right.stored.Name)
	return result
}

func joinRows[K comparable, L, R any](left Table[K, L], right Table[K, R], name, by string, kind ops.JoinKind) Table[K, ops.Joined[L, R]] {
	result := newTable[K, ops.Joined[L, R]](left.outlet.owner(), name)
	return derive(result, by, joinedRows(left, right, result, kind), follow(left), follow(right))
}

// JoinRowsOn derives a table that has each row of the left table with the row of the right one that it refers to. A function
// gives a left row's foreign key, or false if it has none. Rows that have no partner are left out. See also [FilterRows].
//
// A change of a right row changes all rows that refer to it, in one batch, so these must fit in memory.
func JoinRowsOn[K, F comparable, L, R any](
	left Table[K, L], right Table[F, R], name string, foreignKey func(K, L) (F, bool),
) Table[K, ops.Joined[L, R]] {
	return joinRowsOn(left, right, name, "JoinRowsOn", ops.JoinKind{}, foreignKey)
}

// LeftJoinRowsOn is [JoinRowsOn] with a row for each key of the left table. One that the function fails on has no partner.
func LeftJoinRowsOn[K, F comparable, L, R any](
	left Table[K, L], right Table[F, R], name string, foreignKey func(K, L) (F, bool),
) Table[K, ops.Joined[L, R]] {
	return joinRowsOn(left, right, name, "LeftJoinRowsOn", ops.JoinKind{KeepLeft: true}, foreignKey)
}

// joinRowsOn adds three steps. An index has the foreign key of each left row. At the owner of the foreign key, a set
// has the left rows that refer to it. Back at the owner of the left key, the last step reads both rows, whichever has changed.
func joinRowsOn[K, F comparable, L, R any](
	left Table[K, L], right Table[F, R], name, by string, kind ops.JoinKind, foreignKey func(K, L) (F, bool),
) Table[K, ops.Joined[L, R]] {
	t := left.outlet.owner()
	t.require(foreignKey != nil, "the function of "+by)
	result := newTable[K, ops.Joined[L, R]](t, name)
	lefts, rights := follow(left), follow(right)
	foreignKeys := right.stored.Keys.Untyped
	entries := eachRow(left, func(dst, _ []byte, key *K, value *L) ([]byte, error) {
		foreign, ok := foreignKey(*key, *value)
		if !ok {
			return nil, nil
		}
		return operator.AppendIndexEntry(dst, foreignKeys, operator.Record(&foreign))
	})
	index, moves := t.addIndex(name, lefts, left.stored.Keys.Untyped, nil, entries)

	text := operator.TypeOf[string]()
	sets := t.addOwnPart(name, "referrers", foreignKeys, text, text)
	middle := t.add(tableNode(sets.Name), operator.Referrers(sets.spec()), graph.ByKey, moves, rights.touched)
	middle.Rekeys = true
	middle.give([]*collection{sets})

	// Its keys come from the middle step, whose tasks all wait for the index and the right table. So those are ready to be read.
	rights.touched = outlet{topology: t, node: middle}
	d := operator.Derivation{Table: result.stored.ID(), Fills: name, Via: &index, Row: joinedRows(left, right, result, kind)}
	return keptBy(result, t.addDeriver(d, []followed{lefts, rights}), by, lefts, rights)
}

//go:noinline
func joinedRows[K, F comparable, L, R any](
	left Table[K, L], right Table[F, R], result Table[K, ops.Joined[L, R]], kind ops.JoinKind,
) func() operator.RowFunc {
	return func() operator.RowFunc {
		var row ops.Joined[L, R]
		return func(dst, _ []byte, values [][]byte) ([]byte, error) {
			row = ops.Joined[L, R]{HasLeft: values[0] != nil, HasRight: values[1] != nil}
			if !row.HasLeft && !kind.KeepRight || !row.HasRight && !kind.KeepLeft {
				return nil, nil
			}
			var leftErr, rightErr error
			if row.HasLeft {
				leftErr = left.stored.Values.Decode(values[0], &row.Left)
			}
			if row.HasRight {
				rightErr = right.stored.Values.Decode(values[1], &row.Right)
			}
			if err := cmp.Or(leftErr, rightErr); err != nil {
				return nil, err
			}
			return result.stored.Values.Append(dst, &row)
		}
	}
}
