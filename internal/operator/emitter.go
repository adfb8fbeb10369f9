package operator

import (
	"unsafe"

	"github.com/tine/tine/batch"
)

// vector is how many records steps pass at a time: enough to spread the cost of
// a call, and few enough to stay in the processor's cache.
const vector = 512

// emitter gathers a step's output into chunks.
type emitter struct {
	step *Step
	port int
	// holds is how much output it keeps back, so that a call that fails can be undone. spilt says that a call has made more.
	holds int
	spilt bool

	origin  batch.Origin
	offset  int64 // That of the current input record.
	records buffer
	offsets []int64 // It is as long as records has room.
}

func newEmitter(s *Step, port int, t *Type) *emitter {
	return &emitter{step: s, port: port, holds: vector, records: newBuffer(t)}
}

// add returns the next record of the output, which the caller must set at once.
func (e *emitter) add() Record {
	if e.records.n == len(e.offsets) {
		e.makeRoom()
	}
	n := e.records.n
	e.offsets[n] = e.offset
	e.records.n++
	return unsafe.Add(e.records.data, uintptr(n)*e.records.typ.size)
}

// yielder returns a function that adds a record, and reports whether more output is of any use.
//
//go:noinline
func yielder[U any](e *emitter) func(U) bool {
	return func(record U) bool {
		n := e.records.n
		if n >= len(e.offsets) {
			if !e.makeRoom() {
				return false
			}
			n = e.records.n
		}
		e.offsets[n] = e.offset
		*(*U)(unsafe.Add(e.records.data, uintptr(n)*unsafe.Sizeof(record))) = record
		e.records.n = n + 1
		return true
	}
}

// makeRoom reports whether the task goes on. If not, the output is dropped.
func (e *emitter) makeRoom() bool {
	switch n := e.records.n; {
	case n >= e.holds || n > 0 && e.step.halted.Load():
		e.flush()
		e.spilt = true
	default:
		e.records.reserve(max(n, 16))
		e.offsets = append(e.offsets[:n], make([]int64, e.records.room-n)...)
	}
	return !e.step.halted.Load()
}

// addFrom is add for a record that came from the given place.
func (e *emitter) addFrom(at place) Record {
	if *at.origin != e.origin {
		e.flush()
		e.origin = *at.origin
	}
	e.offset = at.offset
	return e.add()
}

// copyFrom is addFrom with the record to copy.
func (e *emitter) copyFrom(at place, record Record) { e.records.typ.copy(e.addFrom(at), record, 1) }

func (e *emitter) flush() {
	all := chunk{Records: e.records.Records, origin: e.origin, offsets: e.offsets[:e.records.n]}
	e.step.number(all.offsets)
	for from := 0; from < all.n; from += 2 * vector {
		e.step.send(e.port, all.part(from, min(from+2*vector, all.n)))
	}
	e.records.n = 0
}

// finish sends what is left.
func (e *emitter) finish() error {
	e.flush()
	e.records.release()
	if e.records.room == 0 {
		e.offsets = nil
	}
	return e.step.Err()
}
