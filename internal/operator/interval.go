package operator

import (
	"context"
	"time"

	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/ops"
)

// Partner is a record of an interval join, while others may yet meet it.
type Partner[T any] struct {
	Record T
	// Unmatched says that it is to be emitted alone unless a partner comes. Only a record of an outer side is.
	Unmatched bool `json:",omitempty"`
	// Alone says that it has been. If a drain did that, a partner may come after all.
	Alone bool `json:",omitempty"`
}

// IntervalJoin pairs each left record with the right ones from a time before it to a time after it.
// Left and Right are timelines of [Partner]s.
//
// A key's closing alarm is not after the time at which its first unmatched record is known to stay alone. So the
// alarm goes on from its own time, and no record is looked at twice.
type IntervalJoin[K comparable, L, R any] struct {
	Before, After time.Duration
	ops.JoinKind
	Left, Right *Collection
}

// joinSide is one key's records of one side.
type joinSide[T any] struct {
	timeline[Partner[T]]
	// reach is how far after a record its partners can be.
	reach int64
	outer bool
}

// Funcs returns the functions for [Timed]. A record is one side of a Joined.
func (j IntervalJoin[K, L, R]) Funcs() TimedFuncs[K, ops.Joined[L, R], Waiting[L, R], ops.Joined[L, R]] {
	return TimedFuncs[K, ops.Joined[L, R], Waiting[L, R], ops.Joined[L, R]]{Record: j.record, Alarm: j.alarm}
}

func (j IntervalJoin[K, L, R]) sides(cell *Cell[K, Waiting[L, R]]) (left joinSide[L], right joinSide[R]) {
	left = joinSide[L]{timelineOf[Partner[L]](&cell.CellState, j.Left), j.After.Microseconds(), j.KeepLeft}
	right = joinSide[R]{timelineOf[Partner[R]](&cell.CellState, j.Right), j.Before.Microseconds(), j.KeepRight}
	if cell.Exists {
		left.migrate(&cell.CellState, cell.Value.Left)
		right.migrate(&cell.CellState, cell.Value.Right)
		cell.Exists = false
	}
	return left, right
}

func (s joinSide[T]) migrate(cell *CellState, waiters []Waiter[T]) {
	for _, w := range waiters {
		s.keep(cell, w.At, Partner[T]{Record: w.Value, Unmatched: s.outer && !w.Done})
	}
}

func (j IntervalJoin[K, L, R]) record(
	_ context.Context, cell *Cell[K, Waiting[L, R]], r ops.Joined[L, R], emit func(ops.Joined[L, R]),
) error {
	if cell.At < cell.Tick.Before[eventtime.Closing] { // Its partners may be gone.
		return cell.Late()
	}
	left, right := j.sides(cell)
	var met, wasAlone bool
	if r.HasLeft {
		met, wasAlone = right.meet(cell.At-right.reach, cell.At+left.reach, func(right R) { emit(Both(r.Left, right)) })
		left.keep(&cell.CellState, cell.At, Partner[L]{Record: r.Left, Unmatched: left.outer && !met})
	} else {
		met, wasAlone = left.meet(cell.At-left.reach, cell.At+right.reach, func(left L) { emit(Both(left, r.Right)) })
		right.keep(&cell.CellState, cell.At, Partner[R]{Record: r.Right, Unmatched: right.outer && !met})
	}
	if wasAlone {
		return cell.Late()
	}
	return nil
}

// Both returns the row of two records that have met.
func Both[L, R any](left L, right R) ops.Joined[L, R] {
	return ops.Joined[L, R]{Left: left, Right: right, HasLeft: true, HasRight: true}
}

func (s joinSide[T]) meet(from, to int64, pair func(T)) (met, wasAlone bool) {
	s.each(from, to+1, func(key []byte, p Partner[T]) {
		pair(p.Record)
		met = true
		wasAlone = wasAlone || p.Alone
		if p.Unmatched {
			s.replace(key, Partner[T]{Record: p.Record})
		}
	})
	return met, wasAlone
}

// keep has a record emitted if it stays alone, and dropped, once the watermark is past its partners.
func (s joinSide[T]) keep(cell *CellState, at int64, p Partner[T]) {
	s.add(at, p)
	cell.ringBy(eventtime.Expiring, at+s.reach+1)
	if p.Unmatched {
		cell.ringBy(eventtime.Closing, at+s.reach+1)
	}
}

func (j IntervalJoin[K, L, R]) alarm(_ context.Context, cell *Cell[K, Waiting[L, R]], queue int, emit func(ops.Joined[L, R])) error {
	left, right := j.sides(cell)
	cell.Alarms[queue] = eventtime.Never // A migration sets it.
	left.giveUp(&cell.CellState, queue, func(left L) { emit(ops.Joined[L, R]{Left: left, HasLeft: true}) })
	right.giveUp(&cell.CellState, queue, func(right R) { emit(ops.Joined[L, R]{Right: right, HasRight: true}) })
	return nil
}

func (s joinSide[T]) giveUp(cell *CellState, queue int, alone func(T)) {
	from, until := cell.At-s.reach-1, cell.Due-s.reach
	if s.outer {
		s.each(from, until, func(key []byte, p Partner[T]) {
			if p.Unmatched {
				alone(p.Record)
			}
			if p.Unmatched && queue == eventtime.Closing && cell.Tick.Final {
				s.replace(key, Partner[T]{Record: p.Record, Alone: true})
			}
		})
	}
	// Unless a drain has rung the alarm early, no partner can come any more.
	s.dropBefore(eventtime.Before(cell.passed(), time.Duration(s.reach)*time.Microsecond))
	if next, ok := s.next(until); ok && (s.outer || queue == eventtime.Expiring) {
		cell.ringBy(queue, next+s.reach+1)
	}
}
