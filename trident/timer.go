package trident

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
)

func stamped[K comparable, T any](c *timed, s Grouped[K, T], clock Clock[T]) Grouped[K, operator.Stamped[T]] {
	return streamOf[Pair[K, operator.Stamped[T]]](stampWith(c, s, clock, graph.Node{KeepsKey: true}, operator.Stamp[K, T]), operator.Main)
}

// withAlarms adds the step behind all keyed state that has timers.
func withAlarms[K comparable, T, V, U any](
	c *timed, s Grouped[K, operator.Stamped[T]], what string, funcs operator.TimedFuncs[K, T, V, U],
) (out Grouped[K, U], late Grouped[K, T], table Table[K, V]) {
	table = newTable[K, V](c.Topology, c.Table)
	n := c.add(tableNode(table.stored.Name), operator.Timed(table.stored, funcs), graph.ByKey, s.outlet)
	n.fallible = true
	table.outlet.node = n
	c.drive(n, what)
	return streamOf[Pair[K, U]](n, operator.Main), streamOf[Pair[K, T]](n, operator.Late), table
}

// TimedState is a key's [State] with its one timer, during a call of an [EachWithTimer] function.
type TimedState[K comparable, V any] struct{ State[K, V] }

// Time returns the time of the current record, or the time for which the timer was set.
func (s TimedState[K, V]) Time() time.Time { return time.UnixMicro(s.cell.At).UTC() }

// SetTimer replaces the key's timer. One that is already due fires before the key's next
// record, or on processing time after the batch's records.
// It panics for a time that is zero, or over 7,000 years away.
func (s TimedState[K, V]) SetTimer(at time.Time) {
	micros, err := operator.Micros(at)
	if err != nil {
		panic(err)
	}
	s.cell.Alarms[eventtime.Expiring] = micros
	s.cell.Hold = operator.Hold{At: min(s.cell.At, micros), Until: eventtime.Never}
}

// ClearTimer removes the key's timer. Deleting the value does not.
func (s TimedState[K, V]) ClearTimer() { s.cell.Alarms[eventtime.Expiring] = eventtime.Never }

// Timer returns the time for which the key's timer is set, if it is.
func (s TimedState[K, V]) Timer() (time.Time, bool) {
	if at := s.cell.Alarms[eventtime.Expiring]; at != eventtime.Never {
		return time.UnixMicro(at).UTC(), true
	}
	return time.Time{}, false
}

// EachWithTimer is [EachWithState] with a timer for each key. onTimer is called exactly once
// when the clock has reached it, also on a quiet stream. Its error fails the attempt, and is
// never a dead letter. A drain leaves timers that are not due.
//
// On event time, calls come in the same order however the input is cut into batches. Each
// partition's records come in source order, and partitions are merged by time: a record waits,
// in the store, for partitions that are behind it. A timer fires before the first record that
// takes the watermark to it. The results of earlier windows, joins and timers come in order of time.
func EachWithTimer[K comparable, T, V, U any](s Grouped[K, T], name string, clock Clock[T],
	onRecord func(ctx context.Context, state TimedState[K, V], record T, emit func(U)) error,
	onTimer func(ctx context.Context, state TimedState[K, V], emit func(U)) error,
) (Grouped[K, U], Table[K, V]) {
	type cell = operator.Cell[K, V]
	c := &timed{Topology: s.outlet.owner(), Spec: eventtime.Spec{Table: name, Ordered: true}, passes: true}
	c.require(onRecord != nil && onTimer != nil, "a function of EachWithTimer")
	stateOf := func(c *cell) TimedState[K, V] { return TimedState[K, V]{State[K, V]{c}} }
	out, _, table := withAlarms(c, stamped(c, s, clock), "values with timers", operator.TimedFuncs[K, T, V, U]{
		Record: func(ctx context.Context, c *cell, record T, emit func(U)) error {
			return onRecord(ctx, stateOf(c), record, emit)
		},
		Alarm: func(ctx context.Context, c *cell, _ int, emit func(U)) error {
			err := onTimer(ctx, stateOf(c), emit)
			if err == nil && c.Alarms[eventtime.Expiring] <= c.At {
				return errors.New("its timer was set again, and for no later time, so it would fire without end")
			}
			return err
		},
		Interleaves: clock.kind == eventTime,
	})
	out.outlet.node.mixes = clock.kind == eventTime
	return out, table
}

// Dedup passes on a key's first record, and drops the others that are less than a time away
// from it. The name identifies its table. Records come in the order that [EachWithTimer] describes.
//
// On event time a key is remembered for twice that time, so any record that is less than that time
// behind the watermark is judged rightly. An older one is a bad record, unless the clock says [Clock.DropLate].
func Dedup[K comparable, T any](s Grouped[K, T], name string, clock Clock[T], within time.Duration) Grouped[K, T] {
	// It holds the times of the records that were passed on.
	type cell = operator.Cell[K, []int64]
	c := &timed{Topology: s.outlet.owner(), Spec: eventtime.Spec{Table: name, Ordered: true}, passes: true}
	reach := within.Microseconds()
	c.check(atLeast("the time", within, time.Millisecond))
	if clock.kind == eventTime {
		c.Keep = within
	}
	arm := func(c *cell) {
		c.Exists = len(c.Value) > 0
		if c.Exists {
			c.Alarms[eventtime.Expiring] = c.Value[0] + reach
		}
	}
	out, _, _ := withAlarms(c, stamped(c, s, clock), "keys that were seen", operator.TimedFuncs[K, T, []int64, T]{
		Record: func(_ context.Context, c *cell, record T, emit func(T)) error {
			if c.At < c.Tick.Before[eventtime.Expiring] { // The record that it repeats may be forgotten.
				return c.Late()
			}
			if i, _ := slices.BinarySearch(c.Value, c.At-reach+1); i == len(c.Value) || c.Value[i] >= c.At+reach {
				c.Value = slices.Insert(c.Value, i, c.At)
				emit(record)
			}
			arm(c)
			return nil
		},
		Alarm: func(_ context.Context, c *cell, _ int, _ func(T)) error {
			c.Value = slices.DeleteFunc(c.Value, func(at int64) bool { return at+reach <= c.Due })
			arm(c)
			return nil
		},
		DropsLate: func(T) bool { return clock.dropsLate },
	})
	return out
}

// ExpireAfter deletes each key that has not been updated for a time, by the leader's clock.
// It can be added to a table that has rows, which then expire only after their next update.
// A change of the time holds for stored rows too.
//
//go:noinline
func (t Table[K, V]) ExpireAfter(d time.Duration) Table[K, V] {
	t.outlet.expireAfter(t.stored.Name, d)
	return t
}

func (o outlet) expireAfter(table string, d time.Duration) {
	t := o.owner()
	n := o.node
	t.check(atLeast("the time", d, time.Millisecond))
	if n.timed {
		t.check(fmt.Errorf("table %s has timers already, so it cannot also expire", table))
		return
	}
	inner := n.spec
	n.timed = true
	n.spec = func(inputs int) operator.Spec { return operator.Expire(table, inner(inputs)) }
	t.clocks = append(t.clocks, &timed{Spec: eventtime.Spec{Table: table, Node: n.index, Keep: d}})
	if schema, ok := t.tables[table]; ok {
		schema.Expires = true
		t.tables[table] = schema
	}
}
