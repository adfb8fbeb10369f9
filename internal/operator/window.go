package operator

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/eventtime"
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

// Assign is the step that gives each record the key of its row, or of each. A record is late if one
// of its windows has expired. Unless that makes it a bad record, it still counts in the others.
func (w Windowing[K, T, A]) Assign(by Stamper[T]) Spec {
	if w.Agg.Merge == nil {
		return stamp(by, func(s *Step, out *Emitter[batch.Pair[WindowKey[K], Stamped[T]]]) passStamped[K, T] {
			a := assignment{step: s, table: w.Name, windows: w.Windows, dropsLate: by.DropsLate}
			return func(record *batch.Pair[K, T], at int64) (bool, error) {
				for _, row := range a.rowsAt(at) {
					out.Emit(batch.Pair[WindowKey[K], Stamped[T]]{Key: WindowKey[K]{record.Key, row}, Value: Stamped[T]{at, record.Value}})
				}
				return a.late, a.refusal
			}
		})
	}
	return stamp(by, func(s *Step, out *Emitter[batch.Pair[WindowKey[K], T]]) passStamped[K, T] {
		a := assignment{step: s, table: w.Name, windows: w.Windows, sliced: w.sliced(), dropsLate: by.DropsLate}
		return func(record *batch.Pair[K, T], at int64) (bool, error) {
			for _, row := range a.rowsAt(at) {
				out.Emit(batch.Pair[WindowKey[K], T]{Key: WindowKey[K]{record.Key, row}, Value: record.Value})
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
func (w Windowing[K, T, A]) Close() Spec {
	spec := Spec{Routers: []Router{byKey[WindowKey[K], Stamped[T]](w.Keys)}}
	if w.Agg.Merge != nil {
		spec = Combine(w.Table, w.Agg)
	}
	combine := spec.Open
	spec.Open = func(s *Step) Operator {
		c := &closing[K, T, A]{Windowing: w, timers: newTimers(s, w.Name), out: newEmitter[batch.Pair[K, ops.Result[A]]](s, Results)}
		if combine != nil {
			c.Operator = combine(s)
		} else {
			c.Operator = w.reducer(c.timers)
		}
		return c
	}
	return spec
}

// reducer aggregates records in the order of their turns.
func (w Windowing[K, T, A]) reducer(t *timers) Operator {
	agg := w.Agg.Complete()
	o := newOrdered(t.step, w.Table, func(_ context.Context, r batch.Pair[WindowKey[K], Stamped[T]], cell *Cell[A], _ func(struct{})) error {
		return reduce(agg, cell, r.Value.Value)
	})
	o.resequence = newSequencer[WindowKey[K], T](t, w.Keys).sequence
	return o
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
			c.set(c.key(eventtime.Expiring, untils[i], key), []byte{0})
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
	if frontier := c.tick().Before[eventtime.Expiring]; first.Window.End.UnixMicro() <= frontier {
		first.Window, _ = c.Windows.Around(time.UnixMicro(frontier))
	}
	return first, last.End.UnixMicro(), nil
}

func (c *closing[K, T, A]) closingTimer(of WindowKey[K]) []byte {
	return c.key(eventtime.Closing, of.Window.End.UnixMicro(), c.Keys.Append(nil, &of))
}

// chain has a sliding window emitted, and then those after it up to an end. Chains that meet become one.
func (c *closing[K, T, A]) chain(timer []byte, until int64) {
	if note := c.rows.get(timer); note == nil || codec.ReadTime(note) < until {
		c.set(timer, codec.AppendTime(nil, until))
	}
}

func (c *closing[K, T, A]) expect(queue int, key []byte) {
	if queue == eventtime.Expiring || !c.sliced() {
		c.values.want(key)
	} else {
		c.rows.want(c.sideKey(emittedRow, key))
	}
}

func (c *closing[K, T, A]) ring(queue int, key, note []byte) (err error) {
	switch {
	case queue == eventtime.Expiring && note[0] == emittedRow:
		c.rows.set(c.sideKey(emittedRow, key), nil)
		return nil
	case queue == eventtime.Expiring:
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
		value, emitted, err = c.slide(window, key, codec.ReadTime(note))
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
		c.set(c.key(eventtime.Expiring, window.Window.End.UnixMicro(), key), []byte{emittedRow})
	}
	c.rows.set(side, value)
	if window.Window = c.Windows.Next(window.Window); window.Window.End.UnixMicro() <= until {
		c.chain(c.closingTimer(window), until)
	}
	return value, emitted, nil
}
