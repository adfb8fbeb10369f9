// Mirror is a program for a kill test. It runs the graph of the revenue example, and keeps the table revenue of the
// PostgreSQL database at MIRROR_SQL equal to its own.
package main

import (
	"context"
	"database/sql"
	"log"
	"os"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/tine/tine/connect/sqlsink"
	"github.com/tine/tine/examples/revenue/sales"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

func main() {
	db, err := sql.Open("pgx", os.Getenv("MIRROR_SQL"))
	if err != nil {
		log.Fatal(err)
	}
	t := trident.New("revenue")
	revenue := sales.Revenue(trident.From(t, "changes", app.Input()))
	trident.Changes(revenue).To("sql", sqlsink.Changes(db, upsert, remove).Timeout(5*time.Second))
	app.Main(t)
}

func upsert(ctx context.Context, tx *sql.Tx, rows []sales.Region) error {
	const statement = "INSERT INTO revenue VALUES ($1, $2) ON CONFLICT (region) DO UPDATE SET cents = $2"
	for _, row := range rows {
		if _, err := tx.ExecContext(ctx, statement, row.Key, row.Value); err != nil {
			return err
		}
	}
	return nil
}

func remove(ctx context.Context, tx *sql.Tx, regions []string) error {
	_, err := tx.ExecContext(ctx, "DELETE FROM revenue WHERE region = ANY($1)", regions)
	return err
}
