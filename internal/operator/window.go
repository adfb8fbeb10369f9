package operator

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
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
	Table[WindowKey[K], A]
	Windows ops.Windows
	Agg     ops.Aggregator[T, A]
}

func (w Windowing[K, T, A]) sliced() bool { return w.Windows.Overlap() && w.Agg.Merge != nil }

// Assign is the step that gives each record the key of its row, or of each. A record is late
// if one of its windows has expired, and still counts in the others.
func (w Windowing[K, T, A]) Assign(by Stamper[T]) Spec {
	return stamp(by, func(s *Step, out *Emitter[batch.Pair[WindowKey[K], T]]) func(*batch.Pair[K, T], int64) bool {
		// Most records are in the slice of the one before, and so have its rows.
		var rows []batch.Window
		var from, to int64
		var txid batch.TxID
		var late bool
		return func(record *batch.Pair[K, T], at int64) bool {
			if at < from || at >= to || txid != s.TxID {
				slice, frontier := w.Windows.Slice(time.UnixMicro(at)), coordinator.Dawn
				if tick, gated := s.Ticks[w.Name]; gated {
					frontier = tick.Before[coordinator.Expiring]
				}
				rows, late = w.rowsOf(slice, frontier, rows[:0])
				from, to, txid = slice.Start.UnixMicro(), slice.End.UnixMicro(), s.TxID
			}
			for _, row := range rows {
				out.Emit(batch.Pair[WindowKey[K], T]{Key: WindowKey[K]{record.Key, row}, Value: record.Value})
			}
			return late
		}
	})
}

func (w Windowing[K, T, A]) rowsOf(slice batch.Window, frontier int64, rows []batch.Window) (_ []batch.Window, late bool) {
	first, last := slice, slice
	if w.Windows.Overlap() {
		first, last = w.Windows.Around(slice.Start)
	}
	switch late = first.End.UnixMicro() <= frontier; {
	case last.End.UnixMicro() <= frontier:
	case w.sliced() || first == last:
		if rows = append(rows, slice); !w.sliced() {
			rows[0] = first
		}
	default:
		for window := first; !window.End.After(last.End); window = w.Windows.Next(window) {
			if window.End.UnixMicro() > frontier {
				rows = append(rows, window)
			}
		}
	}
	return rows, late
}

// Close is the step that aggregates the rows, and emits each window's result when it closes.
//
// A window that has changed since it was last emitted has a timer at its end. So one rule
// gives the first result, a revision at once for a late record, and after a drain has closed
// a window early, a revision only if more has come.
func (w Windowing[K, T, A]) Close() Spec {
	spec := Reduce(w.Table, 0, w.Agg)
	if w.Agg.Merge != nil {
		spec = Combine(w.Table, w.Agg)
	}
	open := spec.Open
	spec.Open = func(s *Step) Operator {
		return &closing[K, T, A]{Operator: open(s), Windowing: w, timers: newTimers(s, w.Name), out: newEmitter[batch.Pair[K, ops.Result[A]]](s, Results)}
	}
	return spec
}

type closing[K comparable, T, A any] struct {
	Operator
	Windowing[K, T, A]
	*timers
	out     *Emitter[batch.Pair[K, ops.Result[A]]]
	results []batch.Pair[K, ops.Result[A]]
}

func (c *closing[K, T, A]) Finish() error {
	before := len(c.step.Changes)
	if err := c.Operator.Finish(); err != nil {
		return err
	}
	for _, change := range c.step.Changes[before:] {
		if change.Table != c.ID() { // A later step of the stage has made it.
			continue
		}
		if err := c.arm(change); err != nil {
			return err
		}
	}
	if err := c.fire(c); err != nil {
		return c.step.failed("", err)
	}
	slices.SortStableFunc(c.results, func(a, b batch.Pair[K, ops.Result[A]]) int { return a.Value.Window.End.Compare(b.Value.Window.End) })
	for _, result := range c.results {
		c.out.offset = result.Value.Window.End.UnixMicro() // So the results of all tasks are put in order.
		c.out.Emit(result)
	}
	c.results = nil
	return cmp.Or(c.out.finish(), c.report())
}

// The note of a closing timer is, for a window that is a row, whether it was emitted and as what.
// For a sliding window it is the end of the last that is due after it.
const neverEmitted, wasEmitted = 0, 1

