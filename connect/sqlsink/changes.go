package sqlsink

import (
	"context"
	"database/sql"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
)

// Changes keeps a database's table equal to the rows that a stream of changes describes. It is [Many] with two
// functions: upsert inserts or replaces rows, and remove deletes them. A key that remove gets may have no row.
//
// Of each run of up to [MaxRecords] changes, only the last for each key is written: first the deletions, and then the
// upserts. So a call has at least one row and no key twice, and can be one statement.
func Changes[K comparable, V any](
	db *sql.DB,
	upsert func(ctx context.Context, tx *sql.Tx, rows []batch.Pair[K, V]) error,
	remove func(ctx context.Context, tx *sql.Tx, keys []K) error,
) Sink[batch.Pair[K, ops.Change[V]]] {
	if upsert == nil || remove == nil {
		return Many[batch.Pair[K, ops.Change[V]]](db, nil)
	}
	return Many(db, func(ctx context.Context, tx *sql.Tx, changes []batch.Pair[K, ops.Change[V]]) error {
		rows, deleted := lastChanges(changes)
		if len(deleted) > 0 {
			if err := remove(ctx, tx, deleted); err != nil {
				return err
			}
		}
		if len(rows) == 0 {
			return nil
		}
		return upsert(ctx, tx, rows)
	})
}

// lastChanges returns what becomes of each key, in the order of the keys' last changes.
func lastChanges[K comparable, V any](changes []batch.Pair[K, ops.Change[V]]) (rows []batch.Pair[K, V], deleted []K) {
	seen := make(map[K]bool, len(changes))
	for _, c := range slices.Backward(changes) {
		switch {
		case seen[c.Key]:
		case c.Value.HasNew:
			rows = append(rows, batch.Pair[K, V]{Key: c.Key, Value: c.Value.New})
		default:
			deleted = append(deleted, c.Key)
		}
		seen[c.Key] = true
	}
	slices.Reverse(rows)
	slices.Reverse(deleted)
	return rows, deleted
}
