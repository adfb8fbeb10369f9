package trident

import (
	"fmt"
	"time"

	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
)

// Side is one input of a join over time. Its records are stored while they wait.
type Side[K comparable, T any] struct {
	records Grouped[K, T]
	clock   Clock[T]
	outer   bool
}

// By makes a stream one side of a join.
func By[K comparable, T any](s Grouped[K, T], clock Clock[T]) Side[K, T] {
	return Side[K, T]{records: s, clock: clock}
}

// Outer has an [IntervalJoin] also emit each record of this side that finds no partner.
func (s Side[K, T]) Outer() Side[K, T] {
	s.outer = true
	return s
}

// Joined is what a join over time makes.
type Joined[K comparable, L, R any] struct {
	Results Grouped[K, ops.Joined[L, R]]
	// Late has, each by itself, the records that were behind the watermark, since their partners may
	// be gone, or that a drain did not wait for. If no step takes them they are bad records, unless their
	// side's clock says [Clock.DropLate]. Give the clocks a Lag for the disorder that you expect.
	Late Grouped[K, ops.Joined[L, R]]
}

// IntervalJoin pairs each left record with the right ones of its key whose times are from
// before it to after it, both included, in whatever batches they come. A pair is emitted when its second
// record comes, and a record of an outer side once the watermark shows that it stays alone.
//
// The name identifies the tables of the records that wait. A key may have any number of those.
func IntervalJoin[K comparable, L, R any](left Side[K, L], right Side[K, R], name string, before, after time.Duration) Joined[K, L, R] {
	t := left.records.outlet.owner()
	t.check(atLeast("the time before", before, 0))
	t.check(atLeast("the time after", after, 0))
	lefts := newPart[K, operator.Moment, operator.Partner[L]](t, name, "left")
	rights := newPart[K, operator.Moment, operator.Partner[R]](t, name, "right")
	join := operator.IntervalJoin[K, L, R]{
		Before: before, After: after, Left: lefts.spec(), Right: rights.spec(),
		JoinKind: ops.JoinKind{KeepLeft: left.outer, KeepRight: right.outer},
	}
	c := &timed{Topology: t, Spec: eventtime.Spec{Table: name, Reach: max(before, after)}}
	return joinOverTime(c, left, right, fmt.Sprintf("a join from %s before to %s after", before, after), join.Funcs(), lefts, rights)
}

// AsOfJoin joins a stream with a table that another keeps up to date: each left record gets the
// last right one of its key that is not later, if there is one. It is emitted once the watermark
// has passed it, so the order of arrival does not matter. Each key's last right record is kept for ever.
// A right record that is late still holds for the left ones to come, unless it is a bad record.
//
// To take whatever the table holds at once, use [StateQuery] on a [PersistentAggregate] with [ops.Last].
func AsOfJoin[K comparable, L, R any](left Side[K, L], right Side[K, R], name string) Joined[K, L, R] {
	t := left.records.outlet.owner()
	if right.outer {
		t.check(fmt.Errorf("the right side of %s is a table, and cannot be outer", name))
	}
	lefts := newPart[K, operator.Moment, L](t, name, "left")
	rights := newPart[K, operator.Moment, R](t, name, "right")
	drained := newPart[K, operator.Moment, bool](t, name, "drained")
	join := operator.AsOfJoin[K, L, R]{Left: lefts.spec(), Right: rights.spec(), Drained: drained.spec()}
	c := &timed{Topology: t, Spec: eventtime.Spec{Table: name}}
	return joinOverTime(c, left, right, "a join with a table", join.Funcs(), lefts, rights, drained)
}

func joinOverTime[K comparable, L, R any](c *timed, left Side[K, L], right Side[K, R], what string,
	funcs operator.TimedFuncs[K, ops.Joined[L, R], operator.Waiting[L, R], ops.Joined[L, R]], parts ...*collection,
) Joined[K, L, R] {
	funcs.DropsLate = func(r ops.Joined[L, R]) bool {
		return r.HasLeft && left.clock.dropsLate || r.HasRight && right.clock.dropsLate
	}
	both := Merge(
		sideOf(c, left, func(l L) ops.Joined[L, R] { return ops.Joined[L, R]{Left: l, HasLeft: true} }),
		sideOf(c, right, func(r R) ops.Joined[L, R] { return ops.Joined[L, R]{Right: r, HasRight: true} }),
	)
	table := newTable[K, operator.Waiting[L, R]](c.Topology, c.Table)
	results, late := withAlarms(c, both, what, &table, parts, funcs)
	results.outlet.node.mixes = true
	return Joined[K, L, R]{results, late}
}

// sideOf gives the records of one side of a join their times, and the type that both sides have.
func sideOf[K comparable, T, U any](c *timed, s Side[K, T], wrap func(T) U) Grouped[K, operator.Stamped[U]] {
	side := MapValues(stamped(c, s.records, s.clock), func(r operator.Stamped[T]) operator.Stamped[U] {
		return operator.Stamped[U]{At: r.At, Value: wrap(r.Value)}
	})
	side.outlet.node.infallible().Name = "side of " + c.Table
	return side
}
