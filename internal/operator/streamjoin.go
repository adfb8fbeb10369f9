package operator

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
)

// JoinStreams is a step that keeps the records of its two inputs in a list each, by key, and pairs each record that comes
// with those of the other list. The table has no rows. Further inputs, as many as deletes, have keys to delete.
//
//go:noinline
func JoinStreams[K comparable, L, R any](t Table[K, struct{}], deletes int, lefts, rights *Collection) Spec {
	stored := t.erased()
	spec := keyedSpec[K](stored, deletes, TypeOf[batch.Pair[K, L]](), TypeOf[batch.Pair[K, R]]())
	spec.Open = func(s *Step) Operator {
		o := newKeyed(s, stored)
		cell, emit := bindCell[K, struct{}, ops.Joined[L, R]](o)
		o.takeInput(func(pair Record) error {
			left := &(*batch.Pair[K, L])(pair).Value
			cell.Of(lefts).Append(Record(left))
			cell.Of(rights).EachShared(func(right Record) { emit(Both(*left, *(*R)(right))) })
			return nil
		})
		o.takeInput(func(pair Record) error {
			right := &(*batch.Pair[K, R])(pair).Value
			cell.Of(rights).Append(Record(right))
			cell.Of(lefts).EachShared(func(left Record) { emit(Both(*(*L)(left), *right)) })
			return nil
		})
		return o
	}
	return spec
}
