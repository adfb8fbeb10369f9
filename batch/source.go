package batch

import (
	"context"
	"log/slog"
)

// Source is input that can be read again from a position. That is all that
// exactly-once asks of it: a retry may be cut at other places than the attempt
// that failed.
type Source[T any] interface {
	// Open returns a reader that goes on from the given positions. It is called
	// at every recovery, perhaps while a call to an abandoned reader still hangs.
	// ctx lasts as long as the reader is in use.
	Open(ctx context.Context, from Resume) (Reader[T], error)
}

// Resume is what a [Source] is opened with.
type Resume struct {
	// Positions holds the committed position of each partition. The reader may keep it.
	Positions map[string][]byte
	// Reached holds the positions of commits that the store has just lost, if any. A
	// source that no longer has the records up to them fails with [ErrLostInput].
	Reached map[string][]byte
	// Drain says to treat the input that exists now as all there is.
	Drain bool
	// SeekFlags are the flags of `tine source seek` that pick this source, quoted
	// for a shell. They are for messages that name the way out.
	SeekFlags string
	// Wake asks for another Read. A reader that has reported no more input
	// calls it when there may be some. It is safe on any goroutine, at any time.
	Wake   func()
	Logger *slog.Logger
}

// Reader reads a source, one batch after another. Its methods are called by one
// goroutine. After an error it is only closed.
type Reader[T any] interface {
	// Read emits the records that follow those of the last call, each partition's
	// in order, and no more than the limit. It may wait for records that it knows
	// to exist, but never for new ones. If records that it owes are gone for
	// good, it fails with [ErrLostInput].
	Read(ctx context.Context, limit Limit, emit func(Block[T]) error) (Cut, error)
	Close() error
}

// Limit bounds a [Reader.Read]. Both fields are positive.
type Limit struct {
	// Records is never exceeded.
	Records int
	// Bytes may be exceeded by the last block.
	Bytes int
}

// Block is a run of records of one partition, not yet decoded. The blocks of a
// batch are decoded in parallel, so one partition can keep every core busy.
type Block[T any] struct {
	// Partition names the partition to people: a file's path, say.
	Partition string
	// First is the number of the first record in its partition.
	First int64
	// Len is the number of records.
	Len int
	// Decode appends the records to a slice. It is called at most once, on any
	// goroutine, perhaps after the reader has gone on or been closed.
	Decode func(into []T) ([]T, error)
}

// Cut says where a [Reader.Read] ended.
type Cut struct {
	// Positions holds the new position of each partition that moved, in any
	// encoding. Others keep theirs. A nil position forgets its partition.
	Positions map[string][]byte
	// More says to read again without waiting for a Wake. Under Drain, the
	// first cut without it ends the source.
	More bool
	// Backlog estimates the bytes that are left to read. Zero will do if unknown.
	Backlog int64
}
