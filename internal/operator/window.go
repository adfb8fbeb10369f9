package operator

import (
	"cmp"

	"github.com/tine/tine/batch"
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
	Agg     ops.Aggregator[T, A]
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
		a := assignment{step: s, table: w.Table.Name, windows: w.Windows, sliced: w.Windows.Overlap() && merges, dropsLate: by.DropsLate}
		return func(record Record, at int64) (bool, error) {
			pair := (*batch.Pair[K, T])(record)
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
	if w.Agg.Merge != nil {
		spec = Combine(w.Table, w.Agg)
	} else {
		agg := w.Agg.Complete()
		spec = Reduce(w.Table, 0, ops.Aggregator[Stamped[T], A]{
			Init: func(r Stamped[T]) (A, error) { return agg.Init(r.Value) },
			Add:  func(acc A, r Stamped[T]) (A, error) { return agg.Add(acc, r.Value) },
		})
	}
	aggregate := spec.Open
	spec.Open = func(s *Step) Operator {
		c := newClosing(s, w.Table.erased(), w.Windows, w.Agg.Merge != nil, TypeOf[batch.Pair[K, ops.Result[A]]]())
		c.Operator = aggregate(s)
		if w.Agg.Merge == nil {
			c.Operator.(*keyed).sequence(c.timers, TypeOf[batch.Pair[WindowKey[K], Stamped[T]]]())
		}
		c.typed = bindWindow(c, w)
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
	merge func() ([]byte, error)
	// setResult makes a record of the output from that window's value, and the one that it replaces or nil.
	setResult func(to Record, value, replaced []byte) error
}

//go:noinline
func bindWindow[K comparable, T, A any](c *closing, w Windowing[K, T, A]) typedWindow {
	var current WindowKey[K]
	merge := func() ([]byte, error) {
		keys, _ := KeysOver(w, current.Key, current.Window) // A window has few enough.
		merged, found, err := MergeSlices(w, c.read(keys))
		if !found || err != nil {
			return nil, err
		}
		return w.Table.Values.Append([]byte{}, &merged)
	}
	setResult := func(to Record, value, replaced []byte) (err error) {
		pair := (*batch.Pair[K, ops.Result[A]])(to)
		*pair = batch.Pair[K, ops.Result[A]]{Key: current.Key, Value: ops.Result[A]{Window: current.Window}}
		if replaced != nil {
			pair.Value.Replaces = []ops.Replaced[A]{{Window: current.Window}}
			err = w.Table.Values.Decode(replaced, &pair.Value.Replaces[0].Value)
		}
		return cmp.Or(err, w.Table.Values.Decode(value, &pair.Value.Value))
	}
	return typedWindow{Record(&current), &current.Window, merge, setResult}
}
