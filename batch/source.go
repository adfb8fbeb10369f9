package batch

import (
	"context"
	"fmt"
	"log/slog"
)

// Source is input that can be read again from a position. That is all that
// exactly-once asks of it: a retry may be cut at other places than the attempt
// that failed. In a cluster, see [Sharing].
type Source[T any] interface {
	// Open returns a reader that goes on from the given positions. It is called
	// at every recovery, perhaps while a call to an abandoned reader still hangs.
	// ctx lasts as long as the reader is in use.
	Open(ctx context.Context, from Resume) (Reader[T], error)
}

// Resume is what a [Source] is opened with.
type Resume struct {
	// Topology and Source are the names of the topology and of the source in it.
	Topology, Source string
	// Positions holds the committed position of each partition. The reader may keep it.
	Positions map[string][]byte
	// Reached holds the positions of commits that the store has just lost, if any. A
	// source that no longer has the records up to them fails with [ErrLostInput].
	Reached map[string][]byte
	// Reader is this reader's number among Readers. There are several only if [Sharing.Divides].
	Reader, Readers int
	// Shared says that other workers could fetch blocks, so that a [Block.Ref] is of use.
	Shared bool
	// Drain says to treat the input that exists now as all there is.
	Drain bool
	// SeekFlags are the flags of `tine source seek` that pick this source, quoted for a shell. They are for error
	// messages that tell the user what to run.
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
	// Numbers, if set, has the number of each record, for those that are not consecutive.
	Numbers []int64
	// Decode appends the records to a slice. It is called at most once, on any
	// goroutine, perhaps after the reader has gone on or been closed. If some do not
	// parse, it still appends Len values, and its error is [Rejects].
	Decode func(into []T) ([]T, error)
	// Ref, if set, lets another worker read the block by [Sharing.Fetch].
	Ref []byte
}

// Number returns the number of record i in its partition.
func (b Block[T]) Number(i int) int64 {
	if b.Numbers != nil {
		return b.Numbers[i]
	}
	return b.First + int64(i)
}

// Rejects lists, in order, the records of a [Block] that did not decode.
type Rejects []Reject

// Reject is a bad record. It becomes a dead letter, or else stops the topology.
type Reject struct {
	// Index is its place in the block, from 0.
	Index int
	// Record is its text, for the dead letter.
	Record string
	// Err is nil for input that is not a record at all, such as a blank line. That is skipped.
	Err error
}

// Error counts the records.
func (r Rejects) Error() string { return fmt.Sprintf("%d records did not decode", len(r)) }

// Cut says where a [Reader.Read] ended.
type Cut struct {
	// Positions holds the new position of each partition that moved, in any
	// encoding. Others keep theirs. A nil position forgets its partition.
	Positions map[string][]byte
	// Seen is for a source whose records can vanish without a trace. For each partition in which this cut found
	// new records, it has the position from before the cut, with a note of those records. If the batch fails, Seen
	// is stored in place of Positions, so that the next reader can tell if the records are lost. Return both even
	// with the error of a cancelled read. Seen is ignored if [Sharing.Divides] is set.
	Seen map[string][]byte
	// More says to read again without waiting for a Wake. Under Drain, the
	// first cut without it ends the source.
	More bool
	// Unread says for each partition, by its name in a [Block], whether it has records left. Event time waits for
	// those that do. A source with one partition can leave it nil, and More is used instead.
	Unread map[string]bool
	// Backlog and Lag estimate the bytes and the records that are left to read.
	// Zero will do for one that is unknown.
	Backlog, Lag int64
	// Waiting says what keeps the reader from input that it should have, such as a file that is
	// missing. It makes the topology's status degraded. Leave it empty for input that is merely quiet.
	Waiting string
	// Committed, if set, is called once this cut has committed, so that the source can
	// pass that on or drop old input. It is called in order, on another goroutine than
	// Read, and must not block. After a failure it may never be.
	Committed func()
}
