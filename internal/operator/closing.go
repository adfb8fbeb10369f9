package operator

import (
	"bytes"
	"cmp"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/paged"
	"github.com/tine/tine/ops"
)

// closing is the operator of [Close]. It sets and rings the timers of the rows that another aggregates.
type closing struct {
	Operator
	*timers
	table   table
	windows ops.Windows
	sliced  bool
	slider  *slider // Nil unless the rows are slices of windows that overlap.
	typed   typedWindow

	out     *emitter
	results buffer
	ends    []int64 // That of each result's window.
}

func newClosing(s *Step, t table, windows ops.Windows, sliced bool, result *Type) *closing {
	c := &closing{
		timers: newTimers(s, t.id.Name), table: t, windows: windows, sliced: sliced,
		out: newEmitter(s, Results, result), results: newBuffer(result),
	}
	if sliced && windows.Overlap() {
		c.slider = newSlider(c.values, windows)
		s.erased = c.slider.forgetAll
	}
	return c
}

func (c *closing) Finish() error {
	before := len(c.step.Changes)
	if err := c.Operator.Finish(); err != nil {
		return err
	}
	for _, change := range c.step.Changes[before:] {
		if change.Table != c.table.id { // A later step of the stage has made it.
			continue
		}
		if err := c.arm(change); err != nil {
			return err
		}
	}
	if err := c.fire(c); err != nil {
		return c.step.failed("", err)
	}
	var none batch.Origin
	for _, i := range orderOf(c.ends) {
		// With the window's end for an offset, the results of all tasks are put in order.
		c.out.copyFrom(place{&none, c.ends[i]}, c.results.At(int(i)))
	}
	c.ends = nil
	c.results.release()
	return cmp.Or(c.out.finish(), c.report())
}

// The note of a closing timer is, for a window that is a row, whether it was emitted and as what.
// For a sliding window it is the end of the last that is due after it.
const neverEmitted, wasEmitted = 0, 1

func (c *closing) arm(change Change) error {
	c.turnTo(change.Shard)
	var keys, timers [][]byte
	var untils []int64
	for key := range change.Rows.All() {
		until, err := c.turnToFirst(key)
		if err != nil {
			return err
		}
		if c.slider != nil {
			c.slider.forget(key)
		}
		timer := c.closingTimer(key)
		c.rows.Want(timer)
		keys = append(keys, key)
		untils = append(untils, until)
		timers = append(timers, timer)
	}
	before := make([][]byte, len(keys))
	if err := c.values.Table.Read(c.step.ctx, change.Shard, c.step.TxID-1, keys, before); err != nil {
		return err
	}
	for i, key := range keys {
		switch {
		case c.sliced:
			c.chain(timers[i], untils[i])
		case before[i] == nil:
			c.set(timers[i], []byte{neverEmitted})
		case c.rows.Get(timers[i]) == nil:
			c.set(timers[i], append([]byte{wasEmitted}, before[i]...))
		}
		if before[i] == nil { // Also if windows are kept for ever, which may be changed.
			c.set(c.key(eventtime.Expiring, untils[i], key), []byte{0})
		}
	}
	return c.flush()
}

// turnToFirst makes the first window of a row that is still kept the current one, and returns the end of its last.
func (c *closing) turnToFirst(key []byte) (until int64, err error) {
	window := c.typed.window
	if err = c.table.keys.Decode(key, c.typed.key); err != nil || !c.sliced {
		return window.End.UnixMicro(), err
	}
	var last batch.Window
	*window, last = c.windows.Around(window.Start)
	if frontier := c.tick().Before[eventtime.Expiring]; window.End.UnixMicro() <= frontier {
		*window, _ = c.windows.Around(time.UnixMicro(frontier))
	}
	return last.End.UnixMicro(), nil
}

// closingTimer returns that of the current window, given any row of its key.
func (c *closing) closingTimer(row []byte) []byte {
	start, end := c.typed.window.Start.UnixMicro(), c.typed.window.End.UnixMicro()
	timer := c.key(eventtime.Closing, end, row)
	codec.SetWindow(subjectOf(timer), start, end)
	return timer
}

