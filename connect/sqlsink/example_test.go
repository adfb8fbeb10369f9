package sqlsink_test

import (
	"context"
	"database/sql"

	"github.com/tine/tine/connect/sqlsink"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

type Order struct {
	User  string
	Cents int64
}

func addToTotals(orders trident.Stream[Order], db *sql.DB) {
	orders.To("totals", sqlsink.Each(db, func(ctx context.Context, tx *sql.Tx, o Order) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO totals (name, cents) VALUES ($1, $2)
			ON CONFLICT (name) DO UPDATE SET cents = totals.cents + $2`, o.User, o.Cents)
		return err
	}))
}

func insertOrders(orders trident.Stream[Order], db *sql.DB) {
	orders.To("orders", sqlsink.Many(db, func(ctx context.Context, tx *sql.Tx, orders []Order) error {
		users, cents := make([]string, len(orders)), make([]int64, len(orders))
		for i, o := range orders {
			users[i], cents[i] = o.User, o.Cents
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO orders (name, cents)
			SELECT * FROM unnest($1::text[], $2::bigint[])`, users, cents)
		return err
	}))
}

func logOrders(orders trident.Stream[Order], db *sql.DB) {
	orders.To("log", sqlsink.Each(db, func(ctx context.Context, tx *sql.Tx, o Order) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO order_log (name, cents, txid) VALUES ($1, $2, $3)`,
			o.User, o.Cents, sqlsink.TxID(ctx))
		return err
	}))
}

func mirrorTotals(changes trident.Grouped[string, ops.Change[int64]], db *sql.DB) {
	upsert := func(ctx context.Context, tx *sql.Tx, rows []trident.Pair[string, int64]) error {
		users, cents := make([]string, len(rows)), make([]int64, len(rows))
		for i, row := range rows {
			users[i], cents[i] = row.Key, row.Value
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO totals (name, cents)
			SELECT * FROM unnest($1::text[], $2::bigint[])
			ON CONFLICT (name) DO UPDATE SET cents = excluded.cents`, users, cents)
		return err
	}
	remove := func(ctx context.Context, tx *sql.Tx, users []string) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM totals WHERE name = ANY($1)`, users)
		return err
	}
	changes.To("mirror", sqlsink.Changes(db, upsert, remove))
}

// This needs a database, so it has no output to check. Tests run its sinks on PostgreSQL.
func Example() {
	var (
		db      *sql.DB
		orders  trident.Stream[Order]
		changes trident.Grouped[string, ops.Change[int64]]
	)
	addToTotals(orders, db)
	insertOrders(orders, db)
	logOrders(orders, db)
	mirrorTotals(changes, db)
}
