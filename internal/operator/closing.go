package operator

import (
	"bytes"
	"cmp"
	"slices"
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
	typed   typedWindow

	out     *emitter
	results buffer
	ends    []int64 // That of each result's window.
}

func newClosing(s *Step, t table, windows ops.Windows, sliced bool, result *Type) *closing {
	return &closing{
		timers: newTimers(s, t.id.Name), table: t, windows: windows, sliced: sliced,
		out: newEmitter(s, Results, result), results: newBuffer(result),
	}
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
		timer := c.closingTimer()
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

// closingTimer returns that of the current window.
func (c *closing) closingTimer() []byte {
	return c.key(eventtime.Closing, c.typed.window.End.UnixMicro(), c.table.keys.Append(nil, c.typed.key))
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
	var value, emitted []byte
	if c.sliced {
		value, emitted, err = c.slide(key, codec.ReadTime(note))
	} else {
		value = c.values.Get(key)
		if note[0] == wasEmitted {
			emitted = note[1:]
		}
	}
	if err != nil || value == nil || emitted != nil && bytes.Equal(value, emitted) {
		return err
	}
	c.ends = append(c.ends, c.typed.window.End.UnixMicro())
	return c.typed.setResult(c.results.add(), value, emitted)
}

// slide merges the current window's slices, and sets the timer of the next.
func (c *closing) slide(key []byte, until int64) (value, emitted []byte, err error) {
	if value, err = c.typed.merge(); err != nil {
		return nil, nil, c.table.failedAt(c.step, key, err)
	}
	window := *c.typed.window
	side := c.sideKey(emittedRow, key)
	emitted = c.rows.Get(side)
	if emitted == nil {
		c.set(c.key(eventtime.Expiring, window.End.UnixMicro(), key), []byte{emittedRow})
	}
	c.rows.Set(side, value)
	if next := c.windows.Next(window); next.End.UnixMicro() <= until {
		*c.typed.window = next
		c.chain(c.closingTimer(), until)
		*c.typed.window = window
	}
	return value, emitted, nil
}

// read replaces some keys of the table with their values.
func (c *closing) read(keys [][]byte) [][]byte {
	for _, key := range keys {
		c.values.Want(key)
	}
	for i, key := range keys {
		keys[i] = c.values.Get(key)
	}
	return keys
}

// present returns those of some keys that have a row.
func (c *closing) present(keys [][]byte) (found [][]byte) {
	for i, value := range c.read(slices.Clone(keys)) {
		if value != nil {
			found = append(found, keys[i])
			c.step.collections.want(keys[i])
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
