package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/tasks"
)

// Source is a [batch.Source] of any type. Its Spec is the step that decodes its blocks.
type Source struct {
	Name string
	Spec Spec
	Open func(context.Context, batch.Resume) (Reader, error)
	// Wire carries blocks by their references.
	Wire Wire
	// Divides and Samples are as in [batch.Sharing]. Check fetches a sample.
	Divides bool
	Samples func(context.Context) ([][]byte, error)
	Check   func(ctx context.Context, ref []byte) error
}

// ErrUnseen is a block that a worker could not fetch, although its reader had it.
var ErrUnseen = errors.New("unseen input")

// NewSource erases the type of a source.
func NewSource[T any](name string, source batch.Source[T]) Source {
	sharing := batch.SharingOf(source)
	fetches := sharing.Fetch != nil && !sharing.Divides
	erased := Source{
		Name: name,
		Spec: Spec{Open: func(s *Step) Operator { return &decoder[T]{step: s, typ: TypeOf[T](), fetch: sharing.Fetch} }},
		Open: func(ctx context.Context, from batch.Resume) (Reader, error) {
			from.Shared = from.Shared && fetches
			r, err := source.Open(ctx, from)
			return &dealer[T]{Reader: r, name: name, reader: from.Reader, readers: from.Readers, fetches: fetches}, err
		},
		Wire:    blockWire[T]{},
		Divides: sharing.Divides,
		Check: func(ctx context.Context, ref []byte) error {
			_, err := sharing.Fetch(ctx, ref, nil)
			if errors.As(err, new(batch.Rejects)) {
				return nil
			}
			return err
		},
	}
	if fetches {
		erased.Samples = sharing.Samples
	}
	return erased
}

// block is a part of a [batch.Block], on its way to a task.
type block[T any] struct {
	batch.Block[T]
	origin   batch.Origin
	from, to int
}

func (b block[T]) Size() int { return b.to - b.from }

// blockWire leaves the records out. The step that gets such a block fetches them.
type blockWire[T any] struct{}

func (blockWire[T]) Append(dst []byte, p Parcel) ([]byte, error) {
	b := p.(block[T])
	dst = tasks.AppendBytes(appendOrigin(dst, b.origin), b.Ref)
	for _, n := range append([]int64{b.First, int64(b.Len), int64(b.from), int64(b.to), int64(len(b.Numbers))}, b.Numbers...) {
		dst = tasks.AppendNumber(dst, n)
	}
	return dst, nil
}

func (blockWire[T]) Decode(src []byte) (Parcel, error) {
	in := &tasks.Frame{Rest: src}
	b := block[T]{origin: readOrigin(in)}
	b.Partition = b.origin.Partition
	b.Ref = in.Bytes()
	b.First = in.Number()
	b.Len = int(in.Number())
	b.from = int(in.Number())
	b.to = int(in.Number())
	for range in.Count() {
		b.Numbers = append(b.Numbers, in.Number())
	}
	if b.from < 0 || b.from > b.to || b.to > b.Len {
		return nil, errors.New("its range of records is not within its block")
	}
	return b, in.Err
}

// decode returns all the block's records, and which of them are only placeholders.
func (b block[T]) decode(into []T) (records []T, rejects batch.Rejects, err error) {
	err = panics.Catch(func() (err error) {
		records, err = b.Decode(into)
		return err
	})
	if errors.As(err, &rejects) {
		err = nil
	}
	switch {
	case err != nil:
	case len(records) != b.Len || b.Numbers != nil && len(b.Numbers) != b.Len:
		err = batch.Errorf(batch.ErrInvalid, "a block whose Len is %d decoded to %d records, and has %d numbers",
			b.Len, len(records), len(b.Numbers))
	case !slices.IsSortedFunc(rejects, func(a, b batch.Reject) int { return a.Index - b.Index }):
		err = batch.Errorf(batch.ErrInvalid, "the rejects of a block are out of order")
	}
	return records, rejects, err
}

type decoder[T any] struct {
	step    *Step
	typ     *Type
	fetch   func(context.Context, []byte, []T) ([]T, error)
	records []T
	offsets [vector]int64
}

func (d *decoder[T]) Push(_ int, p Parcel) (err error) {
	b := p.(block[T])
	if b.Decode == nil {
		b.Decode = func(into []T) ([]T, error) {
			records, err := d.fetch(d.step.ctx, b.Ref, into)
			return records, batch.Mark(ErrUnseen, err)
		}
	}
	var rejects batch.Rejects
	if d.records, rejects, err = b.decode(d.records[:0]); err != nil {
		return fmt.Errorf("source %s, from %s:%d on: %w", b.origin.Source, b.Partition, b.First, err)
	}
	from := b.from
	for _, r := range rejects {
		if r.Index < from || r.Index >= b.to {
			continue
		}
		d.send(b, from, r.Index)
		from = r.Index + 1
		if r.Err == nil {
			continue
		}
		at := place{&b.origin, b.Number(r.Index)}
		if err := d.step.setAside(at, failedInput{text: r.Record}, batch.Mark(batch.ErrBadRecord, r.Err)); err != nil {
			return err
		}
	}
	d.send(b, from, b.to)
	clear(d.records)
	return nil
}

func (d *decoder[T]) send(b block[T], from, to int) {
	for ; from < to; from += vector {
		n := min(vector, to-from)
		if b.Numbers != nil {
			copy(d.offsets[:n], b.Numbers[from:])
		} else {
			for i := range n {
				d.offsets[i] = b.First + int64(from+i)
			}
		}
		records := Records{d.typ, Record(&d.records[from]), n}
		d.step.send(Main, chunk{Records: records, origin: b.origin, offsets: d.offsets[:n]})
	}
}

func (*decoder[T]) Finish() error { return nil }
