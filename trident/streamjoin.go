package trident

import (
	"context"

	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
)

// JoinStreams pairs each left record with each right one of its key, however far apart they come. A pair is
// emitted when its second record comes. The name identifies the join's tables in the store.
//
// keep says how long a record waits for partners after it has come, by the leader's clock. With [KeepForever]
// the tables grow without end. To bound a join by the records' own times, use [IntervalJoin].
func JoinStreams[K comparable, L, R any](left Grouped[K, L], right Grouped[K, R], name string, keep Keep) Grouped[K, ops.Joined[L, R]] {
	type joined = ops.Joined[L, R]
	t := left.outlet.owner()
	t.check(keep.check("records"))
	lefts := newListTable[K, L](t, name+state.PartMark+"left")
	rights := newListTable[K, R](t, name+state.PartMark+"right")
	if keep.given && keep.time != eventtime.Forever {
		lefts.ExpireAfter(keep.time)
		rights.ExpireAfter(keep.time)
	}
	both := Merge(
		mapSide(left, name, func(l L) joined { return joined{Left: l, HasLeft: true} }),
		mapSide(right, name, func(r R) joined { return joined{Right: r, HasRight: true} }),
	)
	table := newTable[K, struct{}](t, name) // It has no rows, but gives the parts their name.
	t.describeTable(name, "a join of streams")
	delete(t.served.tables, name)
	n := keyedStep(both.outlet, &table, []*collection{lefts.table, rights.table},
		func(_ context.Context, cell *operator.Cell[K, struct{}], r joined, emit func(joined)) error {
			lefts, rights := lefts.Of(State[K, struct{}]{cell}), rights.Of(State[K, struct{}]{cell})
			if r.HasLeft {
				lefts.Append(r.Left)
				rights.list.EachShared(func(right operator.Record) { emit(operator.Both(r.Left, *(*R)(right))) })
			} else {
				rights.Append(r.Right)
				lefts.list.EachShared(func(left operator.Record) { emit(operator.Both(*(*L)(left), r.Right)) })
			}
			return nil
		})
	n.mixes = true
	return streamOf[Pair[K, joined]](n, operator.Main)
}
