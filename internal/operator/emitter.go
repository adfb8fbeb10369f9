package operator

import (
	"slices"

	"github.com/tine/tine/batch"
)

// vector is how many records steps pass at a time: enough to spread the cost of
// a call, and few enough to stay in the processor's cache.
const vector = 512

// Emitter gathers a step's output into chunks.
type Emitter[U any] struct {
	step   *Step
	port   int
	chunk  batch.Chunk[U]
	offset int64 // That of the input in hand.
	full   int   // The length at which Emit sends.
}

func newEmitter[U any](s *Step, port int) *Emitter[U] {
	return &Emitter[U]{step: s, port: port, full: vector}
}

// Emit adds a record to the output.
func (e *Emitter[U]) Emit(record U) {
	e.chunk.Records = append(e.chunk.Records, record)
	e.chunk.Offsets = append(e.chunk.Offsets, e.offset)
	if len(e.chunk.Records) == e.full {
		e.flush()
	}
}

// Halted reports whether the attempt is over, so that more output is of no use.
func (e *Emitter[U]) Halted() bool { return e.step.halted.Load() }

// emitFrom emits a record that came from the given place.
func (e *Emitter[U]) emitFrom(at place, record U) {
	if *at.origin != e.chunk.Origin {
		e.flush()
		e.chunk.Origin = *at.origin
	}
	e.offset = at.offset
	e.Emit(record)
}

func (e *Emitter[U]) flush() {
	if len(e.chunk.Records) > 0 {
		e.step.send(e.port, e.chunk)
		e.truncate(0)
	}
}

func (e *Emitter[U]) truncate(n int) {
	e.chunk.Records, e.chunk.Offsets = e.chunk.Records[:n], e.chunk.Offsets[:n]
}

// finish sends what is left, and lets go of all that the batch's records point to.
func (e *Emitter[U]) finish() error {
	e.flush()
	if cap(e.chunk.Records) > 4*vector {
		e.chunk = batch.Chunk[U]{}
	}
	clear(e.chunk.Records[:cap(e.chunk.Records)])
	return e.step.Err()
}

func part[T any](c batch.Chunk[T], from, to int) batch.Chunk[T] {
	return batch.Chunk[T]{Origin: c.Origin, Records: c.Records[from:to:to], Offsets: c.Offsets[from:to:to]}
}

func clone[T any](c batch.Chunk[T]) batch.Chunk[T] {
	return batch.Chunk[T]{Origin: c.Origin, Records: slices.Clone(c.Records), Offsets: slices.Clone(c.Offsets)}
}
