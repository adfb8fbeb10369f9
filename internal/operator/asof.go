package operator

import (
	"context"

	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/ops"
)

// AsOfJoin gives each left record the last right one that is not later, once the watermark has passed it.
// A left record that a drain emits before that is kept until then, to tell whether a right one has missed it.
type AsOfJoin[K comparable, L, R any] struct{}

// Funcs returns the functions for [Timed]. A record is one side of a Joined.
func (j AsOfJoin[K, L, R]) Funcs() TimedFuncs[K, ops.Joined[L, R], Waiting[L, R], ops.Joined[L, R]] {
	return TimedFuncs[K, ops.Joined[L, R], Waiting[L, R], ops.Joined[L, R]]{Record: j.record, Alarm: j.alarm, Settle: j.arm}
}

func (AsOfJoin[K, L, R]) record(_ context.Context, cell *Cell[K, Waiting[L, R]], r ops.Joined[L, R], _ func(ops.Joined[L, R])) error {
	w := &cell.Value
	late := cell.At < cell.Tick.Before[eventtime.Closing]
	switch {
	case r.HasRight: // However late, it holds for the records to come.
		for _, left := range w.Left[after(w.Left, cell.At-1):] {
			late = late || left.Done
		}
		w.Right = insert(w.Right, Waiter[R]{At: cell.At, Value: r.Right})
	case !late:
		w.Left = insert(w.Left, Waiter[L]{At: cell.At, Value: r.Left})
	}
	cell.Exists = true
	if late {
		return cell.Late()
	}
	return nil
}

func (AsOfJoin[K, L, R]) arm(cell *Cell[K, Waiting[L, R]]) {
	w := &cell.Value
	cell.Alarms = noAlarms
	cell.Exists = len(w.Left)+len(w.Right) > 0
	armSide(&cell.Alarms, w.Left, 0, true)
	if len(w.Right) > 1 {
		cell.Alarms[eventtime.Expiring] = min(cell.Alarms[eventtime.Expiring], w.Right[1].At+1)
	}
}

func (j AsOfJoin[K, L, R]) alarm(_ context.Context, cell *Cell[K, Waiting[L, R]], queue int, emit func(ops.Joined[L, R])) error {
	w := &cell.Value
	for i, left := range w.Left[:after(w.Left, cell.Due-1)] {
		if left.Done {
			continue
		}
		joined := ops.Joined[L, R]{Left: left.Value, HasLeft: true}
		if n := after(w.Right, left.At); n > 0 {
			joined = both(left.Value, w.Right[n-1].Value)
		}
		emit(joined)
		w.Left[i].Done = true
	}
	if passed := min(cell.Due, cell.Tick.After[eventtime.Closing]); passed != eventtime.Dawn {
		w.Left = w.Left[after(w.Left, passed-1):]
	}
	if queue == eventtime.Expiring {
		w.Right = w.Right[max(0, after(w.Right, cell.Due-1)-1):]
	}
	j.arm(cell)
	return nil
}
