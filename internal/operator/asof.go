package operator

import (
	"bytes"
	"context"

	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/paged"
	"github.com/tine/tine/ops"
)

// AsOfJoin gives each left record the last right one that is not later, once the watermark has passed it.
// Left and Right are timelines of those. Drained has the times of the left records that a drain has emitted before
// that, to tell whether a right one has missed them.
type AsOfJoin[K comparable, L, R any] struct{ Left, Right, Drained *Collection }

// Funcs returns the functions for [Timed]. A record is one side of a Joined.
func (j AsOfJoin[K, L, R]) Funcs() TimedFuncs[K, ops.Joined[L, R], Waiting[L, R], ops.Joined[L, R]] {
	return TimedFuncs[K, ops.Joined[L, R], Waiting[L, R], ops.Joined[L, R]]{Record: j.record, Alarm: j.alarm, Settle: j.arm}
}

func (j AsOfJoin[K, L, R]) open(cell *Cell[K, Waiting[L, R]]) (left timeline[L], right timeline[R], drained timeline[bool]) {
	left = timelineOf[L](&cell.CellState, j.Left)
	right = timelineOf[R](&cell.CellState, j.Right)
	drained = timelineOf[bool](&cell.CellState, j.Drained)
	if !cell.Exists {
		return left, right, drained
	}
	for _, w := range cell.Value.Left {
		if w.Done {
			drained.add(w.At, true)
		} else {
			left.add(w.At, w.Value)
		}
	}
	for _, w := range cell.Value.Right {
		right.add(w.At, w.Value)
	}
	cell.Exists = false
	return left, right, drained
}

func (j AsOfJoin[K, L, R]) record(_ context.Context, cell *Cell[K, Waiting[L, R]], r ops.Joined[L, R], _ func(ops.Joined[L, R])) error {
	left, right, drained := j.open(cell)
	late := cell.At < cell.Tick.Before[eventtime.Closing]
	switch {
	case r.HasRight: // However late, it holds for the records to come.
		_, missed := drained.next(cell.At)
		late = late || missed
		right.add(cell.At, r.Right)
	case !late:
		left.add(cell.At, r.Left)
	}
	if late {
		return cell.Late()
	}
	return nil
}

func (j AsOfJoin[K, L, R]) arm(cell *Cell[K, Waiting[L, R]]) {
	left, right, drained := j.open(cell)
	armAsOf(&cell.CellState, left.moments, right.moments, drained.moments)
}

func armAsOf(cell *CellState, left, right, drained moments) {
	cell.Alarms = noAlarms
	if at, ok := left.next(eventtime.Dawn); ok {
		cell.ringBy(eventtime.Closing, at+1)
	}
	if at, ok := drained.next(eventtime.Dawn); ok {
		cell.ringBy(eventtime.Expiring, at+1)
	}
	if right.entries.Len() > 1 { // The first is of no more use once the second holds.
		first, _ := right.entries.edge(nil, nil, false)
		second, _ := right.entries.edge(paged.After(first), nil, false)
		cell.ringBy(eventtime.Expiring, timeOf(second)+1)
	}
}

func (j AsOfJoin[K, L, R]) alarm(_ context.Context, cell *Cell[K, Waiting[L, R]], queue int, emit func(ops.Joined[L, R])) error {
	left, right, drained := j.open(cell)
	left.each(eventtime.Dawn, cell.Due, func(key []byte, record L) {
		at := timeOf(key)
		joined := ops.Joined[L, R]{Left: record, HasLeft: true}
		if _, value := right.last(at + 1); value != nil {
			joined = Both(record, *(*R)(right.entries.shared(value)))
		}
		emit(joined)
		if at >= cell.passed() {
			drained.add(at, true)
		}
	})
	left.dropBefore(cell.Due)
	drained.dropBefore(cell.passed())
	if holds, _ := right.last(cell.Due); queue == eventtime.Expiring && holds != nil {
		right.entries.DeleteRange(nil, bytes.Clone(holds))
	}
	j.arm(cell)
	return nil
}
