package operator

import (
	"context"
	"fmt"

	"github.com/tine/tine/batch"
)

// Each is a step that makes a call for each record. bind returns that call, once
// for each task.
func Each[T, U any](bind func(ctx context.Context, out *Emitter[U]) func(record *T) error) Spec {
	return Spec{Routers: []Router{anywhere[T]}, Open: func(s *Step) Operator {
		out := newEmitter[U](s, Main)
		if s.hasDeadLetters() {
			out.full = 0 // A call's output is held until the call has succeeded.
		}
		call, kept := bind(s.ctx, out), 0
		return &each[T, U]{out: out, visitor: visitor[T]{
			step: s,
			show: showPlain[T],
			undo: func() bool {
				out.truncate(min(kept, len(out.chunk.Records)))
				return true
			},
			call: func(record *T, offset int64) error {
				if len(out.chunk.Records) >= vector {
					out.flush()
				}
				out.offset, kept = offset, len(out.chunk.Records)
				return call(record)
			},
		}}
	}}
}

type each[T, U any] struct {
	visitor[T]
	out *Emitter[U]
}

func (e *each[T, U]) Push(_ int, p Parcel) error {
	c := p.(batch.Chunk[T])
	e.out.chunk.Origin = c.Origin
	if err := e.visit(c); err != nil {
		return err
	}
	e.out.flush()
	return nil
}

func (e *each[T, U]) Finish() error { return e.out.finish() }

// Pass is a step that passes on the records of all its inputs.
func Pass[T any](inputs int) Spec {
	spec := Spec{Open: func(s *Step) Operator { return pass{s} }}
	for range inputs {
		spec.Routers = append(spec.Routers, anywhere[T])
	}
	return spec
}

type pass struct{ step *Step }

func (o pass) Push(_ int, p Parcel) error {
	o.step.send(Main, p)
	return nil
}

func (pass) Finish() error { return nil }

// MapChunk is a step that makes one call for a run of records, which returns a
// result for each. A run that fails for a bad record is halved until that is found.
func MapChunk[T, U any](call func(context.Context, []T) ([]U, error)) Spec {
	return Spec{Routers: []Router{anywhere[T]}, Open: func(s *Step) Operator { return &mapChunk[T, U]{s, call} }}
}

type mapChunk[T, U any] struct {
	step *Step
	call func(context.Context, []T) ([]U, error)
}

func (m *mapChunk[T, U]) Push(_ int, p Parcel) error { return m.apply(p.(batch.Chunk[T])) }

func (m *mapChunk[T, U]) apply(c batch.Chunk[T]) error {
	s, n := m.step, len(c.Records)
	var results []U
	err := Protect(func() (err error) {
		// The function may keep or reorder its slice, which other steps have yet to read.
		if results, err = m.call(s.ctx, clone(c).Records); err == nil && len(results) != n {
			return batch.Errorf(batch.ErrInvalid, "it returned %d results for %d records", len(results), n)
		}
		return err
	})
	switch {
	case s.Err() != nil:
	case err == nil:
		s.send(Main, batch.Chunk[U]{Origin: c.Origin, Records: results, Offsets: c.Offsets})
	case n == 1:
		return s.setAside(place{&c.Origin, c.Offsets[0]}, func() (string, string) { return showPlain(c.Records[0]) }, err)
	case BlamesRecord(err):
		if err := m.apply(part(c, 0, n/2)); err != nil {
			return err
		}
		return m.apply(part(c, n/2, n))
	case c.Place(0) != "":
		return s.failed(fmt.Sprintf("%s or the %d after it", c.Place(0), n-1), err)
	default:
		return s.failed("", err)
	}
	return s.Err()
}

func (*mapChunk[T, U]) Finish() error { return nil }
