//go:build interop

package sqlsink_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/connecttest"
	"github.com/tine/tine/connect/sqlsink"
	"github.com/tine/tine/integration/internal/pgtest"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func insertMany(ctx context.Context, tx *sql.Tx, texts []string) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO texts (text) SELECT unnest($1::text[])", texts)
	return err
}

func TestInteropContract(t *testing.T) {
	pg := pgtest.Start(t)
	for name, sink := range map[string]sqlsink.Sink[string]{"Each": sqlsink.Each(pg.DB, insert), "Many": sqlsink.Many(pg.DB, insertMany)} {
		t.Run(name, func(t *testing.T) {
			connecttest.Sink(t, func(t *testing.T) connecttest.Output[string] {
				return connecttest.Output[string]{Sink: sink, Visible: newRig(t, pg).texts}
			})
		})
	}
}

func TestInteropSetUp(t *testing.T) {
	scenarios(t, map[string]func(*rig){
		"the examples race to make the table": examples,
		"the user may create nothing":         noCreateRight,
		"names stay text":                     namesStayText,
		"mistakes stop the topology":          mistakes,
	})
}

func examples(r *rig) {
	r.pg.Exec(r, "CREATE TABLE totals (name text PRIMARY KEY, cents bigint); CREATE TABLE orders (name text, cents bigint)")
	topology := trident.New("orders")
	orders := trident.From(topology, "in", tridenttest.NewFeed(Order{"ada", 1}, Order{"o'b", 2}, Order{"ada", 4}))
	addToTotals(orders, r.pg.DB)
	insertOrders(orders, r.pg.DB)
	must(r, r.run(topology, trident.WithDrain()).Wait())
	for _, table := range []string{"totals", "orders"} {
		got := r.pg.Column(r, "SELECT name || sum(cents) FROM "+table+" GROUP BY name ORDER BY name")
		if !slices.Equal(got, []string{"ada5", "o'b2"}) {
			r.Errorf("%s has %q", table, got)
		}
	}
}

func noCreateRight(r *rig) {
	r.add(3)
	r.pg.Exec(r, "CREATE USER clerk PASSWORD 'secret'; GRANT USAGE ON SCHEMA public TO clerk; GRANT ALL ON texts, texts_n_seq TO clerk")
	clerk := r.connect(strings.Replace(r.pg.URL(), "postgres:"+r.pg.Password, "clerk:secret", 1))
	sink := sqlsink.Each(clerk, insert).MarkTable("public.progress")
	err := r.drain(sink)
	failsWith(r, err, batch.ErrInvalid, "permission denied")
	r.pg.Exec(r, err.Error()[strings.Index(err.Error(), "CREATE TABLE"):])
	failsWith(r, r.drain(sink), batch.ErrInvalid, "permission denied for table progress")
	r.pg.Exec(r, "GRANT SELECT, INSERT, UPDATE ON progress TO clerk")
	must(r, r.drain(sink))
	r.want(r.fed...)
}

func namesStayText(r *rig) {
	const name = "it's $1 ? %s"
	_, _, err := sqlsink.Each(r.pg.DB, insert).Open(r.Context(), batch.Outlet{Topology: name, Sink: name})
	must(r, err)
	if got := r.pg.Column(r, "SELECT topology || sink FROM tine_marks"); !slices.Equal(got, []string{name + name}) {
		r.Errorf("got %q", got)
	}
}

// execute runs a statement with each record.
func execute(db *sql.DB, statement string) sqlsink.Sink[string] {
	return sqlsink.Each(db, func(ctx context.Context, tx *sql.Tx, text string) error {
		_, err := tx.ExecContext(ctx, statement, text)
		return err
	})
}

