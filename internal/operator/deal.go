package operator

import (
	"context"
	"sync"

	"github.com/tine/tine/batch"
)

// Reader is a [batch.Reader] of any type.
type Reader interface {
	// Deal reads one batch, and spreads its records evenly over the tasks of an edge. Only
	// blocks that can be fetched go to other workers.
	Deal(ctx context.Context, limit batch.Limit, to Edge) (records int, cut batch.Cut, err error)
	Close() error
}

type dealer[T any] struct {
	batch.Reader[T]
	name            string
	reader, readers int
	fetches         bool
	near, far       hand[T]
}

// hand deals blocks to a range of tasks in turn.
type hand[T any] struct {
	Span
	send  func(task int, p Parcel) error
	round []block[T]
	next  int
}

func (d *dealer[T]) Deal(ctx context.Context, limit batch.Limit, to Edge) (records int, cut batch.Cut, err error) {
	d.near.Span = to.Near
	d.near.send = to.Send
	d.far.Span = Span{Count: to.Tasks}
	d.far.send = to.Send
	sequence := d.reader
	cut, err = d.Read(ctx, limit, func(b batch.Block[T]) error {
		whole := block[T]{b, batch.Origin{Source: d.name, Partition: b.Partition, Sequence: sequence}, 0, b.Len}
		switch {
		case b.Decode == nil && b.Len != 0:
			return batch.Errorf(batch.ErrInvalid, "a block has no Decode")
		case b.Decode == nil:
			return nil
		case b.Len == 0:
			_, _, err := whole.decode(nil) // It may have records, and lack only its Len.
			return err
		}
		records, sequence = records+b.Len, sequence+d.readers
		if d.fetches && b.Ref != nil {
			return d.far.add(whole)
		}
		return d.near.add(whole)
	})
	if err == nil && records > 0 && len(cut.Positions) == 0 {
		err = batch.Errorf(batch.ErrInvalid, "it gave records and no new position, so a restart would read them again: set Cut.Positions")
	}
	for _, h := range []*hand[T]{&d.far, &d.near} {
		// Too few blocks are left to go round, and their records may be slow to process.
		for i := 0; i < len(h.round) && err == nil; i++ {
			err = h.deal(h.round[i].split(h.Count))
		}
		h.round = nil
	}
	return records, cut, err
}

func (h *hand[T]) add(b block[T]) error {
	h.round = append(h.round, b)
	if len(h.round) < h.Count {
		return nil
	}
	full := h.round
	h.round = nil
	return h.deal(full)
}

func (h *hand[T]) deal(blocks []block[T]) error {
	for _, b := range blocks {
		h.next = (h.next + 1) % h.Count
		if err := h.send(h.First+h.next, b); err != nil {
			return err
		}
	}
	return nil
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
		split[i].from = i * whole.Len / len(split)
		split[i].to = (i + 1) * whole.Len / len(split)
	}
	return split
}
