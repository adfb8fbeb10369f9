package operator

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/ops"
)

// Sessions keeps each key's sessions in order, and emits each when it closes.
//
// A key's horizon is the end of its last session that has expired. A record before it might belong
// to that session, and so is late. The horizon outlasts the key's sessions by a gap. After that,
// any record that could belong to one of them is late anyway, since its own session has expired.
type Sessions[K comparable, T, A any] struct {
	Gap  time.Duration
	Agg  ops.Aggregator[T, A]
	Accs *codec.Codec[A]
	// Earlier has the sessions that are not in the row: see [sessionList].
	Earlier *Collection
	// Records is a timeline. It is needed if Agg has no Merge: sessions that grow together are then computed afresh.
	Records *Collection
}

// Funcs returns the functions for [Timed].
func (s Sessions[K, T, A]) Funcs() TimedFuncs[K, T, []ops.Session[A], ops.Result[A]] {
	s.Agg = s.Agg.Complete()
	return TimedFuncs[K, T, []ops.Session[A], ops.Result[A]]{Record: s.record, Alarm: s.alarm, Settle: s.arm}
}

// open also moves what format 1 has in the row to the collections.
func (s *Sessions[K, T, A]) open(cell *Cell[K, []ops.Session[A]]) sessionList[A] {
	list := sessionList[A]{&cell.Value, cell.Of(s.Earlier)}
	for i := 0; i < len(cell.Value) && cell.Value[i].Records != nil; i++ {
		records := moments{cell.Of(s.Records)}
		for _, stored := range cell.Value[i].Records {
			records.entries.decode(stored[8:])
			records.addValue(codec.ReadTime(stored))
		}
		cell.Value[i].Records = nil
	}
	list.trim()
	return list
}

func (s *Sessions[K, T, A]) record(_ context.Context, cell *Cell[K, []ops.Session[A]], record T, _ func(ops.Result[A])) (err error) {
	list := s.open(cell)
	end := cell.At + s.Gap.Microseconds()
	var room [2]ops.Session[A]
	parts := list.overlapping(room[:0], cell.At, end)
	horizon := s.horizon(cell, list)
	if cell.At < horizon || len(parts) == 0 && end <= cell.Tick.Before[eventtime.Expiring] {
		return cell.Late()
	}
	joined := ops.Session[A]{Window: batch.Window{Start: time.UnixMicro(cell.At).UTC(), End: time.UnixMicro(end).UTC()}}
	if s.Agg.Merge != nil {
		joined.Value, err = s.Agg.Init(record)
	}
	for i := 0; i < len(parts) && err == nil; i++ {
		list.remove(&parts[i])
		err = s.absorb(&joined, &parts[i])
	}
	if err == nil && s.Agg.Merge == nil {
		joined.Value, err = s.reduce(&cell.CellState, parts, record)
	}
	if err != nil {
		return err
	}
	list.add(joined)
	cell.Horizon = horizon
	cell.Exists, cell.Set = true, true
	return nil
}

func (s *Sessions[K, T, A]) horizon(cell *Cell[K, []ops.Session[A]], list sessionList[A]) int64 {
	if cell.Horizon != eventtime.Never {
		return cell.Horizon
	}
	frontier := cell.Tick.Before[eventtime.Expiring]
	if !cell.Exists {
		return eventtime.Before(frontier, s.Gap)
	}
	for _, closed := range []bool{false, true} { // Format 1 has no horizons.
		if first, ok := list.first(closed, eventtime.Dawn); ok {
			frontier = min(frontier, first.Window.Start.UnixMicro())
		}
	}
	return frontier
}

func (s *Sessions[K, T, A]) absorb(into, other *ops.Session[A]) (err error) {
	if other.Window.Start.Before(into.Window.Start) {
		into.Window.Start = other.Window.Start
	}
	if other.Window.End.After(into.Window.End) {
		into.Window.End = other.Window.End
	}
	into.Replaces = append(into.Replaces, other.Replaces...)
	if other.Closed {
		emitted, err := copyOf(s.Accs, other.Value)
		into.Replaces = append(into.Replaces, ops.Replaced[A]{Window: other.Window, Value: emitted})
		if err != nil {
			return err
		}
	}
	if s.Agg.Merge == nil {
		return nil
	}
	into.Value, err = s.Agg.Merge(other.Value, into.Value)
	return err
}

// copyOf returns a value that shares no memory with one that may be changed in place.
func copyOf[V any](codec *codec.Codec[V], value V) (copied V, _ error) {
	encoded, err := codec.Append(nil, &value)
	if err != nil {
		return copied, err
	}
	err = codec.Decode(encoded, &copied)
	return copied, err
}

