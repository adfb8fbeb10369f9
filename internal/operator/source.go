package operator

import (
	"context"
	"fmt"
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

// block is a [batch.Block] on its way to a task.
type block[T any] struct {
	batch.Block[T]
	origin batch.Origin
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
			_, err := block[T]{Block: b}.decode(nil) // It may have records, and lack only its Len.
			return err
		}
		round = append(round, block[T]{b, batch.Origin{Source: d.name, Partition: b.Partition, Sequence: sequence}})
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
	decode := sync.OnceValues(func() ([]T, error) { return b.decode(nil) })
	split := make([]block[T], min(parts, b.Len))
	for i := range split {
		from, to := i*b.Len/len(split), (i+1)*b.Len/len(split)
		split[i] = b
		split[i].First, split[i].Len = b.First+int64(from), to-from
		split[i].Decode = func(into []T) ([]T, error) {
			all, err := decode()
			if err != nil {
				return nil, err
			}
			return append(into, all[from:to]...), nil
		}
	}
	return split
}

func (b block[T]) decode(into []T) (records []T, err error) {
	err = Protect(func() (err error) {
		records, err = b.Decode(into)
		return err
	})
	if err == nil && len(records) != b.Len {
		err = batch.Errorf(batch.ErrInvalid, "a block whose Len is %d decoded to %d records", b.Len, len(records))
	}
	return records, err
}

type decoder[T any] struct {
	step    *Step
	records []T
	offsets [vector]int64
}

func (d *decoder[T]) Push(_ int, p Parcel) (err error) {
	b := p.(block[T])
	if d.records, err = b.decode(d.records[:0]); err != nil {
		return fmt.Errorf("source %s, from %s:%d on: %w", b.origin.Source, b.Partition, b.First, err)
	}
	for from := 0; from < b.Len; from += vector {
		n := min(vector, b.Len-from)
		for i := range n {
			d.offsets[i] = b.First + int64(from+i)
		}
		d.step.send(Main, batch.Chunk[T]{Origin: b.origin, Records: d.records[from : from+n], Offsets: d.offsets[:n]})
	}
	clear(d.records)
	return nil
}

func (*decoder[T]) Finish() error { return nil }
