package batch

import "context"

// Sharing is how the workers of a cluster share a [Source]. With the zero Sharing
// the leader reads it, and its records stay there until a step repartitions them.
type Sharing[T any] struct {
	// Divides says that each worker opens a reader, which reads only the partitions
	// that [Resume.Owns]. It suits a server that every worker can reach.
	Divides bool

	// Fetch reads a block again from its [Block.Ref], as its Decode would. One reader
	// then cuts the batches, and each worker reads its blocks for itself, so that even
	// one partition is shared. It fails unless it finds the very same records.
	Fetch func(ctx context.Context, ref []byte, into []T) ([]T, error)
	// Samples, if set, returns a small Ref into each partition that this worker sees.
	// Workers fetch each other's, so one that sees other input is found out early.
	Samples func(ctx context.Context) ([][]byte, error)
}

// SharingOf returns the result of a source's method Sharing, if it has one. A source
// that wraps another should pass that on.
func SharingOf[T any](source Source[T]) Sharing[T] {
	if s, ok := source.(interface{ Sharing() Sharing[T] }); ok {
		return s.Sharing()
	}
	return Sharing[T]{}
}

// Owns reports whether a partition is this reader's. Number the partitions in any way
// that every worker agrees on; consecutive numbers are spread evenly.
func (r Resume) Owns(partition int) bool { return r.Readers <= 1 || partition%r.Readers == r.Reader }
