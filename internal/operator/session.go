package operator

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/ops"
)

// Sessions keeps each key's sessions in order, and emits each when it closes.
type Sessions[K comparable, T, A any] struct {
	Gap  time.Duration
	Agg  ops.Aggregator[T, A]
	Accs *batch.Codec[A]
	// Records is needed if Agg has no Merge: sessions that grow together are then computed afresh.
	Records *batch.Codec[T]
}

// Funcs returns the functions for [Timed].
func (s Sessions[K, T, A]) Funcs() TimedFuncs[K, T, []ops.Session[A], ops.Result[A]] {
	s.Agg = s.Agg.Complete()
	return TimedFuncs[K, T, []ops.Session[A], ops.Result[A]]{Record: s.record, Alarm: s.alarm, Settle: s.settle}
}

func (s Sessions[K, T, A]) record(_ context.Context, cell *TimedCell[K, []ops.Session[A]], record T, _ func(ops.Result[A])) (err error) {
	at, all := time.UnixMicro(cell.At).UTC(), cell.Value
	joined := ops.Session[A]{Window: batch.Window{Start: at, End: at.Add(s.Gap)}}
	from := sort.Search(len(all), func(i int) bool { return all[i].Window.End.After(at) })
	to := sort.Search(len(all), func(i int) bool { return !all[i].Window.Start.Before(joined.Window.End) })
	// Before the frontier a record might belong to a session that is gone, unless it lies within one that is kept.
	frontier := cell.Tick.Before[coordinator.Expiring]
	if cell.At < frontier && (from == to || all[from].Window.Start.After(at) || all[from].Window.End.UnixMicro() <= frontier) {
		return ErrLate
	}
	if joined.Value, err = s.Agg.Init(record); err != nil {
		return err
	}
	for i := from; i < to; i++ {
		if err := s.absorb(&joined, all[i]); err != nil {
			return err
		}
	}
	if s.Agg.Merge == nil {
		encoded, err := s.Records.Append(batch.AppendTime(nil, cell.At), &record)
		if joined.Records = append(joined.Records, encoded); err != nil {
			return err
		}
	}
	cell.Value, cell.Exists, cell.Set = slices.Replace(all, from, to, joined), true, true
	return nil
}

func (s Sessions[K, T, A]) absorb(into *ops.Session[A], other ops.Session[A]) (err error) {
	into.Window.Start = slices.MinFunc([]time.Time{into.Window.Start, other.Window.Start}, time.Time.Compare)
	into.Window.End = slices.MaxFunc([]time.Time{into.Window.End, other.Window.End}, time.Time.Compare)
	if into.Replaces = append(into.Replaces, other.Replaces...); other.Closed {
		emitted, err := copyOf(s.Accs, other.Value)
		if into.Replaces = append(into.Replaces, ops.Replaced[A]{Window: other.Window, Value: emitted}); err != nil {
			return err
		}
	}
	if s.Agg.Merge == nil {
		if into.Records == nil {
			into.Records = other.Records
		} else {
			into.Records = append(into.Records, other.Records...)
		}
		return nil
	}
	if into.Value, err = s.Agg.Merge(other.Value, into.Value); err != nil {
		return errors.New(err.Error()) // It is no fault of the record in hand.
	}
	return nil
}

// copyOf returns a value that shares no memory with one that may be changed in place.
func copyOf[V any](codec *batch.Codec[V], value V) (copied V, _ error) {
	encoded, err := codec.Append(nil, &value)
	if err != nil {
		return copied, err
	}
	err = codec.Decode(encoded, &copied)
	return copied, err
}

func (s Sessions[K, T, A]) settle(cell *TimedCell[K, []ops.Session[A]]) (err error) {
	for i := range cell.Value {
		if session := &cell.Value[i]; s.Agg.Merge == nil && !session.Closed && err == nil {
			session.Value, err = s.reduce(session.Records)
		}
	}
	s.arm(cell)
	return err
}

// reduce takes the records in the order of their times, so that it does not matter how they arrived.
func (s Sessions[K, T, A]) reduce(records [][]byte) (acc A, err error) {
	slices.SortStableFunc(records, func(a, b []byte) int { return bytes.Compare(a[:8], b[:8]) })
	for i := 0; i < len(records) && err == nil; i++ {
		var record T
		switch err = s.Records.Decode(records[i][8:], &record); {
		case err != nil:
		case i == 0:
			acc, err = s.Agg.Init(record)
		default:
			acc, err = s.Agg.Add(acc, record)
		}
	}
	return acc, err
}

func (s Sessions[K, T, A]) arm(cell *TimedCell[K, []ops.Session[A]]) {
	cell.Alarms, cell.Exists = noAlarms, len(cell.Value) > 0
	for _, session := range cell.Value {
		if end := session.Window.End.UnixMicro(); !session.Closed {
			cell.Alarms[coordinator.Closing] = min(cell.Alarms[coordinator.Closing], end)
		} else {
			cell.Alarms[coordinator.Expiring] = min(cell.Alarms[coordinator.Expiring], end)
		}
	}
}

func (s Sessions[K, T, A]) alarm(_ context.Context, cell *TimedCell[K, []ops.Session[A]], queue int, emit func(ops.Result[A])) (err error) {
	due := func(session ops.Session[A]) bool { return session.Window.End.UnixMicro() <= cell.Due }
	if queue == coordinator.Expiring {
		cell.Value = slices.DeleteFunc(cell.Value, func(session ops.Session[A]) bool { return session.Closed && due(session) })
	}
	for i := range cell.Value {
		if session := &cell.Value[i]; queue == coordinator.Closing && !session.Closed && due(*session) {
			value, failed := copyOf(s.Accs, session.Value)
			emit(ops.Result[A]{Window: session.Window, Value: value, Replaces: session.Replaces})
			session.Closed, session.Replaces, err = true, nil, cmp.Or(err, failed)
		}
	}
	s.arm(cell)
	return err
}
