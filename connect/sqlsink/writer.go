package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/panics"
)

type writer[T any] struct {
	sink Sink[T]
	row  *markRow
}

// errSift ends a transaction in which some record was at fault.
var errSift = errors.New("a record was rejected")

// errEnded must not be retried: a Commit has moved the mark over records that were not written.
var errEnded = batch.Errorf(batch.ErrInvalid, "its function has ended the transaction: leave Commit and Rollback to the sink. "+
	"If it has committed, the rest of that batch is missing from the database")

// Write pays for savepoints only once a record has failed.
func (w *writer[T]) Write(ctx context.Context, out batch.Output[T]) error {
	err := w.transact(ctx, out, (*transaction[T]).writeAll)
	if errors.Is(err, errSift) {
		return w.transact(ctx, out, (*transaction[T]).siftAll)
	}
	return err
}

func (*writer[T]) Close() error { return nil }

func (w *writer[T]) transact(ctx context.Context, out batch.Output[T], work func(*transaction[T], context.Context) error) error {
	// A transaction has the output of one commit, so all its calls of the function share a txid.
	ctx = context.WithValue(ctx, txidKey{}, out.Commit.TxID)
	ctx, watch := newWatch(ctx, w.sink.timeout)
	defer watch.stop()
	tx, err := w.sink.db.BeginTx(ctx, nil)
	if err != nil {
		return explain(ctx, err, unreachable(err))
	}
	watch.reset()
	if err = w.row.move(ctx, tx, out.After, out.Commit); err != nil {
		err = fmt.Errorf("moving its mark: %w", err)
	} else {
		err = work(&transaction[T]{sink: w.sink, out: out, tx: tx, watch: watch, refusals: batch.Refusals{}}, ctx)
	}
	watch.reset()
	if err != nil {
		// The function's error may be anything. A rollback that fails too shows a lost connection.
		lost := tx.Rollback()
		if errors.Is(lost, sql.ErrTxDone) && ctx.Err() == nil {
			return errEnded
		}
		return explain(ctx, err, lost != nil)
	}
	return commit(ctx, tx)
}

// commit need not know whether it took effect. After an error the mark is read again, and tells.
func commit(ctx context.Context, tx *sql.Tx) error {
	switch err := tx.Commit(); {
	case err == nil:
		return nil
	case errors.Is(err, sql.ErrTxDone) && ctx.Err() == nil:
		return errEnded
	case rejectsRow(err):
		return batch.Errorf(batch.ErrInvalid, "committing: %w. A deferred constraint names no record: "+
			"fix the data, or make it immediate", err)
	default:
		return explain(ctx, fmt.Errorf("committing: %w", err), unreachable(err))
	}
}

// transaction is one try at a batch.
type transaction[T any] struct {
	sink     Sink[T]
	out      batch.Output[T]
	tx       *sql.Tx
	watch    *watch
	refusals batch.Refusals
}

func (t *transaction[T]) writeAll(ctx context.Context) error {
	err := t.write(ctx, 0, len(t.out.Records))
	if blamesRecord(err) {
		return errSift
	}
	return err
}

func (t *transaction[T]) write(ctx context.Context, from, to int) error {
	for ; from < to; from += t.sink.most {
		end := min(to, from+t.sink.most)
		t.watch.reset()
		if err := panics.Catch(func() error { return t.sink.write(ctx, t.tx, t.out.Records[from:end:end]) }); err != nil {
			return err
		}
	}
	return nil
}

// siftAll finds all the records to refuse in one transaction, which commits if there are none.
func (t *transaction[T]) siftAll(ctx context.Context) error {
	for from := 0; from < len(t.out.Records); from += MaxRecords {
		if err := t.sift(ctx, from, min(len(t.out.Records), from+MaxRecords)); err != nil {
			return err
		}
	}
	if len(t.refusals) > 0 {
		return t.refusals
	}
	return nil
}

// sift halves a range that fails, so a record is written at most 11 times. What
// succeeds stays, so that each record meets the good ones before it.
func (t *transaction[T]) sift(ctx context.Context, from, to int) error {
	if err := t.exec(ctx, "SAVEPOINT tine"); err != nil {
		return err
	}
	failure := t.write(ctx, from, to)
	if failure != nil {
		if !blamesRecord(failure) {
			return failure
		}
		if err := t.exec(ctx, "ROLLBACK TO SAVEPOINT tine"); err != nil {
			return err
		}
	}
	if err := t.exec(ctx, "RELEASE SAVEPOINT tine"); err != nil || failure == nil {
		return err
	}
	if to-from == 1 {
		t.refusals[from] = failure
		if !t.out.DeadLetters {
			return t.refusals
		}
		return nil
	}
	middle := (from + to) / 2
	if err := t.sift(ctx, from, middle); err != nil {
		return err
	}
	return t.sift(ctx, middle, to)
}

func (t *transaction[T]) exec(ctx context.Context, statement string) error {
	t.watch.reset()
	_, err := t.tx.ExecContext(ctx, statement)
	return err
}
