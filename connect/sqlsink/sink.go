package sqlsink

import (
	"context"
	"database/sql"
	"math"
	"regexp"
	"time"

	"github.com/tine/tine/batch"
)

const (
	// DefaultMarkTable is the default of [Sink.MarkTable].
	DefaultMarkTable = "tine_marks"
	// DefaultTimeout is the default of [Sink.Timeout].
	DefaultTimeout = 30 * time.Second
	// MaxRecords is the most records that the function of [Many] gets at once.
	MaxRecords = 1000
)

// Sink is a database, and the statements that write records to it.
type Sink[T any] struct {
	db      *sql.DB
	write   func(context.Context, *sql.Tx, []T) error
	most    int
	table   string
	timeout time.Duration
}

// Each calls a function for each record, in order. The function must make its changes
// through tx, return any error that it gets from it, and neither commit nor roll back.
// It may be called again for a record, once what it did has been rolled back.
//
// A record is refused if the database rejects its data or it breaks a constraint, and
// if the function panics or returns a [batch.ErrBadRecord].
func Each[T any](db *sql.DB, write func(ctx context.Context, tx *sql.Tx, record T) error) Sink[T] {
	s := Many[T](db, nil)
	s.most = 1
	if write != nil {
		s.write = func(ctx context.Context, tx *sql.Tx, one []T) error { return write(ctx, tx, one[0]) }
	}
	return s
}

// Many is [Each] for 1 to [MaxRecords] records at a time, which saves round trips. The
// function must not change the slice. To find the records to refuse, it is called
// again with parts of it.
func Many[T any](db *sql.DB, write func(ctx context.Context, tx *sql.Tx, records []T) error) Sink[T] {
	return Sink[T]{db: db, write: write, most: MaxRecords, table: DefaultMarkTable, timeout: DefaultTimeout}
}

type txidKey struct{}

// TxID returns the txid of the commit that a call's records belong to, given the context that a function of [Each],
// [Many] or [Changes] gets. It is the same when the function is called again for those records. For any other
// context it is 0, which no commit has.
//
// Store it with each row, to find the rows to delete after a restore.
func TxID(ctx context.Context) batch.TxID {
	txid, _ := ctx.Value(txidKey{}).(batch.TxID)
	return txid
}

// MarkTable sets the table that holds the mark, as "name" or "schema.name". It is made
// if it is missing, and any number of sinks may share it.
func (s Sink[T]) MarkTable(name string) Sink[T] {
	s.table = name
	return s
}

// Timeout sets how long one call of the function, or one of the sink's own statements,
// may take before the batch is tried again. On PostgreSQL it is also about how long a
// frozen writer can hold up its successor.
func (s Sink[T]) Timeout(limit time.Duration) Sink[T] {
	s.timeout = limit
	return s
}

// maxTimeout is the most that PostgreSQL takes.
const maxTimeout = math.MaxInt32 * time.Millisecond

var validTable = regexp.MustCompile(`^([A-Za-z_]\w{0,62}\.)?[A-Za-z_]\w{0,62}$`)

// Open implements [batch.Sink].
func (s Sink[T]) Open(ctx context.Context, at batch.Outlet) (batch.Writer[T], batch.Commit, error) {
	if err := s.check(); err != nil {
		return nil, batch.Commit{}, err
	}
	ctx, watch := newWatch(ctx, s.timeout)
	defer watch.stop()
	row := &markRow{table: s.table, topology: at.Topology, sink: at.Sink, timeout: s.timeout}
	mark, err := row.open(ctx, s.db)
	if err != nil {
		return nil, mark, explain(ctx, err, unreachable(err))
	}
	return &writer[T]{sink: s, row: row}, mark, nil
}

func (s Sink[T]) check() error {
	switch {
	case s.db == nil || s.write == nil:
		return batch.Errorf(batch.ErrInvalid, "an SQL sink needs a database and a function")
	case !validTable.MatchString(s.table):
		return batch.Errorf(batch.ErrInvalid, "%q cannot name the table of marks: "+
			"use up to 63 letters, digits and _, perhaps after a schema and a dot", s.table)
	case s.timeout < time.Millisecond || s.timeout > maxTimeout:
		return batch.Errorf(batch.ErrInvalid, "its timeout is %s, and must be from 1 ms to 24 days", s.timeout)
	}
	return nil
}
