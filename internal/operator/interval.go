package operator

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/tine/tine/internal/eventtime"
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
	// Alone says that it was emitted without. If a drain did that, a partner may come after all.
	Alone bool `json:",omitempty"`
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

func (j IntervalJoin[K, L, R]) record(
	_ context.Context, cell *Cell[K, Waiting[L, R]], r ops.Joined[L, R], emit func(ops.Joined[L, R]),
) error {
	if cell.At < cell.Tick.Before[eventtime.Closing] { // Its partners may be gone.
		return cell.Late()
	}
	w := &cell.Value
	before := j.Before.Microseconds()
	after := j.After.Microseconds()
	var met, wasAlone bool
	if r.HasLeft {
		met, wasAlone = meet(w.Right, cell.At-before, cell.At+after, func(right R) { emit(both(r.Left, right)) })
		w.Left = insert(w.Left, Waiter[L]{At: cell.At, Value: r.Left, Done: met})
	} else {
		met, wasAlone = meet(w.Left, cell.At-after, cell.At+before, func(left L) { emit(both(left, r.Right)) })
		w.Right = insert(w.Right, Waiter[R]{At: cell.At, Value: r.Right, Done: met})
	}
	cell.Exists = true
	if wasAlone {
		return cell.Late()
	}
	return nil
}

func both[L, R any](left L, right R) ops.Joined[L, R] {
	return ops.Joined[L, R]{Left: left, Right: right, HasLeft: true, HasRight: true}
}

func meet[T any](side []Waiter[T], from, to int64, pair func(T)) (met, wasAlone bool) {
	for i := after(side, from-1); i < len(side) && side[i].At <= to; i++ {
		pair(side[i].Value)
		side[i].Done = true
		met = true
		wasAlone = wasAlone || side[i].Alone
	}
	return met, wasAlone
}

// arm has the records that are alone emitted, and all dropped, once the watermark is past their partners.
func (j IntervalJoin[K, L, R]) arm(cell *Cell[K, Waiting[L, R]]) {
	cell.Alarms = noAlarms
	cell.Exists = len(cell.Value.Left)+len(cell.Value.Right) > 0
	armSide(&cell.Alarms, cell.Value.Left, j.After, j.KeepLeft)
	armSide(&cell.Alarms, cell.Value.Right, j.Before, j.KeepRight)
}

func armSide[T any](alarms *Alarms, side []Waiter[T], reach time.Duration, outer bool) {
	for _, w := range side {
		queue := eventtime.Expiring
		if outer && !w.Done {
			queue = eventtime.Closing
		}
		alarms[queue] = min(alarms[queue], w.At+reach.Microseconds()+1)
	}
}

func (j IntervalJoin[K, L, R]) alarm(_ context.Context, cell *Cell[K, Waiting[L, R]], queue int, emit func(ops.Joined[L, R])) error {
	w := &cell.Value
	w.Left = giveUp(w.Left, queue, cell.Due, j.After, j.KeepLeft, func(left L) { emit(ops.Joined[L, R]{Left: left, HasLeft: true}) })
	w.Right = giveUp(w.Right, queue, cell.Due, j.Before, j.KeepRight, func(right R) {
		emit(ops.Joined[L, R]{Right: right, HasRight: true})
	})
	j.arm(cell)
	return nil
}

func giveUp[T any](side []Waiter[T], queue int, due int64, reach time.Duration, outer bool, alone func(T)) []Waiter[T] {
	past := sort.Search(len(side), func(i int) bool { return side[i].At+reach.Microseconds() >= due })
	for i, w := range side[:past] {
		if outer && !w.Done {
			alone(w.Value)
			side[i].Done, side[i].Alone = true, true
		}
	}
	if queue == eventtime.Expiring {
		return side[past:]
	}
	return side
}
