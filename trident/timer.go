package trident

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
)

func stamped[K comparable, T any](c *timed, s Grouped[K, T], clock Clock[T]) Grouped[K, operator.Stamped[T]] {
	return streamOf[Pair[K, operator.Stamped[T]]](stampWith(c, s, clock, graph.Node{KeepsKey: true}, operator.Stamp[K, T]), operator.Main)
}

// withAlarms adds the step behind all keyed state that has timers.
func withAlarms[K comparable, T, V, U any](
	c *timed, s Grouped[K, operator.Stamped[T]], what string, table *Table[K, V], with []*collection, funcs operator.TimedFuncs[K, T, V, U],
) (out Grouped[K, U], late Grouped[K, T]) {
	n := table.addStep(s.outlet, with)
	spec := operator.Timed(table.stored, funcs)
	n.spec = func(int) operator.Spec { return spec }
	c.drive(n, what)
	return streamOf[Pair[K, U]](n, operator.Main), streamOf[Pair[K, T]](n, operator.Late)
}

// TimedState is a key's [State] with its one timer, during a call of an [EachWithTimer] or [EachInOrder] function.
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
	with ...Collection[K],
) (Grouped[K, U], Table[K, V]) {
	c := &timed{Topology: s.outlet.owner(), Spec: eventtime.Spec{Table: name, Ordered: true}, passes: true}
	c.require(onRecord != nil && onTimer != nil, "a function of EachWithTimer")
	funcs := timerFuncs(onRecord, onTimer)
	funcs.Interleaves = clock.kind == eventTime
	in := stamped(c, s, clock)
	table := newTable[K, V](c.Topology, name)
	out, _ := withAlarms(c, in, "values with timers", &table, erased(with), funcs)
	out.outlet.node.mixes = clock.kind == eventTime
	return out, table
}

func timerFuncs[K comparable, T, V, U any](
	onRecord func(context.Context, TimedState[K, V], T, func(U)) error, onTimer func(context.Context, TimedState[K, V], func(U)) error,
) operator.TimedFuncs[K, T, V, U] {
	return operator.TimedFuncs[K, T, V, U]{
		Record: func(ctx context.Context, c *operator.Cell[K, V], record T, emit func(U)) error {
			return onRecord(ctx, TimedState[K, V]{State[K, V]{c}}, record, emit)
		},
		Alarm: func(ctx context.Context, c *operator.Cell[K, V], _ int, emit func(U)) error {
			if onTimer == nil {
				return batch.Errorf(batch.ErrInvalid, "a timer was set, and the step has no function for it")
			}
			err := onTimer(ctx, TimedState[K, V]{State[K, V]{c}}, emit)
			if err == nil && c.Alarms[eventtime.Expiring] <= c.At {
				return errors.New("its timer was set again, and for no later time, so it would fire without end")
			}
			return err
		},
	}
}

// InOrder is what [EachInOrder] makes.
type InOrder[K comparable, T, V, U any] struct {
	// Results has what the functions emit.
	Results Grouped[K, U]
	// Late has the records that came after their turn. If no step takes them they are bad records,
	// unless the clock says [Clock.DropLate].
	Late  Grouped[K, T]
	Table Table[K, V]
}

// EachInOrder is [EachWithTimer] with each key's records in the order of their event times, however they arrive. A
// record waits, in the store, until the watermark has passed it, so give the clock a Lag for the disorder that you
// expect. Records of one time come by partition, and then in source order. A timer fires before the records of its time.
// onTimer may be nil if no timer is set.
//
// A record that is behind the watermark is late. A drain gives the function all that waits, so after that a record is also
// late if it is earlier than one that its key has had.
func EachInOrder[K comparable, T, V, U any](s Grouped[K, T], name string, clock Clock[T],
	onRecord func(ctx context.Context, state TimedState[K, V], record T, emit func(U)) error,
	onTimer func(ctx context.Context, state TimedState[K, V], emit func(U)) error,
	with ...Collection[K],
) InOrder[K, T, V, U] {
	c := &timed{Topology: s.outlet.owner(), Spec: eventtime.Spec{Table: name, Ordered: true, ByTime: true}, passes: true}
	c.require(onRecord != nil, "the function of EachInOrder")
	if clock.kind == processingTime {
		c.check(errors.New("EachInOrder needs a clock on event time: on processing time, use EachWithTimer"))
	}
	valueCodec[T](c.Topology) // Nearly every record is stored for a while.
	funcs := timerFuncs(onRecord, onTimer)
	call := funcs.Record
	funcs.Record = func(ctx context.Context, cell *operator.Cell[K, V], record T, emit func(U)) error {
		if !cell.TakeTurn() {
			return cell.Late()
		}
		return call(ctx, cell, record, emit)
	}
	funcs.DropsLate = func(T) bool { return clock.dropsLate }
	funcs.Interleaves = true
	in := stamped(c, s, clock)
	result := InOrder[K, T, V, U]{Table: newTable[K, V](c.Topology, name)}
	result.Results, result.Late = withAlarms(c, in, "values of records in order", &result.Table, erased(with), funcs)
	result.Results.outlet.node.mixes = true
	return result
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
	in := stamped(c, s, clock)
	table := newTable[K, []int64](c.Topology, name)
	out, _ := withAlarms(c, in, "keys that were seen", &table, nil, operator.TimedFuncs[K, T, []int64, T]{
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

// ExpireAfter deletes each key that has not been updated for a time, by the leader's clock. The maps and lists
// that its step has for the key go with it, and a change to those is an update too.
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
	o.refuseDerived("ExpireAfter")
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
