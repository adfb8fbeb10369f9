package tridenttest

import (
	"context"
	"slices"
	"sync"

	"github.com/tine/tine/batch"
)

// Sink collects output, exactly once.
type Sink[T any] struct {
	mu      sync.Mutex
	mark    batch.Commit
	records []T
}

// NewSink returns an empty sink.
func NewSink[T any]() *Sink[T] { return &Sink[T]{} }

// Records returns all that the sink has been given, in order.
func (s *Sink[T]) Records() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.records)
}

// Open implements [batch.Sink].
func (s *Sink[T]) Open(context.Context, batch.Outlet) (batch.Writer[T], batch.Commit, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return sinkWriter[T]{s}, s.mark, nil
}

type sinkWriter[T any] struct{ sink *Sink[T] }

func (w sinkWriter[T]) Write(_ context.Context, out batch.Output[T]) error {
	s := w.sink
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mark != out.After {
		return batch.Errorf(batch.ErrTransient, "its mark is at %s, and the write expects %s", s.mark, out.After)
	}
	s.mark = out.Commit
	s.records = append(s.records, out.Records...)
	return nil
}

func (sinkWriter[T]) Close() error { return nil }
