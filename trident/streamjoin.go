package trident

import (
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/graph"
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
	t := left.outlet.owner()
	t.check(keep.check("records"))
	lefts := newListTable[K, L](t, name+state.PartMark+"left")
	rights := newListTable[K, R](t, name+state.PartMark+"right")
	if keep.given && keep.time != eventtime.Forever {
		lefts.ExpireAfter(keep.time)
		rights.ExpireAfter(keep.time)
	}
	table := newTable[K, struct{}](t, name) // It has no rows, but gives the parts their name.
	t.describeTable(name, "a join of streams")
	delete(t.served.tables, name)
	n := table.addStep(left.outlet, []*collection{lefts.table, rights.table})
	t.connect(n, right.outlet, graph.ByKey)
	stored := table.stored
	n.spec = func(inputs int) operator.Spec {
		return operator.JoinStreams[K, L, R](stored, inputs-2, lefts.table.spec(), rights.table.spec())
	}
	n.mixes = true
	return streamOf[Pair[K, ops.Joined[L, R]]](n, operator.Main)
}