func (c *closing[K, T, A]) arm(change Change) error {
	c.turnTo(change.Shard)
	var keys, timers [][]byte
	var untils []int64
	for key := range change.Rows.All() {
		first, last, err := c.around(key)
		if err != nil {
			return err
		}
		keys, untils, timers = append(keys, key), append(untils, last), append(timers, c.closingTimer(first))
		c.rows.want(timers[len(timers)-1])
	}
	before := make([][]byte, len(keys))
	if err := c.values.table.Read(c.step.ctx, change.Shard, c.step.TxID-1, keys, before); err != nil {
		return err
	}
	for i, key := range keys {
		switch {
		case c.sliced():
			c.chain(timers[i], untils[i])
		case before[i] == nil:
			c.set(timers[i], []byte{neverEmitted})
		case c.rows.get(timers[i]) == nil:
			c.set(timers[i], append([]byte{wasEmitted}, before[i]...))
		}
		if before[i] == nil { // Also if windows are kept for ever, which may be changed.
			c.set(c.key(coordinator.Expiring, untils[i], key), []byte{0})
		}
	}
	return c.flush()
}

// around returns the first window of a row that is still kept, and the end of its last.
func (c *closing[K, T, A]) around(key []byte) (first WindowKey[K], until int64, err error) {
	if err = c.Keys.Decode(key, &first); err != nil || !c.sliced() {
		return first, first.Window.End.UnixMicro(), err
	}
	var last batch.Window
	first.Window, last = c.Windows.Around(first.Window.Start)
	if frontier := c.tick().Before[coordinator.Expiring]; first.Window.End.UnixMicro() <= frontier {
		first.Window, _ = c.Windows.Around(time.UnixMicro(frontier))
	}
	return first, last.End.UnixMicro(), nil
}

func (c *closing[K, T, A]) closingTimer(of WindowKey[K]) []byte {
	return c.key(coordinator.Closing, of.Window.End.UnixMicro(), c.Keys.Append(nil, &of))
}

// chain has a sliding window emitted, and then those after it up to an end. Chains that meet become one.
func (c *closing[K, T, A]) chain(timer []byte, until int64) {
	if note := c.rows.get(timer); note == nil || batch.ReadTime(note) < until {
		c.set(timer, batch.AppendTime(nil, until))
	}
}

func (c *closing[K, T, A]) expect(queue int, key []byte) {
	if queue == coordinator.Expiring || !c.sliced() {
		c.values.want(key)
	} else {
		c.rows.want(c.sideKey(emittedRow, key))
	}
}

func (c *closing[K, T, A]) ring(queue int, key, note []byte) (err error) {
	switch {
	case queue == coordinator.Expiring && note[0] == emittedRow:
		c.rows.set(c.sideKey(emittedRow, key), nil)
		return nil
	case queue == coordinator.Expiring:
		c.values.get(key) // Queries may still need it.
		c.values.set(key, nil)
		return nil
	}
	var window WindowKey[K]
	if err := c.Keys.Decode(key, &window); err != nil {
		return err
	}
	var value, emitted []byte
	if c.sliced() {
		value, emitted, err = c.slide(window, key, batch.ReadTime(note))
	} else if value = c.values.get(key); note[0] == wasEmitted {
		emitted = note[1:]
	}
	if err != nil || value == nil || emitted != nil && bytes.Equal(value, emitted) {
		return err
	}
	result := ops.Result[A]{Window: window.Window}
	if emitted != nil {
		result.Replaces = []ops.Replaced[A]{{Window: window.Window}}
		err = c.Values.Decode(emitted, &result.Replaces[0].Value)
	}
	err = cmp.Or(err, c.Values.Decode(value, &result.Value))
	c.results = append(c.results, batch.Pair[K, ops.Result[A]]{Key: window.Key, Value: result})
	return err
}

// slide merges a window's slices, and sets the timer of the next.
func (c *closing[K, T, A]) slide(window WindowKey[K], key []byte, until int64) (value, emitted []byte, err error) {
	keys, _ := c.KeysOver(window.Key, window.Window) // A window has few enough.
	for _, slice := range keys {
		c.values.want(slice)
	}
	for i, slice := range keys {
		keys[i] = c.values.get(slice)
	}
	merged, found, err := c.Merge(keys)
	if found && err == nil {
		value, err = c.Values.Append([]byte{}, &merged)
	}
	if err != nil {
		return nil, nil, c.failedAt(c.step, key, err)
	}
	side := c.sideKey(emittedRow, key)
	if emitted = c.rows.get(side); emitted == nil {
		c.set(c.key(coordinator.Expiring, window.Window.End.UnixMicro(), key), []byte{emittedRow})
	}
	c.rows.set(side, value)
	if window.Window = c.Windows.Next(window.Window); window.Window.End.UnixMicro() <= until {
		c.chain(c.closingTimer(window), until)
	}
	return value, emitted, nil
}
