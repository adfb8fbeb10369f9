package operator

import (
	"bytes"

	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/eventtime"
)

// Moment is the key of a record in a timeline: its time in Unix microseconds, and a number that rises with each record.
type Moment struct{ At, N int64 }

// timeline is a key's records in the order of time, and then of arrival. It is a [Collection] whose keys are [Moment]s.
type timeline[T any] struct{ moments }

// moments is the part of a timeline that has no type.
type moments struct{ entries *Entries }

func timelineOf[T any](cell *CellState, c *Collection) timeline[T] {
	return timeline[T]{moments{cell.Of(c)}}
}

func (t timeline[T]) add(at int64, record T) {
	*(*T)(t.entries.Value) = record
	t.addValue(at)
}

func (t timeline[T]) replace(key []byte, record T) {
	*(*T)(t.entries.Value) = record
	t.entries.Set(bytes.Clone(key))
}

// each visits the records from a time on and before another. They may share memory with those of other calls.
func (t timeline[T]) each(from, until int64, visit func(key []byte, record T)) {
	var start, end [9]byte
	t.entries.walk(codec.AppendInt(start[:0], from), codec.AppendInt(end[:0], until), false, func(key, value []byte) bool {
		visit(key, *(*T)(t.entries.shared(value)))
		return true
	})
}

func (m moments) addValue(at int64) {
	var key [18]byte
	serial := m.entries.Serial()
	m.entries.Set(codec.AppendInt(codec.AppendInt(key[:0], at), *serial))
	*serial++
}

// next returns the first time that is not before another.
func (m moments) next(from int64) (at int64, ok bool) {
	key, _ := m.entries.edge(codec.AppendInt(nil, from), nil, false)
	return timeOf(key), key != nil
}

// last returns the last entry before a time, or nil.
func (m moments) last(until int64) (key, value []byte) {
	return m.entries.edge(nil, codec.AppendInt(nil, until), true)
}

func (m moments) dropBefore(until int64) { m.entries.DeleteRange(nil, codec.AppendInt(nil, until)) }

func timeOf(key []byte) int64 {
	at, _ := codec.CutInt(key)
	return at
}

// ringBy brings an alarm forward to a time, if it is later.
func (c *CellState) ringBy(queue int, at int64) { c.Alarms[queue] = min(c.Alarms[queue], at) }

// passed returns how far an alarm has come by the watermark, which is less far than it is due if a drain has rung it.
func (c *CellState) passed() int64 { return min(c.Due, c.Tick.After[eventtime.Closing]) }

// Waiting is the row in which format 1 has a key's records of a join, each side in the order of time. They move
// to the join's timelines when the key next has a record or an alarm.
type Waiting[L, R any] struct {
	Left  []Waiter[L]
	Right []Waiter[R]
}

// Waiter is one of those. Done says that it has been emitted, with a partner or without.
type Waiter[T any] struct {
	At    int64
	Value T
	Done  bool
}
