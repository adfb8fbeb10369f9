package sqlsink

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
)

// sqlState returns an error's standard code, if the driver gives it.
func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return mysqlState(err)
}

func among(state string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(state, prefix) })
}

// protocolViolation is a wrong number of arguments, from PostgreSQL. PgBouncer gives it to every
// error of its own, so only the text tells that it is full or has no server from a wrong login.
const protocolViolation = "08P01"

func poolerRefusesLogin(err error) bool {
	text := strings.ToLower(err.Error())
	return sqlState(err) == protocolViolation && slices.ContainsFunc([]string{
		"authentication failed", "login rejected", "no such database", "no such user", "unsupported startup parameter", "ssl required",
	}, func(refusal string) bool { return strings.Contains(text, refusal) })
}

// losesStatements is a prepared statement that is there already, or is gone.
func losesStatements(state string) bool { return among(state, "42P05", "26000") }

// outage is a lost connection, a deadlock, a lack of resources, a lock that is not to be had, a shutdown,
// an I/O error, a standby or a session's time limit.
func outage(state string) bool {
	return among(state, "08", "40", "53", "55P03", "57", "58", "25006", "25P03", "25P04") && state != protocolViolation
}

// wrongSetUp is a wrong login, database, schema or statement, or a missing right.
func wrongSetUp(state string) bool { return among(state, "28", "3D", "3F", "42") }

// rejectsRow is a row that is met twice, bad data, a broken constraint, a view's check or a value over a limit.
func rejectsRow(err error) bool { return among(sqlState(err), "21", "22", "23", "44", "54000") }

func blamesRecord(err error) bool {
	return err != nil && !errors.Is(err, batch.ErrTransient) && (rejectsRow(err) || overflows(err) || operator.BlamesRecord(err))
}

// overflows is a number too large for its column, which pgx finds before the database can, and gives no code.
func overflows(err error) bool {
	text := err.Error()
	return strings.Contains(text, "failed to encode") &&
		(strings.Contains(text, "than maximum value") || strings.Contains(text, "than minimum value"))
}

// unreachable is for the errors of the sink's own statements, which have the right number of arguments.
func unreachable(err error) bool {
	if _, network := errors.AsType[net.Error](err); network || mysqlConnectionLost(err) || sqlState(err) == protocolViolation {
		return true
	}
	lost := []error{driver.ErrBadConn, sql.ErrConnDone, io.EOF, io.ErrUnexpectedEOF}
	return slices.ContainsFunc(lost, func(one error) bool { return errors.Is(err, one) })
}

// explain gives an error its kind. One that gets none is tried a few times, and then stops the topology.
func explain(ctx context.Context, err error, disconnected bool) error {
	switch state := sqlState(err); {
	case ctx.Err() != nil:
		return fmt.Errorf("%w (%s)", context.Cause(ctx), err.Error())
	case batch.Permanent(err), errors.Is(err, batch.ErrTransient), errors.Is(err, errSift):
		return err
	case losesStatements(state):
		return batch.Errorf(batch.ErrInvalid, "%w. Behind a pooler that pools by transaction, turn off the driver's named prepared "+
			"statements (for pgx, add default_query_exec_mode=exec to the URL), or set PgBouncer's max_prepared_statements", err)
	case wrongSetUp(state), poolerRefusesLogin(err):
		return batch.Mark(batch.ErrInvalid, err)
	case outage(state), disconnected:
		return batch.Errorf(batch.ErrTransient, "waiting for the database: %w", err)
	}
	return err
}
