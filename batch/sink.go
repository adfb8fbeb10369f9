package batch

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

// Sink is a place for output. It gets only committed output, in txid order, and
// a batch that is delivered again has the same records in the same order.
//
// A sink is exactly-once if it keeps a mark: the last [Commit] that it wrote,
// stored atomically with that commit's records. One that cannot is at-least-once.
type Sink[T any] interface {
	// Open returns a writer and the sink's mark, which is zero if it has written
	// nothing. A sink that keeps no mark returns at.Known.
	Open(ctx context.Context, at Outlet) (w Writer[T], mark Commit, err error)
}

// Outlet is what a [Sink] is opened with.
type Outlet struct {
	// Topology and Sink are the names of the topology and of the sink in it. Together they can name the sink's
	// mark.
	Topology, Sink string
	// Known is the last commit that the store knows to be delivered.
	Known  Commit
	Logger *slog.Logger
}

// Writer writes to a sink. Its methods are called by one goroutine. After an
// error other than [Refusals] it is only closed.
type Writer[T any] interface {
	// Write returns nil once the records are visible and durable. A sink with a
	// mark moves it from out.After to out.Commit in the same atomic step. If the
	// mark is not at out.After it writes nothing and fails, which stops a writer
	// that has been replaced.
	//
	// ctx has no deadline, so give requests their own. A write that outlasts the
	// batch timeout is reported as trouble.
	Write(ctx context.Context, out Output[T]) error
	Close() error
}

// Buffer is a [Writer] that gathers the output of many batches. Its Write only takes
// records in, and out.After is then the commit that it took last. What has not been
// flushed when it is closed must be dropped, and is written again.
type Buffer interface {
	// Due returns when to flush what the buffer holds. The flush comes sooner if that output keeps half of the
	// journal from being trimmed, or if the topology ends or is asked to catch up.
	Due() time.Time
	// Flush makes all that it holds visible and durable, and moves the mark over it,
	// as Write does for other writers.
	Flush(ctx context.Context) error
}

// Output is what one batch has for a sink. Batches that have nothing are skipped.
type Output[T any] struct {
	Delivery
	Records []T
	// Numbers holds each record's number in the batch's output. It has gaps
	// where records have been set aside.
	Numbers []int
}

// Delivery is the part of an [Output] that does not depend on the type of its records.
type Delivery struct {
	// After is the commit that was delivered last, and Commit is this one.
	After, Commit Commit
	// DeadLetters says that [Refusals] are set aside. If not, the first stops the
	// topology, and a writer with no mark should not go on past it.
	DeadLetters bool
	// InHistory reports whether an earlier commit led to this one, and was not lost
	// when the store went back in time. A sink that keeps a commit for each row, and
	// no mark, needs it. A commit from over 1,000 recoveries ago is taken on trust.
	InHistory func(Commit) bool
}

// ID returns a name for record i that no other record of this sink has, and
// that is the same when the record is delivered again.
func (o Output[T]) ID(i int) string {
	return fmt.Sprintf("%d-%016x-%d", o.Commit.TxID, o.Commit.ID, o.Numbers[i])
}

// Refusals is the error of a [Writer.Write] that left its mark alone because it
// can never take some records. It holds the reason for each, by its index in
// [Output.Records]. With dead letters, they are set aside and Write is called
// again without them. Otherwise the topology stops.
type Refusals map[int]error

// Error counts the refused records, and gives the reason for the first.
func (r Refusals) Error() string {
	if len(r) == 0 {
		return "it returned an empty batch.Refusals: return nil for a write that succeeded"
	}
	first := -1
	for i := range r {
		if first < 0 || i < first {
			first = i
		}
	}
	return fmt.Sprintf("%d of its records refused, the first because: %v", len(r), r[first])
}

// Is makes a refusal an [ErrBadRecord].
func (r Refusals) Is(kind error) bool { return kind == ErrBadRecord }
