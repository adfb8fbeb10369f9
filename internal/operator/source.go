package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tine/tine/batch"
)

// Source is a [batch.Source] of any type. Its Spec is the step that decodes its blocks.
type Source struct {
	Name string
	Spec Spec
	Open func(context.Context, batch.Resume) (Reader, error)
}

// Reader is a [batch.Reader] of any type.
type Reader interface {
	// Deal reads one batch, and spreads its records evenly over the tasks of an edge.
	Deal(ctx context.Context, limit batch.Limit, to Edge) (records int, cut batch.Cut, err error)
	Close() error
}

// NewSource erases the type of a source.
func NewSource[T any](name string, source batch.Source[T]) Source {
	return Source{
		Name: name,
		Spec: Spec{Open: func(s *Step) Operator { return &decoder[T]{step: s} }},
		Open: func(ctx context.Context, from batch.Resume) (Reader, error) {
			r, err := source.Open(ctx, from)
			return &dealer[T]{Reader: r, name: name}, err
		},
	}
}

// block is a part of a [batch.Block], on its way to a task.
type block[T any] struct {
	batch.Block[T]
	origin   batch.Origin
	from, to int
}

type dealer[T any] struct {
	batch.Reader[T]
	name string
	next int
}

func (d *dealer[T]) Deal(ctx context.Context, limit batch.Limit, to Edge) (records int, cut batch.Cut, err error) {
	var round []block[T]
	deal := func(blocks []block[T]) error {
		for _, b := range blocks {
			d.next = (d.next + 1) % to.Tasks
			if err := to.Send(d.next, b); err != nil {
				return err
			}
		}
		return nil
	}
	sequence := 0
	cut, err = d.Read(ctx, limit, func(b batch.Block[T]) error {
		switch {
		case b.Decode == nil && b.Len != 0:
			return batch.Errorf(batch.ErrInvalid, "a block has no Decode")
		case b.Decode == nil:
			return nil
		case b.Len == 0:
			_, _, err := block[T]{Block: b}.decode(nil) // It may have records, and lack only its Len.
			return err
		}
		round = append(round, block[T]{b, batch.Origin{Source: d.name, Partition: b.Partition, Sequence: sequence}, 0, b.Len})
		if records, sequence = records+b.Len, sequence+1; len(round) < to.Tasks {
			return nil
		}
		full := round
		round = nil
		return deal(full)
	})
	if err == nil && records > 0 && len(cut.Positions) == 0 {
		err = batch.Errorf(batch.ErrInvalid, "it gave records and no new position, so a restart would read them again: set Cut.Positions")
	}
	// Too few blocks are left to go round, and their records may be slow to process.
	for i := 0; i < len(round) && err == nil; i++ {
		err = deal(round[i].split(to.Tasks))
	}
	return records, cut, err
}

func (b block[T]) split(parts int) []block[T] {
	whole := b.Block
	decode := sync.OnceValues(func() ([]T, error) { return whole.Decode(nil) })
	b.Decode = func(into []T) ([]T, error) {
		all, err := decode()
		return append(into, all...), err
	}
	split := make([]block[T], min(parts, whole.Len))
	for i := range split {
		split[i] = b
		split[i].from, split[i].to = i*whole.Len/len(split), (i+1)*whole.Len/len(split)
	}
	return split
}

// decode returns all the block's records, and which of them are only placeholders.
func (b block[T]) decode(into []T) (records []T, rejects batch.Rejects, err error) {
	err = Protect(func() (err error) {
		records, err = b.Decode(into)
		return err
	})
	if errors.As(err, &rejects) {
		err = nil
	}
	switch {
	case err != nil:
	case len(records) != b.Len || b.Numbers != nil && len(b.Numbers) != b.Len:
		err = batch.Errorf(batch.ErrInvalid, "a block whose Len is %d decoded to %d records, and has %d numbers", b.Len, len(records), len(b.Numbers))
	case !slices.IsSortedFunc(rejects, func(a, b batch.Reject) int { return a.Index - b.Index }):
		err = batch.Errorf(batch.ErrInvalid, "the rejects of a block are out of order")
	}
	return records, rejects, err
}

func (b block[T]) number(i int) int64 {
	if b.Numbers != nil {
		return b.Numbers[i]
	}
	return b.First + int64(i)
}

type decoder[T any] struct {
	step    *Step
	records []T
	offsets [vector]int64
}

func (d *decoder[T]) Push(_ int, p Parcel) (err error) {
	b := p.(block[T])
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
		if from = r.Index + 1; r.Err == nil {
			continue
		}
		at := place{&b.origin, b.number(r.Index)}
		if err := d.step.setAside(at, func() (string, string) { return "", r.Record }, batch.Mark(batch.ErrBadRecord, r.Err)); err != nil {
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
		for i := range n {
			d.offsets[i] = b.number(from + i)
		}
		d.step.send(Main, batch.Chunk[T]{Origin: b.origin, Records: d.records[from : from+n], Offsets: d.offsets[:n]})
	}
}

func (*decoder[T]) Finish() error { return nil }
