package operator

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/ops"
)

// WindowKey is the key of a window's row.
type WindowKey[K comparable] struct {
	Key    K
	Window batch.Window
}

// Windowing describes a table of windows. If they overlap and the aggregator has Merge, its
// rows are their slices, so that a record changes one row. Otherwise each row is a window.
type Windowing[K comparable, T, A any] struct {
	Table   Table[WindowKey[K], A]
	Windows ops.Windows
	// Zone, if set, gives the zone of each key's calendar, in place of that of Windows.
	Zone func(K) (*time.Location, error)
	Agg  ops.Aggregator[T, A]
	// Sliced says that the rows are slices.
	Sliced bool
}

// windowsOf returns a key's windows.
func (w *Windowing[K, T, A]) windowsOf(key K) (ops.Windows, error) {
	if w.Zone == nil {
		return w.Windows, nil
	}
	zone, err := w.Zone(key)
	if err != nil {
		return w.Windows, err
	}
	windows := w.Windows.In(zone)
	return windows, batch.Mark(batch.ErrInvalid, windows.Check())
}

// Assign is the step that gives each record the key of its row, or of each. A record is late if one
// of its windows has expired. Unless that makes it a bad record, it still counts in the others.
//
//go:noinline
func Assign[K comparable, T, A any](w Windowing[K, T, A], by Stamper[T]) Spec {
	type plain = batch.Pair[WindowKey[K], T]
	type stamped = batch.Pair[WindowKey[K], Stamped[T]]
	merges := w.Agg.Merge != nil
	out := TypeOf[plain]()
	if !merges { // Then their order matters.
		out = TypeOf[stamped]()
	}
	return stamp[K](by, out, func(s *Step, out *emitter) passStamped {
		all := assignments{like: assignment{step: s, table: w.Table.Name, windows: w.Windows, sliced: w.Sliced, dropsLate: by.DropsLate}}
		return func(record Record, at int64) (bool, error) {
			pair := (*batch.Pair[K, T])(record)
			a := &all.like
			if w.Zone != nil {
				windows, err := w.windowsOf(pair.Key)
				if err != nil {
					return false, err
				}
				a = all.of(windows)
			}
			for _, row := range a.rowsAt(at) {
				if merges {
					*(*plain)(out.add()) = plain{Key: WindowKey[K]{pair.Key, row}, Value: pair.Value}
				} else {
					*(*stamped)(out.add()) = stamped{Key: WindowKey[K]{pair.Key, row}, Value: Stamped[T]{at, pair.Value}}
				}
			}
			return a.late, a.refusal
		}
	})
}

// Close is the step that aggregates the rows, and emits each window's result when it closes.
//
// A window that has changed since it was last emitted has a timer at its end. So one rule
// gives the first result, a revision at once for a late record, and after a drain has closed
// a window early, a revision only if more has come.
//
//go:noinline
func Close[K comparable, T, A any](w Windowing[K, T, A]) Spec {
	var spec Spec
	var sequenced *Type
	if w.Agg.Merge != nil {
		spec = Combine(w.Table, w.Agg)
	} else {
		agg := w.Agg.Complete()
		sequenced = TypeOf[batch.Pair[WindowKey[K], Stamped[T]]]()
		spec = Reduce(w.Table, 0, ops.Aggregator[Stamped[T], A]{
			Init: func(r Stamped[T]) (A, error) { return agg.Init(r.Value) },
			Add:  func(acc A, r Stamped[T]) (A, error) { return agg.Add(acc, r.Value) },
		})
	}
	var merge windowValue[K]
	if w.Sliced {
		parts := func(stored [][]byte) ([]byte, error) {
			merged, _, err := MergeSlices(w, stored)
			if err != nil {
				return nil, err
			}
			return w.Table.Values.Append([]byte{}, &merged)
		}
		merge = func(c *closing, key []byte, _ WindowKey[K]) ([]byte, error) { return c.slider.value(key, parts) }
	}
	return closeRows(spec, w.Table.erased(), w.Windows, sequenced, w.Table.Values, merge)
}