// With dead letters, which must not swallow the records.
func mistakes(r *rig) {
	r.pg.Exec(r, "CREATE TABLE late (text text UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	r.feed.Add("same", "same")
	for text, sink := range map[string]sqlsink.Sink[string]{
		"syntax error":            execute(r.pg.DB, "INSRT INTO texts VALUES ($1)"),
		"does not exist":          execute(r.pg.DB, "INSERT INTO nowhere VALUES ($1)"),
		"argument count":          execute(r.pg.DB, "INSERT INTO texts VALUES ($1, $2)"),
		"deferred constraint":     execute(r.pg.DB, "INSERT INTO late VALUES ($1)"),
		"password authentication": sqlsink.Each(r.connect(strings.Replace(r.pg.URL(), "@", "x@", 1)), insert),
		"leave Commit":            sqlsink.Many(r.pg.DB, func(_ context.Context, tx *sql.Tx, _ []string) error { return tx.Rollback() }),
		"resulted in rollback": sqlsink.Many(r.pg.DB, func(ctx context.Context, tx *sql.Tx, _ []string) error {
			_, _ = tx.ExecContext(ctx, "SELECT 1/0")
			return nil
		}),
	} {
		letters, err := r.sift(sink)
		failsWith(r, err, nil, text)
		if len(letters) > 0 || strings.Contains(err.Error(), r.pg.Password) {
			r.Errorf("%v, with the dead letters %q", err, letters)
		}
	}
	_, err := r.sift(sqlsink.Each(r.pg.DB, insert))
	must(r, err)
	r.want("same", "same")
}

// sift drains with dead letters, and returns their records.
func (r *rig) sift(sink batch.Sink[string]) (letters []string, err error) {
	topology := trident.New("test")
	trident.From(topology, "in", r.feed).To("out", sink)
	topology.DeadLetters().ToFunc("dead", func(_ context.Context, _ string, letter trident.DeadLetter) error {
		letters = append(letters, letter.Record)
		return nil
	})
	err = r.run(topology, trident.WithDrain()).Wait()
	return letters, err
}

func TestInteropRefusals(t *testing.T) {
	scenarios(t, map[string]func(*rig){
		"each kind of bad row":        badRows,
		"no dead letters":             noDeadLetters,
		"one bad row in 1000":         boundedWork(1000),
		"one bad row in 3":            boundedWork(3),
		"rows that fail only at once": onlyTogether,
	})
}

func badRows(r *rig) {
	r.pg.Exec(r, "ALTER TABLE texts ADD UNIQUE (text), ADD CHECK (text <> '13'), ADD CHECK (length(text) < 12)")
	bad := []string{"1", "13", "nul\x00", "caf\xe9", "far too long for it", "99999999999", "panic", "marked"}
	r.feed.Add(slices.Concat([]string{"1"}, bad, []string{"2"})...)
	letters, err := r.sift(sqlsink.Each(r.pg.DB, func(ctx context.Context, tx *sql.Tx, text string) error {
		n, _ := strconv.ParseInt(text, 10, 64)
		_, err := tx.ExecContext(ctx, "INSERT INTO texts VALUES ($1, $2)", n, text)
		switch text {
		case "panic":
			panic("after its insert")
		case "marked":
			return trident.BadRecord(errors.New("after its insert"))
		}
		return err
	}))
	must(r, err)
	if !slices.Equal(letters, bad) {
		r.Errorf("the dead letters are %q", letters)
	}
	r.want("1", "2")
}

func noDeadLetters(r *rig) {
	r.pg.Exec(r, "ALTER TABLE texts ADD CONSTRAINT lucky CHECK (text <> '13')")
	r.add(20)
	sink := sqlsink.Many(r.pg.DB, insertMany)
	failsWith(r, r.drain(sink), batch.ErrBadRecord, "lucky")
	r.want()
	r.pg.Exec(r, "ALTER TABLE texts DROP CONSTRAINT lucky")
	must(r, r.drain(sink))
	r.want(r.fed...)
}

func boundedWork(every int) func(*rig) {
	return func(r *rig) {
		r.pg.Exec(r, fmt.Sprintf("ALTER TABLE texts ADD CHECK (text::int %% %d <> 1)", every))
		r.add(3000)
		given := 0
		letters, err := r.sift(sqlsink.Many(r.pg.DB, func(ctx context.Context, tx *sql.Tx, texts []string) error {
			given += len(texts)
			return insertMany(ctx, tx, texts)
		}))
		must(r, err)
		if len(letters) != 3000/every || given > 13*3000 {
			r.Errorf("%d dead letters, after %d records were written", len(letters), given)
		}
		r.want(slices.DeleteFunc(r.fed, func(text string) bool {
			n, _ := strconv.Atoi(text)
			return n%every == 1
		})...)
	}
}

func onlyTogether(r *rig) {
	r.pg.Exec(r, "ALTER TABLE texts ADD UNIQUE (text)")
	r.feed.Add("a", "b", "a")
	must(r, r.drain(sqlsink.Many(r.pg.DB, func(ctx context.Context, tx *sql.Tx, texts []string) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO texts (text) SELECT unnest($1::text[]) "+
			"ON CONFLICT (text) DO UPDATE SET text = excluded.text || '+'", texts)
		return err
	})))
	r.want("a+", "b")
}
