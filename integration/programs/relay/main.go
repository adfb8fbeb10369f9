// Relay is a program for the connectors' kill tests. It counts the words of its input, or
// with RELAY_INBOX of an inbox, but for the number that begins each line. It copies each line to the sinks that RELAY_* name.
package main

import (
	"context"
	"database/sql"
	"iter"
	"log"
	"os"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/tine/tine/connect/filesink"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/connect/redisstream"
	"github.com/tine/tine/connect/sqlsink"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

func main() {
	t := trident.New("relay")
	var lines trident.Stream[string]
	if os.Getenv("RELAY_INBOX") != "" {
		lines = trident.NewInbox[string](t, "lines").Events()
	} else {
		lines = trident.From(t, "lines", app.Input())
	}
	words := trident.FlatMap(lines, func(line string) iter.Seq[string] { return strings.FieldsSeq(line[strings.IndexByte(line, ' ')+1:]) })
	trident.PersistentAggregate(trident.GroupBy(words, ops.Self), "counts", ops.Count[string]())

	lines.To("files", filesink.Lines("out").MaxAge(20*time.Millisecond))
	lines.To("redis", redisstream.ToData(os.Getenv("RELAY_REDIS")))
	lines.To("kafka", kafka.ValueSink(os.Getenv("RELAY_KAFKA")))
	if url := os.Getenv("RELAY_SQL"); url != "" {
		db, err := sql.Open("pgx", url)
		if err != nil {
			log.Fatal(err)
		}
		lines.To("sql", sqlsink.Many(db, func(ctx context.Context, tx *sql.Tx, lines []string) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO lines SELECT unnest($1::text[])", lines)
			return err
		}).Timeout(5*time.Second))
	}
	app.Main(t)
}
