// Package sqlsink writes a stream to a database through [database/sql], each record exactly once. [Each] calls your
// function for each record, [Many] for up to 1,000 at a time, and [Changes] keeps a database's table equal to one of
// Tine's.
//
// Your statements for a batch are one transaction with the statement that moves the sink's mark, which is the last
// commit that it has written. So your statements need not be idempotent.
//
// With [Changes], a trigger does not see every step of a row, and a change that is refused leaves its row as it was.
// Keys that differ in Go must differ in the database too, so mind a collation that ignores case.
//
// # The table of marks
//
// It is made if it is missing. For a user who may not create it, make it beforehand, and grant SELECT, INSERT and
// UPDATE:
//
//	CREATE TABLE tine_marks (
//	  topology VARCHAR(100) NOT NULL, sink VARCHAR(100) NOT NULL,
//	  txid BIGINT NOT NULL, commit_id BIGINT NOT NULL,
//	  PRIMARY KEY (topology, sink))
//
// On MariaDB, make both names VARBINARY(400), so that orders and Orders are two topologies. In a table that ignores
// case, the second of two such names stops with the ALTER TABLE that fixes it.
//
// # Failures
//
//   - While the database is down, silent, read-only or full, or after a deadlock, the sink waits and tries the batch
//     again.
//   - If a commit gets no answer, the sink reads the mark, which says whether it took effect.
//   - A paused process that wakes after another has taken over finds the mark changed, and rolls back.
//   - PostgreSQL ends the transaction of a frozen process after [Sink.Timeout]. If it froze within a statement, its
//     successor ends the session, which takes the same database user.
//   - A wrong statement, login or right stops the topology, even with dead letters. So does a deferred constraint
//     that fails at the commit, since no record can be blamed.
//   - A record is refused for bad data or a broken constraint (SQLSTATE 21, 22, 23, 44 and 54000), a panic or a
//     bad-record error. It becomes a dead letter, or else stops the topology.
//   - Any other error gets 4 attempts, and then stops the topology.
//
// To find the records to refuse, the sink halves the calls that fail, under savepoints. It writes a record of such a
// batch at most 13 times. A statement that breaks a constraint for every record makes each a dead letter, so watch
// those.
//
// # Databases
//
// The package imports no driver. It is tested on these:
//
//   - PostgreSQL 15 and 18, with github.com/jackc/pgx/v5/stdlib. The sink turns synchronous_commit on for its
//     transactions.
//   - MariaDB 10.11, with github.com/go-sql-driver/mysql. Use InnoDB and innodb_flush_log_at_trx_commit=1. Set
//     idle_transaction_timeout, or a frozen writer holds up its successor. To follow a failover, add
//     rejectReadOnly=true to the DSN.
//   - PgBouncer. The sink waits while that is full or has no server. If it pools by transaction, add
//     default_query_exec_mode=exec to pgx's URL, or from PgBouncer 1.21 on set max_prepared_statements. Otherwise the
//     topology stops with this advice.
//
// Any other database, such as MySQL or SQLite, is untested. It gets plain SQL with ? placeholders and savepoints. Set
// its limit on idle transactions yourself. If its driver's errors have no SQLState method, mark them with
// trident.BadRecord or trident.Transient.
package sqlsink
