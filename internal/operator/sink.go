package operator

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/state"
)

// Sink is a [batch.Sink] of any type. Its Spec is the step that puts the output
// into the journal, from where the leader delivers it.
type Sink struct {
	Name string
	Spec Spec
	Open func(ctx context.Context, at batch.Outlet) (Writer, batch.Commit, error)
}

// Writer is a [batch.Writer] of any type.
type Writer interface {
	// Deliver writes a commit's output, less the records whose numbers are in
	// skip, which is sorted. If the error is a [batch.Refusals], it also returns
	// a letter for each refused record, by number.
	Deliver(ctx context.Context, d batch.Delivery, rows state.Rows, skip []int) (map[int]batch.DeadLetter, error)
	// Buffer returns nil unless the writer is a [batch.Buffer].
	Buffer() batch.Buffer
	Close() error
}

// NewSink erases the type of a sink.
func NewSink[T any](name string, sink batch.Sink[T], codec *codec.Codec[T]) Sink {
	return Sink{
		Name: name,
		Spec: Spec{Routers: []Router{anywhere[T]()}, Open: func(s *Step) Operator { return newOutbox(s, name, codec) }},
		Open: func(ctx context.Context, at batch.Outlet) (Writer, batch.Commit, error) {
			w, mark, err := sink.Open(ctx, at)
			return &writer[T]{Writer: w, name: name, codec: codec}, mark, err
		},
	}
}

type outbox[T any] struct {
	visitor[T]
	table   state.TableID
	origin  batch.Origin
	rows    state.Rows
	offsets []int64
	scratch []byte
}

func newOutbox[T any](s *Step, sink string, codec *codec.Codec[T]) *outbox[T] {
	o := &outbox[T]{table: state.TableID{Kind: state.Output, Name: sink}}
	o.visitor = visitor[T]{step: s, show: showPlain[T], loop: func(c batch.Chunk[T], at *Cursor) (err error) {
		for at.Next() {
			if o.scratch, err = codec.Append(o.scratch[:0], &c.Records[at.I]); err != nil {
				return err
			}
			o.rows.Put(nil, o.scratch)
			o.offsets = append(o.offsets, c.Offsets[at.I])
		}
		return nil
	}}
	return o
}

// leastChange is the size up to which chunks that follow each other share a change, as dead letters do, which come one by one.
const leastChange = 4 << 10

func (o *outbox[T]) Push(_ int, p Parcel) error {
	c := p.(batch.Chunk[T])
	if n := len(o.offsets); n > 0 && (c.Origin != o.origin || c.Offsets[0] < o.offsets[n-1]) {
		o.flush()
	}
	o.origin = c.Origin
	err := o.visit(c)
	if len(o.rows) >= leastChange {
		o.flush()
	}
	return err
}

func (o *outbox[T]) flush() {
	if len(o.rows) == 0 {
		return
	}
	change := state.Change{Table: o.table, Rows: slices.Clone(o.rows)}
	o.step.addChange(Change{Change: change, Origin: o.origin, Offsets: slices.Clone(o.offsets)})
	o.rows, o.offsets = o.rows[:0], o.offsets[:0]
}

func (o *outbox[T]) Finish() error {
	o.flush()
	if cap(o.rows) > 1<<20 { // They have held a large record.
		o.rows, o.scratch = nil, nil
	}
	return nil
}

type writer[T any] struct {
	batch.Writer[T]
	name  string
	codec *codec.Codec[T]
}

func (w *writer[T]) Buffer() batch.Buffer {
	buffer, _ := w.Writer.(batch.Buffer)
	return buffer
}

func (w *writer[T]) Deliver(ctx context.Context, d batch.Delivery, rows state.Rows, skip []int) (map[int]batch.DeadLetter, error) {
	out, number := batch.Output[T]{Delivery: d}, -1
	for _, stored := range rows.All() {
		if number++; len(skip) > 0 && skip[0] == number {
			skip = skip[1:]
			continue
		}
		var record T
		if err := w.codec.Decode(stored, &record); err != nil {
			return nil, err
		}
		out.Records, out.Numbers = append(out.Records, record), append(out.Numbers, number)
	}
	err := w.Write(ctx, out)
	refusals, _ := errors.AsType[batch.Refusals](err)
	letters := map[int]batch.DeadLetter{}
	for _, i := range slices.Sorted(maps.Keys(refusals)) {
		letters[out.Numbers[i]] = NewDeadLetter("sink "+w.name, Show(out.Records[i]), refusals[i])
	}
	return letters, err
}
