package operator

import (
	"bytes"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/tasks"
)

// TimerRow is a row of a table of timers, taken apart for erasures and migrations.
type TimerRow struct {
	// Owner is the key of the step's table that the row is for.
	Owner []byte
	// Emitted is the last result of a window, if the row has one.
	Emitted []byte

	key, note []byte
	// before and after are the rest of the note of a record that waits.
	before, after []byte
}

// ParseTimerRow reports whether a key and its value are such a row.
func ParseTimerRow(key, note []byte) (r TimerRow, ok bool) {
	r = TimerRow{key: key, note: note}
	if len(key) < timeAt+batch.PlaceSize {
		return r, false
	}
	switch kind := key[1]; {
	case kind == alarmRow || kind == emittedRow:
		r.Owner = key[timeAt : len(key)-batch.PlaceSize]
		if kind == emittedRow {
			r.Emitted = note
		}
	case len(key) < subjectAt+batch.PlaceSize || kind >= allQueues || kind == waitingQueue && len(note) < waitingTimes:
		return r, false
	case kind == waitingQueue:
		f := &tasks.Frame{Rest: note[waitingTimes:]}
		f.Bytes() // Its source,
		f.Bytes() // and its partition.
		r.before = note[:len(note)-len(f.Rest)]
		r.Owner = f.Bytes()
		r.after = f.Rest
		return r, f.Err == nil
	default:
		r.Owner = subjectOf(key)
		if kind == eventtime.Closing && len(note) > 0 && note[0] == wasEmitted {
			r.Emitted = note[1:]
		}
	}
	return r, true
}

// Encode returns the row, with any change to its fields. It is in the shard of its owner.
func (r TimerRow) Encode() (key, note []byte) {
	shard := batch.ShardOf(r.Owner)
	key, note = []byte{byte(shard)}, r.note
	switch kind := r.key[1]; kind {
	case alarmRow, emittedRow:
		key = append(append(key, kind), r.Owner...)
		if kind == emittedRow {
			note = r.Emitted
		}
	case waitingQueue:
		// Records are numbered within their task, so the old shard keeps those of two tasks apart.
		key = append(append(key, r.key[1:len(r.key)-batch.PlaceSize]...), r.key[0])
		note = append(tasks.AppendBytes(bytes.Clone(r.before), r.Owner), r.after...)
	default:
		key = slices.Concat(key, r.key[1:subjectAt], r.Owner)
		if r.Emitted != nil {
			note = append([]byte{wasEmitted}, r.Emitted...)
		}
	}
	return shard.Place(key), note
}
