package operator

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/ops"
)

// Waiting is what a join over time holds of a key, each side in the order of time.
type Waiting[L, R any] struct {
	Left  []Waiter[L]
	Right []Waiter[R]
}

// Waiter is a record that may yet get a partner. Done says that it has been emitted, with one or without.
type Waiter[T any] struct {
	At    int64
	Value T
	Done  bool
}

// after returns the index of the first record that is later than a time.
func after[T any](side []Waiter[T], at int64) int {
	return sort.Search(len(side), func(i int) bool { return side[i].At > at })
}

func insert[T any](side []Waiter[T], w Waiter[T]) []Waiter[T] {
	return slices.Insert(side, after(side, w.At), w)
}

// IntervalJoin pairs each left record with the right ones from a time before it to a time after it.
type IntervalJoin[K comparable, L, R any] struct {
	Before, After time.Duration
	ops.JoinKind
}

// Funcs returns the functions for [Timed]. A record is one side of a Joined.
func (j IntervalJoin[K, L, R]) Funcs() TimedFuncs[K, ops.Joined[L, R], Waiting[L, R], ops.Joined[L, R]] {
	return TimedFuncs[K, ops.Joined[L, R], Waiting[L, R], ops.Joined[L, R]]{Record: j.record, Alarm: j.alarm, Settle: j.arm}
}

func (j IntervalJoin[K, L, R]) record(_ context.Context, cell *TimedCell[K, Waiting[L, R]], r ops.Joined[L, R], emit func(ops.Joined[L, R])) error {
	if cell.At < cell.Tick.Before[coordinator.Closing] { // Its partners may be gone.
		return ErrLate
	}
	w, before, after := &cell.Value, j.Before.Microseconds(), j.After.Microseconds()
	if r.HasLeft {
		met := meet(w.Right, cell.At-before, cell.At+after, func(right R) { emit(both(r.Left, right)) })
		w.Left = insert(w.Left, Waiter[L]{cell.At, r.Left, met})
	} else {
		met := meet(w.Left, cell.At-after, cell.At+before, func(left L) { emit(both(left, r.Right)) })
		w.Right = insert(w.Right, Waiter[R]{cell.At, r.Right, met})
	}
	cell.Exists = true
	return nil
}

func both[L, R any](left L, right R) ops.Joined[L, R] {
	return ops.Joined[L, R]{Left: left, Right: right, HasLeft: true, HasRight: true}
}

func meet[T any](side []Waiter[T], from, to int64, pair func(T)) (met bool) {
	for i := after(side, from-1); i < len(side) && side[i].At <= to; i++ {
		pair(side[i].Value)
		side[i].Done, met = true, true
	}
	return met
}

// arm has the records that are alone emitted, and all dropped, once the watermark is past their partners.
func (j IntervalJoin[K, L, R]) arm(cell *TimedCell[K, Waiting[L, R]]) error {
	cell.Alarms, cell.Exists = noAlarms, len(cell.Value.Left)+len(cell.Value.Right) > 0
	armSide(&cell.Alarms, cell.Value.Left, j.After, j.KeepLeft)
	armSide(&cell.Alarms, cell.Value.Right, j.Before, j.KeepRight)
	return nil
}

func armSide[T any](alarms *Alarms, side []Waiter[T], reach time.Duration, outer bool) {
	for _, w := range side {
		queue := coordinator.Expiring
		if outer && !w.Done {
			queue = coordinator.Closing
		}
		alarms[queue] = min(alarms[queue], w.At+reach.Microseconds()+1)
	}
}

func (j IntervalJoin[K, L, R]) alarm(_ context.Context, cell *TimedCell[K, Waiting[L, R]], queue int, emit func(ops.Joined[L, R])) error {
	w := &cell.Value
	w.Left = giveUp(w.Left, queue, cell.Due, j.After, j.KeepLeft, func(left L) { emit(ops.Joined[L, R]{Left: left, HasLeft: true}) })
	w.Right = giveUp(w.Right, queue, cell.Due, j.Before, j.KeepRight, func(right R) { emit(ops.Joined[L, R]{Right: right, HasRight: true}) })
	return j.arm(cell)
}

func giveUp[T any](side []Waiter[T], queue int, due int64, reach time.Duration, outer bool, alone func(T)) []Waiter[T] {
	past := sort.Search(len(side), func(i int) bool { return side[i].At+reach.Microseconds() >= due })
	for i, w := range side[:past] {
		if outer && !w.Done {
			alone(w.Value)
			side[i].Done = true
		}
	}
	if queue == coordinator.Expiring {
		return side[past:]
	}
	return side
}

// AsOfJoin gives each left record the last right one that is not later, once the watermark has passed it.
func AsOfJoin[K comparable, L, R any]() TimedFuncs[K, ops.Joined[L, R], Waiting[L, R], ops.Joined[L, R]] {
	type cell = TimedCell[K, Waiting[L, R]]
	arm := func(c *cell) error {
		if c.Alarms, c.Exists = noAlarms, len(c.Value.Left)+len(c.Value.Right) > 0; len(c.Value.Left) > 0 {
			c.Alarms[coordinator.Closing] = c.Value.Left[0].At + 1
		}
		if len(c.Value.Right) > 1 {
			c.Alarms[coordinator.Expiring] = c.Value.Right[1].At + 1
		}
		return nil
	}
	return TimedFuncs[K, ops.Joined[L, R], Waiting[L, R], ops.Joined[L, R]]{
		Settle: arm,
		Record: func(_ context.Context, c *cell, r ops.Joined[L, R], _ func(ops.Joined[L, R])) error {
			switch c.Exists = true; {
			case r.HasRight: // However late, it holds for the records to come.
				c.Value.Right = insert(c.Value.Right, Waiter[R]{At: c.At, Value: r.Right})
			case c.At < c.Tick.Before[coordinator.Closing]:
				return ErrLate
			default:
				c.Value.Left = insert(c.Value.Left, Waiter[L]{At: c.At, Value: r.Left})
			}
			return nil
		},
		Alarm: func(_ context.Context, c *cell, queue int, emit func(ops.Joined[L, R])) error {
			w := &c.Value
			for ; len(w.Left) > 0 && w.Left[0].At < c.Due; w.Left = w.Left[1:] {
				if i := after(w.Right, w.Left[0].At); i > 0 {
					emit(both(w.Left[0].Value, w.Right[i-1].Value))
				} else {
					emit(ops.Joined[L, R]{Left: w.Left[0].Value, HasLeft: true})
				}
			}
			if queue == coordinator.Expiring {
				w.Right = w.Right[max(0, after(w.Right, c.Due-1)-1):]
			}
			return arm(c)
		},
	}
}
