package operator

import (
	"context"
	"iter"
	"math"
	"slices"
	"unsafe"

	"github.com/tine/tine/batch"
)

// Each is a step that makes a call for each record, which may emit any number.
//
//go:noinline
func Each[T, U any](f func(ctx context.Context, record T, emit func(U)) error) Spec {
	return newEach(TypeOf[T](), TypeOf[U](), func(e *each) loop {
		ctx := e.step.ctx
		yield := yielder[U](e.out)
		emit := func(record U) { yield(record) }
		return func(c chunk, at *cursor) error {
			for records := unsafe.Slice((*T)(c.data), c.n); at.next(); {
				e.begin(c.offsets[at.i])
				if err := f(ctx, records[at.i], emit); err != nil {
					return err
				}
			}
			return nil
		}
	})
}

// FlatMap is [Each] for a function that returns its output.
//
//go:noinline
func FlatMap[T, U any](f func(T) iter.Seq[U]) Spec {
	return newEach(TypeOf[T](), TypeOf[U](), func(e *each) loop {
		yield := yielder[U](e.out)
		return func(c chunk, at *cursor) error {
			for records := unsafe.Slice((*T)(c.data), c.n); at.next(); {
				e.begin(c.offsets[at.i])
				if results := f(records[at.i]); results != nil {
					results(yield)
				}
			}
			return nil
		}
	})
}

type each struct {
	visitor
	out  *emitter
	kept int // How much of the output is from calls that have succeeded.
}

// newEach calls bind once for each task.
func newEach(in, out *Type, bind func(*each) loop) Spec {
	return Spec{Routers: []Router{anywhere(in)}, Open: func(s *Step) Operator {
		e := &each{out: newEmitter(s, Main, out)}
		e.out.holds = 16 * vector
		if s.hasDeadLetters() {
			e.out.holds = math.MaxInt
		}
		e.visitor = visitor{step: s, undo: func(chunk, int) bool { return e.takeBack() }, retract: e.takeBack}
		e.loop = bind(e)
		return e
	}}
}

func (e *each) Push(_ int, p Parcel) error {
	c := p.(chunk)
	e.out.origin = c.origin
	if err := e.visit(c); err != nil {
		return err
	}
	e.out.flush()
	return nil
}

// begin comes before the call for a record.
func (e *each) begin(offset int64) {
	if e.out.records.n >= vector {
		e.out.flush()
	}
	e.out.offset = offset
	e.out.spilt = false
	e.kept = e.out.records.n
}

func (e *each) takeBack() bool {
	e.out.records.n = min(e.kept, e.out.records.n)
	return !e.out.spilt
}

func (e *each) Finish() error { return e.out.finish() }

// Map is a step with one output for each record.
//
//go:noinline
func Map[T, U any](f func(T) U) Spec {
	return newTransform(TypeOf[T](), TypeOf[U](), func(from, to Record, at *cursor) {
		in := unsafe.Slice((*T)(from), at.n)
		out := unsafe.Slice((*U)(to), at.n)
		for at.next() {
			out[at.i] = f(in[at.i])
		}
	})
}

// Key is a step that pairs each record with a key.
//
//go:noinline
func Key[K, T any](key func(T) K) Spec {
	return newTransform(TypeOf[T](), TypeOf[batch.Pair[K, T]](), func(from, to Record, at *cursor) {
		in := unsafe.Slice((*T)(from), at.n)
		out := unsafe.Slice((*batch.Pair[K, T])(to), at.n)
		for at.next() {
			record, pair := in[at.i], &out[at.i]
			pair.Key = key(record)
			pair.Value = record
		}
	})
}

type transform struct {
	visitor
	out  buffer
	sent int // The records before this one are dealt with.
}

// newTransform takes a loop that sets each record of the output from that of the input with the same index.
func newTransform(in, out *Type, loop func(from, to Record, at *cursor)) Spec {
	return Spec{Routers: []Router{anywhere(in)}, Open: func(s *Step) Operator {
		t := &transform{out: newBuffer(out)}
		t.visitor = visitor{step: s, undo: t.skip, retract: always, loop: func(c chunk, at *cursor) error {
			loop(c.data, t.out.data, at)
			return nil
		}}
		return t
	}}
}

func always() bool { return true }

func (t *transform) Push(_ int, p Parcel) error {
	c := p.(chunk)
	t.out.resize(c.n)
	t.sent = 0
	if err := t.visit(c); err != nil {
		return err
	}
	t.skip(c, c.n)
	return nil
}

// skip sends the output up to a record, and leaves that one out.
func (t *transform) skip(c chunk, record int) bool {
	if record > t.sent {
		c.Records, c.given = t.out.Records, false
		t.step.send(Main, c.part(t.sent, record))
	}
	t.sent = record + 1
	return true
}

func (t *transform) Finish() error {
	t.out.release()
	return nil
}

// Pass is a step that passes on the records of all its inputs.
func Pass(t *Type, inputs int) Spec {
	return Spec{Routers: slices.Repeat([]Router{anywhere(t)}, inputs), Open: func(s *Step) Operator { return pass{s} }}
}

type pass struct{ step *Step }

func (o pass) Push(_ int, p Parcel) error {
	o.step.send(Main, p)
	return nil
}

func (pass) Finish() error { return nil }

// Values is a step that drops the keys of its pairs.
func Values(pairs, values *Type) Spec {
	offset := pairs.pairValue().Offset
	return newTransform(pairs, values, func(from, to Record, at *cursor) {
		values.gather(to, unsafe.Add(from, offset), pairs.size, at.n, nil)
	})
}
