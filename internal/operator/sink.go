package operator

import (
	"context"
	"errors"
	"io"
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
	Deliver(ctx context.Context, d batch.Delivery, rows state.Records, skip []int) (map[int]batch.KeptLetter, error)
	// Buffer returns nil unless the writer is a [batch.Buffer].
	Buffer() batch.Buffer
	Close() error
}

// Overlapper is a [Writer] that works on later commits while an earlier one is not done. Each commit is begun once, in txid
// order, and is awaited until it is done. Deliver then only gives its outcome.
type Overlapper interface {
	// HasRoom reports whether to begin another commit. It does whenever all that were begun are done.
	HasRoom() bool
	// Begin takes the arguments of Deliver, and does not wait. d.After is not set.
	Begin(ctx context.Context, d batch.Delivery, rows state.Records, skip []int) error
	// Await waits until a commit that was begun is done, or until a signal on more. It reports whether the commit is done.
	Await(commit batch.Commit, more <-chan struct{}) (done bool)
}

// OpenSink is [batch.Sink.Open] with the type of the records erased. It returns the writer with its method Write.
type OpenSink func(context.Context, batch.Outlet) (io.Closer, Write, batch.Commit, error)

// Write is [batch.Writer.Write], with the fields of a [batch.Output].
type Write func(ctx context.Context, d batch.Delivery, records Records, numbers []int) error

// NewSink returns a sink for records of a type.
func NewSink(name string, t *Type, records *codec.Value, open OpenSink) Sink {
	return Sink{
		Name: name,
		Spec: Spec{Routers: []Router{anywhere(t)}, Open: func(s *Step) Operator { return newOutbox(s, name, records) }},
		Open: func(ctx context.Context, at batch.Outlet) (Writer, batch.Commit, error) {
			w, write, mark, err := open(ctx, at)
			return &writer{Closer: w, write: write, name: name, typ: t, codec: records}, mark, err
		},
	}
}

type outbox struct {
	visitor
	table   state.TableID
	origin  batch.Origin
	rows    state.Rows
	offsets []int64
	scratch []byte
}

func newOutbox(s *Step, sink string, records *codec.Value) *outbox {
	o := &outbox{table: state.TableID{Kind: state.Output, Name: sink}}
	o.visitor = visitor{step: s, loop: func(c chunk, at *cursor) (err error) {
		for at.next() {
			if o.scratch, err = records.Append(o.scratch[:0], c.At(at.i)); err != nil {
				return err
			}
			o.rows.Put(nil, o.scratch)
			o.offsets = append(o.offsets, c.offsets[at.i])
		}
		return nil
	}}
	return o
}

// leastChange is the size up to which chunks that follow each other share a change, as dead letters do, which come one by one.
const leastChange = 4 << 10

func (o *outbox) Push(_ int, p Parcel) error {
	c := p.(chunk)
	if n := len(o.offsets); n > 0 && (c.origin != o.origin || c.offsets[0] < o.offsets[n-1]) {
		o.flush()
	}
	o.origin = c.origin
	o.step.prefetchStrings(c.Records)
	err := o.visit(c)
	if len(o.rows) >= leastChange {
		o.flush()
	}
	return err
}

func (o *outbox) flush() {
	if len(o.rows) == 0 {
		return
	}
	change := state.Change{Table: o.table, Rows: slices.Clone(o.rows)}
	o.step.addChange(Change{Change: change, Origin: o.origin, Offsets: slices.Clone(o.offsets)})
	o.rows = o.rows[:0]
	o.offsets = o.offsets[:0]
}

func (o *outbox) Finish() error {
	o.flush()
	if cap(o.rows) > 1<<20 { // They have held a large record.
		o.rows, o.scratch = nil, nil
	}
	return nil
}

type writer struct {
	io.Closer
	write Write
	name  string
	typ   *Type
	codec *codec.Value
}

func (w *writer) Buffer() batch.Buffer {
	buffer, _ := w.Closer.(batch.Buffer)
	return buffer
}

func (w *writer) Deliver(ctx context.Context, d batch.Delivery, rows state.Records, skip []int) (map[int]batch.KeptLetter, error) {
	count := rows.Count()
	records := newBuffer(w.typ)
	numbers := make([]int, 0, count)
	records.reserve(count)
	for number, stored := range rows.All() {
		if len(skip) > 0 && skip[0] == number {
			skip = skip[1:]
			continue
		}
		if err := w.codec.Decode(stored, records.add()); err != nil {
			return nil, err
		}
		numbers = append(numbers, number)
	}
	err := w.write(ctx, d, records.Records, numbers)
	refusals, _ := errors.AsType[batch.Refusals](err)
	letters := map[int]batch.KeptLetter{}
	for i, cause := range refusals {
		letters[numbers[i]] = records.failed(i, false).letter("sink "+w.name, cause, true)
	}
	return letters, err
}
