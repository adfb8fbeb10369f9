package connecttest

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/wait"
)

// reader drives a [batch.Reader] as a topology does, and checks each cut.
type reader[T any] struct {
	*input[T]
	reader batch.Reader[T]
	ctx    context.Context
	close  func()
	woken  chan struct{}

	more             bool
	positions, moved map[string][]byte
	commits          []func()
}

func (in *input[T]) open(from batch.Resume) *reader[T] {
	in.t.Helper()
	ctx, cancel := context.WithTimeout(in.t.Context(), 2*waitLimit)
	in.t.Cleanup(cancel)
	r := &reader[T]{
		input:     in,
		ctx:       ctx,
		woken:     make(chan struct{}, 1),
		more:      true,
		positions: map[string][]byte{},
		moved:     map[string][]byte{},
	}
	apply(r.positions, from.Positions)
	from.Topology = "connecttest"
	from.Source = "input"
	from.SeekFlags = "--source input"
	from.Positions = maps.Clone(r.positions)
	from.Readers = max(1, from.Readers)
	from.Logger = logger(in.t)
	from.Wake = func() { wait.Nudge(r.woken) }
	var err error
	r.reader, err = in.Source.Open(ctx, from)
	must(in.t, "Open", err)
	r.close = sync.OnceFunc(func() {
		defer cancel()
		must(in.t, "Close", r.reader.Close())
	})
	in.t.Cleanup(r.close)
	return r
}

func apply(positions, moved map[string][]byte) {
	for partition, position := range moved {
		positions[partition] = bytes.Clone(position)
		if position == nil {
			delete(positions, partition)
		}
	}
}

// read cuts one batch.
func (r *reader[T]) read(limit batch.Limit) (blocks []batch.Block[T]) {
	r.t.Helper()
	select {
	case <-r.woken:
	default:
	}
	cut, err := r.reader.Read(r.ctx, limit, func(b batch.Block[T]) error {
		if b.Len > 0 {
			blocks = append(blocks, b)
		}
		return nil
	})
	must(r.t, "Read", err)
	for _, b := range blocks {
		if b.Decode == nil || b.Numbers != nil && len(b.Numbers) != b.Len {
			r.t.Fatalf("a block of %d records has no Decode, or %d Numbers", b.Len, len(b.Numbers))
		}
	}
	switch n := count(blocks); {
	case r.ctx.Err() != nil:
		r.t.Fatalf("reading has not ended after %s: Read must not wait for new records, nor report More for ever", 2*waitLimit)
	case n > limit.Records:
		r.t.Fatalf("Read gave %d records under a limit of %d", n, limit.Records)
	case limit.Bytes == 1 && len(blocks) > 1:
		r.t.Fatalf("Read gave %d blocks under a limit of 1 byte, which only the last block may exceed", len(blocks))
	case n > 0 && len(cut.Positions) == 0:
		r.t.Fatalf("Read gave records and no position")
	}
	r.more = cut.More
	apply(r.positions, cut.Positions)
	for partition, position := range cut.Positions {
		r.moved[partition] = bytes.Clone(position)
	}
	if cut.Committed != nil && len(cut.Positions) > 0 {
		r.commits = append(r.commits, cut.Committed)
	}
	return blocks
}

func count[T any](blocks []batch.Block[T]) (records int) {
	for _, b := range blocks {
		records += b.Len
	}
	return records
}

// readUpTo reads until the blocks' lengths add up to at least n. Like a topology, it calls Read only after More or
// a Wake.
func (r *reader[T]) readUpTo(n int, limit batch.Limit) (blocks []batch.Block[T]) {
	r.t.Helper()
	timeout := time.After(waitLimit)
	for count(blocks) < n {
		if !r.more {
			select {
			case <-r.woken:
			case <-timeout:
				r.t.Fatalf("%d records have not come after %s: they were skipped, or the reader neither set Cut.More nor called Wake",
					n-count(blocks), waitLimit)
			}
		}
		blocks = append(blocks, r.read(limit)...)
	}
	return blocks
}

// readTexts reads until it has at least n records that are not passed over.
func (r *reader[T]) readTexts(n int, limit batch.Limit) (texts []string) {
	r.t.Helper()
	for len(texts) < n {
		texts = append(texts, r.decode(r.readUpTo(n-len(texts), limit))...)
	}
	return texts
}

// readAll reads all that was added, and decodes none of it.
func (r *reader[T]) readAll(limit batch.Limit) []batch.Block[T] {
	r.t.Helper()
	return append(r.readUpTo(r.total, limit), r.drain(limit)...)
}

// maxSkipped ends the reading of a source that repeats itself for ever.
const maxSkipped = 10_000

// drain reads up to the first cut without More.
func (r *reader[T]) drain(limit batch.Limit) (blocks []batch.Block[T]) {
	r.t.Helper()
	for r.more && count(blocks) <= r.total+maxSkipped {
		blocks = append(blocks, r.read(limit)...)
	}
	return blocks
}
