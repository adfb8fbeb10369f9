package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tine/tine/batch"
)

const (
	createMarks = `CREATE TABLE IF NOT EXISTS %s (topology VARCHAR(100) NOT NULL, sink VARCHAR(100) NOT NULL, ` + markColumns
	markColumns = `txid BIGINT NOT NULL, commit_id BIGINT NOT NULL, PRIMARY KEY (topology, sink))`
	selectMark  = `SELECT topology, sink, txid, commit_id FROM %s WHERE topology = ? AND sink = ?`
	insertMark  = `INSERT INTO %s (topology, sink, txid, commit_id) VALUES (?, ?, 0, 0)`
	updateMark  = `UPDATE %s SET txid = ?, commit_id = ? WHERE topology = ? AND sink = ? AND txid = ? AND commit_id = ?`

	// MySQL and MariaDB compare text without regard to case, so there the names are bytes.
	createMySQLMarks = `CREATE TABLE IF NOT EXISTS %s (topology VARBINARY(400) NOT NULL, sink VARBINARY(400) NOT NULL, ` +
		markColumns + ` ENGINE=InnoDB`
	alterMySQLMarks = `ALTER TABLE %s MODIFY topology VARBINARY(400) NOT NULL, MODIFY sink VARBINARY(400) NOT NULL`

	// For one transaction, have PostgreSQL end it if its writer falls silent, and
	// acknowledge its commit only once that is durable.
	guardTransaction = `SELECT set_config('idle_in_transaction_session_timeout', $1, true),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`

	// That limit misses a writer that froze in mid-statement, as in a COPY. So end the
	// session that holds this mark, if it waits for a client that would have timed out by now.
	evictFrozen = `SELECT pg_terminate_backend(a.pid) FROM pg_stat_activity a JOIN %s m ON a.backend_xid = m.xmax
		WHERE m.topology = ? AND m.sink = ? AND a.usename = session_user AND a.wait_event_type = 'Client'
		AND a.state_change < clock_timestamp() - make_interval(secs => ?)`
)

// markRow is a sink's row in the table of marks.
type markRow struct {
	table, topology, sink string
	timeout               time.Duration
	postgres, mysql       bool
}

// sql fills in the table, whose name has been checked, and the database's placeholders.
func (r *markRow) sql(statement string) string {
	statement = fmt.Sprintf(statement, r.table)
	for n := 1; r.postgres && strings.Contains(statement, "?"); n++ {
		statement = strings.Replace(statement, "?", "$"+strconv.Itoa(n), 1)
	}
	return statement
}

func (r *markRow) create() string {
	if r.mysql {
		return r.sql(createMySQLMarks)
	}
	return r.sql(createMarks)
}

func (r *markRow) open(ctx context.Context, db *sql.DB) (mark batch.Commit, err error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return mark, err
	}
	defer func() { _ = conn.Close() }()
	if err := r.identify(ctx, conn); err != nil {
		return mark, fmt.Errorf("asking what the database is: %w", err)
	}

	// Reading comes first, so that a table that was made beforehand needs no right to create one.
	mark, err = r.read(ctx, conn)
	if err != nil && !errors.Is(err, sql.ErrNoRows) && !batch.Permanent(err) && !outage(sqlState(err)) && !unreachable(err) {
		mark, err = r.supply(ctx, conn, r.create())
	}
	if errors.Is(err, sql.ErrNoRows) {
		mark, err = r.supply(ctx, conn, r.sql(insertMark), r.topology, r.sink)
	}
	if err == nil && r.postgres {
		// The function may have been revoked. A write that is held up says so in any case.
		_, _ = conn.ExecContext(ctx, r.sql(evictFrozen), r.topology, r.sink, r.timeout.Seconds())
	}
	return mark, err
}

// identify finds the dialect. A database may lack the function, but PostgreSQL has it, and its
// drivers give each of its errors a code. So any other code is a failure, and not an answer.
func (r *markRow) identify(ctx context.Context, conn *sql.Conn) error {
	var version string
	err := conn.QueryRowContext(ctx, "SELECT version()").Scan(&version)
	if state := sqlState(err); unreachable(err) || state != "" && !among(state, "42000", "42883", "42884") {
		return err
	}
	r.postgres = strings.HasPrefix(version, "PostgreSQL")
	if err != nil || r.postgres {
		return nil
	}
	// MySQL's version is only a number, but no other database has this variable.
	err = conn.QueryRowContext(ctx, "SELECT @@version_comment").Scan(&version)
	if outage(sqlState(err)) || unreachable(err) {
		return err
	}
	r.mysql = err == nil
	return nil
}

// supply makes the table or the row, and reads again. The statement may fail because another process was first.
func (r *markRow) supply(ctx context.Context, conn *sql.Conn, statement string, args ...any) (batch.Commit, error) {
	_, failed := conn.ExecContext(ctx, statement, args...)
	mark, err := r.read(ctx, conn)
	switch noRow := errors.Is(err, sql.ErrNoRows); {
	case err == nil, batch.Permanent(err), noRow && len(args) == 0:
		return mark, err
	case failed != nil:
		err = fmt.Errorf("%w (reading it gave: %s)", failed, err.Error())
	}
	return mark, fmt.Errorf("it cannot keep its mark: %w. It needs SELECT, INSERT and UPDATE on this table: %s", err, r.create())
}

// read refuses the row of a name that only the database takes for this one.
func (r *markRow) read(ctx context.Context, conn *sql.Conn) (batch.Commit, error) {
	var topology, sink string
	var txid, id int64
	if err := conn.QueryRowContext(ctx, r.sql(selectMark), r.topology, r.sink).Scan(&topology, &sink, &txid, &id); err != nil {
		return batch.Commit{}, err
	}
	// A CHAR column pads its text.
	same := func(stored, name string) bool { return stored == name || strings.TrimRight(stored, " ") == name }
	if same(topology, r.topology) && same(sink, r.sink) {
		return batch.Commit{TxID: batch.TxID(txid), ID: uint64(id)}, nil
	}
	remedy := "give this sink another MarkTable"
	if r.mysql {
		remedy += ", or run: " + r.sql(alterMySQLMarks)
	}
	return batch.Commit{}, batch.Errorf(batch.ErrInvalid, "table %s does not tell its names from those of sink %q of topology %q, "+
		"so they would share a mark. If that row is this sink's own, correct its names. Otherwise %s", r.table, sink, topology, remedy)
}

// move starts a transaction's work. The update locks the row, and a rival that has
// waited for the lock tests the row anew, so at most one gets past it at any isolation level.
func (r *markRow) move(ctx context.Context, tx *sql.Tx, from, to batch.Commit) error {
	if r.postgres {
		if _, err := tx.ExecContext(ctx, guardTransaction, strconv.FormatInt(r.timeout.Milliseconds(), 10)); err != nil {
			return err
		}
	}
	result, err := tx.ExecContext(ctx, r.sql(updateMark),
		int64(to.TxID), int64(to.ID), r.topology, r.sink, int64(from.TxID), int64(from.ID))
	if err != nil {
		return err
	}
	moved, err := result.RowsAffected()
	if err == nil && moved == 0 {
		return batch.Errorf(batch.ErrTransient, "it is no longer at %s, so another writer has gone on from there", from)
	}
	if moved > 1 {
		return batch.Errorf(batch.ErrInvalid, "it has %d rows in %s: keep the one, and make (topology, sink) the primary key",
			moved, r.table)
	}
	return err
}