// CloseDistinct is [Close] for rows that count the different members of their records.
func CloseDistinct[K, M comparable, T any](w Windowing[K, T, int64], members *Collection, of func(T) M) Spec {
	count := Keyed(w.Table, 0, Distinct[WindowKey[K]](members, func(r Stamped[T]) M { return of(r.Value) }))
	return closeRows[K](count, w.Table.erased(), w.Windows, nil, w.Table.Values, nil)
}

// CloseRecords is [Close] for slices that keep their records in a timeline, and count them in their rows.
// A window's result is what a function makes of the records of its slices.
func CloseRecords[K comparable, T, R any](
	w Windowing[K, T, int64], records *Collection, results *codec.Codec[R], f func(K, batch.Window, iter.Seq[T]) (R, error),
) Spec {
	keep := Keyed(w.Table, 0, func(_ context.Context, cell *Cell[WindowKey[K], int64], r Stamped[T], _ func(struct{})) error {
		timelineOf[T](&cell.CellState, records).add(r.At, r.Value)
		cell.Value++
		cell.Exists = true
		return nil
	})
	return closeRows(keep, w.Table.erased(), w.Windows, nil, results, func(c *closing, _ []byte, window WindowKey[K]) ([]byte, error) {
		keys, _ := KeysOver(w, window.Key, window.Window) // A window has few enough.
		if keys = c.present(keys); len(keys) == 0 {
			return nil, nil
		}
		result, err := f(window.Key, window.Window, func(yield func(T) bool) {
			c.eachRecord(keys, func(record Record) bool { return yield(*(*T)(record)) })
		})
		if err != nil {
			return nil, err
		}
		return results.Append([]byte{}, &result)
	})
}

// windowValue returns the encoded result of a window that is made of slices, or nil if those are empty. It gets the
// window's key both encoded and decoded.
type windowValue[K comparable] func(*closing, []byte, WindowKey[K]) ([]byte, error)

// closeRows adds the timers to a step that updates the rows. Without a windowValue, each row is a window's result.
// If the order of the step's records matters, sequenced is their type.
//
//go:noinline
func closeRows[K comparable, R any](
	spec Spec, t table, windows ops.Windows, sequenced *Type, results *codec.Codec[R], value windowValue[K],
) Spec {
	aggregate := spec.Open
	spec.Open = func(s *Step) Operator {
		c := newClosing(s, t, windows, value != nil, TypeOf[batch.Pair[K, ops.Result[R]]]())
		c.Operator = aggregate(s)
		s.collections.follow(c.values)
		if sequenced != nil {
			c.Operator.(*keyed).sequence(c.timers, sequenced)
		}
		c.typed = bindWindow(c, results, value)
		return c
	}
	return spec
}

// typedWindow is the part of a closing operator that knows the types.
type typedWindow struct {
	// key is that of the current row, and window the field of it.
	key    Record
	window *batch.Window
	// merge returns the encoded value of the current window, from its slices, or nil.
	merge func(key []byte) ([]byte, error)
	// setResult makes a record of the output from that window's value, and the one that it replaces or nil.
	setResult func(to Record, value, replaced []byte) error
}

//go:noinline
func bindWindow[K comparable, A any](c *closing, results *codec.Codec[A], value windowValue[K]) typedWindow {
	var current WindowKey[K]
	merge := func(key []byte) ([]byte, error) { return value(c, key, current) }
	setResult := func(to Record, value, replaced []byte) (err error) {
		pair := (*batch.Pair[K, ops.Result[A]])(to)
		*pair = batch.Pair[K, ops.Result[A]]{Key: current.Key, Value: ops.Result[A]{Window: current.Window}}
		if replaced != nil {
			pair.Value.Replaces = []ops.Replaced[A]{{Window: current.Window}}
			err = results.Decode(replaced, &pair.Value.Replaces[0].Value)
		}
		return cmp.Or(err, results.Decode(value, &pair.Value.Value))
	}
	return typedWindow{Record(&current), &current.Window, merge, setResult}
}