// reduce stores a record, and returns the value of the session that it makes with some others.
func (s *Sessions[K, T, A]) reduce(cell *CellState, parts []ops.Session[A], record T) (acc A, err error) {
	records := timelineOf[T](cell, s.Records)
	records.add(cell.At, record)
	switch len(parts) {
	case 0:
		return s.Agg.Init(record)
	case 1:
		return s.Agg.Add(parts[0].Value, record)
	}
	for i, stored := range records.asTheyCame(parts[0].Window.Start.UnixMicro(), parts[len(parts)-1].Window.End.UnixMicro()) {
		records.entries.decode(stored.Value)
		if i == 0 {
			acc, err = s.Agg.Init(*(*T)(records.entries.Value))
		} else {
			acc, err = s.Agg.Add(acc, *(*T)(records.entries.Value))
		}
		if err != nil {
			break
		}
	}
	return acc, err
}

// asTheyCame returns the encoded records of a span, each with its number, in the order of those.
func (m moments) asTheyCame(from, until int64) (all []batch.Pair[int64, []byte]) {
	m.entries.walk(codec.AppendInt(nil, from), codec.AppendInt(nil, until), false, func(key, value []byte) bool {
		_, rest := codec.CutInt(key)
		n, _ := codec.CutInt(rest)
		all = append(all, batch.Pair[int64, []byte]{Key: n, Value: value})
		return true
	})
	slices.SortFunc(all, func(a, b batch.Pair[int64, []byte]) int { return cmp.Compare(a.Key, b.Key) })
	return all
}

func (s *Sessions[K, T, A]) arm(cell *Cell[K, []ops.Session[A]]) {
	list := s.open(cell)
	cell.Alarms = noAlarms
	cell.Hold = NoHold
	cell.Exists = len(cell.Value)+list.earlier.Len() > 0
	if open, ok := list.first(false, eventtime.Dawn); ok {
		cell.Alarms[eventtime.Closing] = open.Window.End.UnixMicro()
		cell.Hold.At = open.Window.Start.UnixMicro()
	}
	if closed, ok := list.first(true, eventtime.Dawn); ok {
		cell.Alarms[eventtime.Expiring] = closed.Window.End.UnixMicro()
	}
	// One that a drain has closed may yet grow.
	if drained, ok := list.first(true, cell.Tick.After[eventtime.Closing]); ok {
		cell.Hold.At = min(cell.Hold.At, drained.Window.Start.UnixMicro())
	}
	if cell.Hold.At != eventtime.Never && len(cell.Value) > 0 {
		cell.Hold.Until = cell.Value[len(cell.Value)-1].Window.End.UnixMicro()
	}
	if !cell.Exists && cell.Horizon != eventtime.Never {
		cell.Alarms[eventtime.Expiring] = cell.Horizon + s.Gap.Microseconds()
	}
}

func (s *Sessions[K, T, A]) alarm(_ context.Context, cell *Cell[K, []ops.Session[A]], queue int, emit func(ops.Result[A])) error {
	if !cell.Exists {
		return nil // The horizon's time is up.
	}
	list := s.open(cell)
	if queue == eventtime.Expiring {
		s.expire(cell, list)
	}
	for queue == eventtime.Closing {
		session, ok := list.first(false, eventtime.Dawn)
		if !ok || session.Window.End.UnixMicro() > cell.Due {
			break
		}
		value, err := copyOf(s.Accs, session.Value)
		if err != nil {
			return err
		}
		emit(ops.Result[A]{Window: session.Window, Value: value, Replaces: session.Replaces})
		list.remove(&session)
		session.Closed = true
		session.Replaces = nil
		list.add(session)
	}
	s.arm(cell)
	return nil
}

// expire drops the closed sessions that are due, up to the first that is open.
func (s *Sessions[K, T, A]) expire(cell *Cell[K, []ops.Session[A]], list sessionList[A]) {
	due := cell.Due
	if open, ok := list.first(false, eventtime.Dawn); ok {
		due = min(due, open.Window.Start.UnixMicro())
	}
	for {
		session, ok := list.first(true, eventtime.Dawn)
		if !ok || session.Window.End.UnixMicro() > due {
			return
		}
		list.remove(&session)
		cell.Horizon = session.Window.End.UnixMicro()
		if s.Records != nil {
			moments{cell.Of(s.Records)}.dropBefore(cell.Horizon)
		}
	}
}