// chain has a sliding window emitted, and then those after it up to an end. Chains that meet become one.
func (c *closing) chain(timer []byte, until int64) {
	if note := c.rows.Get(timer); note == nil || codec.ReadTime(note) < until {
		c.set(timer, codec.AppendTime(nil, until))
	}
}

func (c *closing) expect(queue int, key []byte) {
	if queue == eventtime.Expiring {
		c.step.collections.want(key)
	}
	if queue == eventtime.Expiring || !c.sliced {
		c.values.Want(key)
	} else {
		c.rows.Want(c.sideKey(emittedRow, key))
	}
}

func (c *closing) ring(queue int, key, note []byte) (err error) {
	switch {
	case queue == eventtime.Expiring && note[0] == emittedRow:
		c.rows.Set(c.sideKey(emittedRow, key), nil)
		if c.windows.Overlap() {
			return nil
		}
		fallthrough // The window is its own slice, whose timer this one has replaced.
	case queue == eventtime.Expiring:
		c.values.Get(key) // Queries may still need it.
		c.values.Set(key, nil)
		c.step.collections.drop(key)
		return nil
	}
	if err := c.table.keys.Decode(key, c.typed.key); err != nil {
		return err
	}
	if c.sliced {
		return c.slide(key, codec.ReadTime(note))
	}
	var emitted []byte
	if note[0] == wasEmitted {
		emitted = note[1:]
	}
	return c.emit(c.values.Get(key), emitted)
}

// emit gives the current window a result, unless it has no value, or has emitted the same.
func (c *closing) emit(value, emitted []byte) error {
	if value == nil || emitted != nil && bytes.Equal(value, emitted) {
		return nil
	}
	c.ends = append(c.ends, c.typed.window.End.UnixMicro())
	return c.typed.setResult(c.results.add(), value, emitted)
}

// slide closes the current window, and those after it in its chain that are due too. It sets the timer of the first that is not.
func (c *closing) slide(key []byte, until int64) error {
	tick, window := c.tick(), c.typed.window
	for {
		if err := c.closeSlices(key, tick); err != nil {
			return err
		}
		*window = c.windows.Next(*window)
		if window.End.UnixMicro() > until {
			return nil
		}
		timer := c.closingTimer(key)
		if window.End.UnixMicro() > tick.Due(eventtime.Closing) || c.fired >= tick.Budget {
			c.chain(timer, until)
			return nil
		}
		c.fired++
		key = subjectOf(timer)
		c.expect(eventtime.Closing, key)
		if note := c.rows.Get(timer); note != nil { // The chains have met.
			until = max(until, codec.ReadTime(note))
			c.rows.Set(timer, nil)
		}
	}
}

// closeSlices emits the current window from its slices, and keeps the result for as long as a revision may replace it.
func (c *closing) closeSlices(key []byte, tick eventtime.Tick) error {
	value, err := c.typed.merge(key)
	if err != nil {
		return c.table.failedAt(c.step, key, err)
	}
	end := c.typed.window.End.UnixMicro()
	side := c.sideKey(emittedRow, key)
	emitted := c.rows.Get(side)
	if emitted == nil && end <= tick.Due(eventtime.Expiring) {
		return c.emit(value, nil)
	}
	if emitted == nil {
		c.set(c.key(eventtime.Expiring, end, key), []byte{emittedRow})
	}
	c.rows.Set(side, value)
	return c.emit(value, emitted)
}

// present returns those of some keys that have a row.
func (c *closing) present(keys [][]byte) (found [][]byte) {
	for _, key := range keys {
		c.values.Want(key)
	}
	for _, key := range keys {
		if c.values.Get(key) != nil {
			found = append(found, key)
			c.step.collections.want(key)
		}
	}
	return found
}

// eachRecord visits the records of some slices, which the step's one collection has, until visit returns false.
func (c *closing) eachRecord(keys [][]byte, visit func(Record) bool) {
	more := true
	for i := 0; i < len(keys) && more; i++ {
		// With a tree of its own, the user's loops may nest.
		records := c.step.collections[0]
		tree := paged.Tree{Read: records.tree.Read}
		tree.Open(records.roots.Get(keys[i]))
		tree.Walk(nil, nil, false, func(_, value []byte) bool {
			records.decode(value)
			more = visit(records.Value)
			return more
		})
		records.must(cmp.Or(records.roots.Err(), tree.Err()))
	}
}
