package operator

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sort"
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
	// Records is needed if Agg has no Merge: sessions that grow together are then computed afresh.
	Records *codec.Codec[T]
}

// Funcs returns the functions for [Timed].
func (s Sessions[K, T, A]) Funcs() TimedFuncs[K, T, []ops.Session[A], ops.Result[A]] {
	s.Agg = s.Agg.Complete()
	return TimedFuncs[K, T, []ops.Session[A], ops.Result[A]]{Record: s.record, Alarm: s.alarm, Settle: s.arm}
}

func (s Sessions[K, T, A]) record(_ context.Context, cell *Cell[K, []ops.Session[A]], record T, _ func(ops.Result[A])) (err error) {
	at := time.UnixMicro(cell.At).UTC()
	all := cell.Value
	joined := ops.Session[A]{Window: batch.Window{Start: at, End: at.Add(s.Gap)}}
	from := sort.Search(len(all), func(i int) bool { return all[i].Window.End.After(at) })
	to := sort.Search(len(all), func(i int) bool { return !all[i].Window.Start.Before(joined.Window.End) })
	frontier := cell.Tick.Before[eventtime.Expiring]
	horizon := s.horizon(cell)
	if cell.At < horizon || from == to && joined.Window.End.UnixMicro() <= frontier {
		return cell.Late()
	}
	if s.Agg.Merge != nil {
		joined.Value, err = s.Agg.Init(record)
	}
	for i := from; i < to && err == nil; i++ {
		err = s.absorb(&joined, all[i])
	}
	if err == nil && s.Agg.Merge == nil {
		err = s.reduce(&joined, all, all[from:to], record)
	}
	if err != nil {
		return err
	}
	cell.Value = slices.Replace(all, from, to, joined)
	cell.Horizon = horizon
	cell.Exists, cell.Set = true, true
	return nil
}

func (s Sessions[K, T, A]) horizon(cell *Cell[K, []ops.Session[A]]) int64 {
	frontier := cell.Tick.Before[eventtime.Expiring]
	switch {
	case cell.Horizon != eventtime.Never:
		return cell.Horizon
	case len(cell.Value) > 0: // Format 1 has no horizons.
		return min(frontier, cell.Value[0].Window.Start.UnixMicro())
	}
	return eventtime.Before(frontier, s.Gap)
}

func (s Sessions[K, T, A]) absorb(into *ops.Session[A], other ops.Session[A]) (err error) {
	into.Window.Start = slices.MinFunc([]time.Time{into.Window.Start, other.Window.Start}, time.Time.Compare)
	into.Window.End = slices.MaxFunc([]time.Time{into.Window.End, other.Window.End}, time.Time.Compare)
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

// reduce gives a session with no Merge the records of the parts that it is made of, and one more.
// A stored record begins with a number that is above those of all the key's earlier records.
func (s Sessions[K, T, A]) reduce(joined *ops.Session[A], all, parts []ops.Session[A], record T) error {
	var number int64
	for _, session := range all {
		number = max(number, codec.ReadTime(session.Records[len(session.Records)-1])+1)
	}
	encoded, err := s.Records.Append(codec.AppendTime(nil, number), &record)
	if err != nil {
		return err
	}
	started := len(parts) == 1
	add := func(record T) (err error) {
		if started {
			joined.Value, err = s.Agg.Add(joined.Value, record)
		} else {
			joined.Value, err = s.Agg.Init(record)
		}
		started = true
		return err
	}
	if len(parts) == 1 {
		joined.Records = parts[0].Records
		joined.Value = parts[0].Value
	} else {
		for _, part := range parts {
			joined.Records = append(joined.Records, part.Records...)
		}
		slices.SortStableFunc(joined.Records, func(a, b []byte) int { return bytes.Compare(a[:8], b[:8]) })
		for _, stored := range joined.Records {
			var earlier T
			if err = s.Records.Decode(stored[8:], &earlier); err == nil {
				err = add(earlier)
			}
			if err != nil {
				return err
			}
		}
	}
	err = add(record)
	joined.Records = append(joined.Records, encoded)
	return err
}

func (s Sessions[K, T, A]) arm(cell *Cell[K, []ops.Session[A]]) {
	cell.Alarms = noAlarms
	cell.Hold = NoHold
	cell.Exists = len(cell.Value) > 0
	for _, session := range cell.Value {
		queue := eventtime.Closing
		end := session.Window.End.UnixMicro()
		if session.Closed {
			queue = eventtime.Expiring
		}
		cell.Alarms[queue] = min(cell.Alarms[queue], end)
		// One that a drain has closed may yet grow.
		if !session.Closed || end > cell.Tick.After[eventtime.Closing] {
			cell.Hold = Hold{At: min(cell.Hold.At, session.Window.Start.UnixMicro()), Until: end}
		}
	}
	if !cell.Exists && cell.Horizon != eventtime.Never {
		cell.Alarms[eventtime.Expiring] = cell.Horizon + s.Gap.Microseconds()
	}
}

func (s Sessions[K, T, A]) alarm(_ context.Context, cell *Cell[K, []ops.Session[A]], queue int, emit func(ops.Result[A])) (err error) {
	due := func(session ops.Session[A]) bool { return session.Window.End.UnixMicro() <= cell.Due }
	if queue == eventtime.Expiring {
		if len(cell.Value) == 0 {
			return nil // The horizon's time is up.
		}
		for len(cell.Value) > 0 && cell.Value[0].Closed && due(cell.Value[0]) {
			cell.Horizon = cell.Value[0].Window.End.UnixMicro()
			cell.Value = cell.Value[1:]
		}
	}
	for i := range cell.Value {
		if session := &cell.Value[i]; queue == eventtime.Closing && !session.Closed && due(*session) {
			value, failed := copyOf(s.Accs, session.Value)
			emit(ops.Result[A]{Window: session.Window, Value: value, Replaces: session.Replaces})
			session.Closed = true
			session.Replaces = nil
			err = cmp.Or(err, failed)
		}
	}
	s.arm(cell)
	return err
}
