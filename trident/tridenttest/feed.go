package tridenttest

import (
	"context"
	"strconv"
	"sync"

	"github.com/tine/tine/batch"
)

const feedPartition = "feed"

// Feed is a source that a test fills. It keeps every record, so that a retry or
// a restart can read it again. The place of its third record is "feed:3".
type Feed[T any] struct {
	mu      sync.Mutex
	records []T
}

// NewFeed returns a feed that starts with the given records.
func NewFeed[T any](records ...T) *Feed[T] {
	f := &Feed[T]{}
	f.Add(records...)
	return f
}

// Add appends records. They wait for the next [Kit.Commit] or restart.
func (f *Feed[T]) Add(records ...T) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.records = append(f.records, records...)
}

// Open implements [batch.Source].
func (f *Feed[T]) Open(_ context.Context, from batch.Resume) (batch.Reader[T], error) {
	r := &feedReader[T]{feed: f}
	if position, ok := from.Positions[feedPartition]; ok {
		var err error
		if r.next, err = strconv.Atoi(string(position)); err != nil {
			return nil, batch.Errorf(batch.ErrMismatch, "its stored position is not that of a feed: %w", err)
		}
	}
	return r, nil
}

type feedReader[T any] struct {
	feed *Feed[T]
	next int
}

func (r *feedReader[T]) Read(_ context.Context, limit batch.Limit, emit func(batch.Block[T]) error) (batch.Cut, error) {
	r.feed.mu.Lock()
	all := r.feed.records
	r.feed.mu.Unlock()
	if r.next > len(all) {
		return batch.Cut{}, batch.Errorf(batch.ErrMismatch, "%d records were read, and this feed has %d: keep one feed across restarts",
			r.next, len(all))
	}
	records := all[r.next:min(len(all), r.next+limit.Records)]
	if len(records) == 0 {
		return batch.Cut{}, nil
	}
	decode := func(into []T) ([]T, error) { return append(into, records...), nil }
	block := batch.Block[T]{Partition: feedPartition, First: int64(r.next) + 1, Len: len(records), Decode: decode}
	r.next += len(records)
	return batch.Cut{Positions: map[string][]byte{feedPartition: []byte(strconv.Itoa(r.next))}, More: r.next < len(all)}, emit(block)
}

func (*feedReader[T]) Close() error { return nil }
