package sqlsink_test

import (
	"context"
	"database/sql"

	"github.com/tine/tine/connect/sqlsink"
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

// This needs a database, so it has no output to check. A test runs its two sinks on PostgreSQL.
func Example() {
	var (
		db     *sql.DB
		orders trident.Stream[Order]
	)
	addToTotals(orders, db)
	insertOrders(orders, db)
}
