package trident

import (
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
)

// CountDistinct keeps the exact number of different records of each key, in a table. The name identifies that in
// the store. A record is of a type that could be the key of an entry in a [MapTable].
//
// The records are stored beside the count, and a batch writes only those that are new. So unlike with [ops.Distinct],
// a key may have any number. Deleting a key, or letting it expire, forgets its records too.
func CountDistinct[K, T comparable](s Grouped[K, T], name string) Table[K, int64] {
	t := s.outlet.owner()
	table := newTable[K, int64](t, name)
	members := newPart[K, T, string](t, name, "members")
	keyedStep(s.outlet, &table, []*collection{members}, operator.Distinct[K](members.spec(), ops.Self[T]))
	t.describeTable(name, "distinct counts")
	return table
}

// WindowDistinct is [Window] with the exact number of different members for its result, as in [CountDistinct].
// member returns that of a record. Where windows overlap, each has its own members.
func WindowDistinct[K, M comparable, T any](
	s Grouped[K, T], name string, clock Clock[T], windows ops.Windows, keep Keep, member func(T) M,
) Windowed[K, T, int64] {
	t := s.outlet.owner()
	t.require(member != nil, "the function of WindowDistinct")
	w := operator.Windowing[K, T, int64]{Windows: windows}
	members := newPart[WindowKey[K], M, string](t, name, "members")
	step := windowStep{name: name, keep: keep, holds: "distinct counts in ", parts: []*collection{members}}
	return addWindows(s, clock, step, w, func(w operator.Windowing[K, T, int64]) operator.Spec {
		return operator.CloseDistinct(w, members.spec(), member)
	})
}
