//go:build unix && interop

package replay

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tine/tine/connect/sqlsink"
	"github.com/tine/tine/integration/internal/pgtest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// database is a schema in PostgreSQL that has a row for each charge, and one for each customer's bill.
type database struct {
	*pgtest.Server
	schema string
	bills  trident.Table[string, int64] // Of the build that was started last.
}

func newDatabase(t *testing.T, pg *pgtest.Server, schema string) *database {
	pg.Exec(t, fmt.Sprintf(`CREATE SCHEMA %[1]s;
		CREATE TABLE %[1]s.charges (id text, cents bigint, txid bigint);
		CREATE TABLE %[1]s.bills (customer text PRIMARY KEY, cents bigint)`, schema))
	return &database{Server: pg, schema: schema}
}

// build returns a program that writes to the database.
func (d *database) build(price func(usage) int64) build {
	insert := func(ctx context.Context, tx *sql.Tx, u usage) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO "+d.schema+".charges VALUES ($1, $2, $3)", u.ID, price(u), sqlsink.TxID(ctx))
		return err
	}
	upsert := func(ctx context.Context, tx *sql.Tx, rows []trident.Pair[string, int64]) (err error) {
		for i := 0; i < len(rows) && err == nil; i++ {
			_, err = tx.ExecContext(ctx, "INSERT INTO "+d.schema+".bills VALUES ($1, $2) "+
				"ON CONFLICT (customer) DO UPDATE SET cents = excluded.cents", rows[i].Key, rows[i].Value)
		}
		return err
	}
	remove := func(ctx context.Context, tx *sql.Tx, customers []string) error {
		_, err := tx.ExecContext(ctx, "DELETE FROM "+d.schema+".bills WHERE customer = ANY($1)", customers)
		return err
	}
	marks := d.schema + ".tine_marks"
	return build{price: price, more: func(_ *trident.Topology, all trident.Stream[usage]) {
		all.To("charges", sqlsink.Each(d.DB, insert).MarkTable(marks))
		d.addBills(all, price)
		trident.Changes(d.bills).To("bills", sqlsink.Changes(d.DB, upsert, remove).MarkTable(marks))
	}}
}

func (d *database) addBills(all trident.Stream[usage], price func(usage) int64) {
	byCustomer := trident.GroupBy(all, func(u usage) string { return fmt.Sprint("customer-", u.Units%7) })
	d.bills = trident.PersistentAggregate(byCustomer, "bills", ops.On(price, ops.Sum[int64]()))
}

// results is all that a run has made.
type results struct {
	charged, bills       map[string]int64
	sqlCharges, sqlBills []string
}

func (d *database) results(r running) results {
	return results{
		r.rows(r.charged), r.rows(d.bills),
		d.Column(r.t, "SELECT id || ' ' || cents FROM "+d.schema+".charges ORDER BY 1"),
		d.Column(r.t, "SELECT customer || ' ' || cents FROM "+d.schema+".bills ORDER BY 1"),
	}
}

// senders append numbered events. Like real ones, they send an event again only if it was not acknowledged.
type senders struct {
	last       atomic.Int64
	unanswered [4]int
}

// during calls a function, and then stops the topology, both under load.
func (s *senders) during(r running, do func()) {
	var sending sync.WaitGroup
	acknowledged := make(chan struct{})
	for i := range s.unanswered {
		sending.Go(func() {
			for n := &s.unanswered[i]; ; *n = 0 {
				if *n == 0 {
					*n = int(s.last.Add(1))
				}
				if _, err := r.inbox.Append(r.t.Context(), r.Handle, usageOf(*n).ID, usageOf(*n)); err != nil {
					return
				}
				select {
				case acknowledged <- struct{}{}:
				default:
				}
			}
		})
	}
	ended := make(chan struct{})
	go func() {
		sending.Wait()
		close(ended)
	}()
	await := func() {
		for range 100 {
			select {
			case <-acknowledged:
			case <-ended:
				r.t.Fatal("the senders have all failed:", r.Close())
			}
		}
		n := int(s.last.Add(1))
		r.count(n, n) // All that were acknowledged before it are then committed.
	}
	await()
	do()
	await()
	check(r.t, r.Close())
	<-ended
}

// The steps are those of docs/recompute.md.
func TestInteropRecomputeAfterABug(t *testing.T) {
	onEachStore(t, func(s site) {
		pg := pgtest.Start(s.T)
		db, load := newDatabase(s.T, pg, "live"), &senders{}
		s.run(db.build(rightPrice), func(r running) {
			load.during(r, func() { s.sh("tine state backup monday.backup --grpc " + serve(r)) })
		})
		s.run(db.build(wrongPrice), func(r running) { load.during(r, func() {}) })
		if wrong := pg.Column(s, "SELECT id FROM live.charges WHERE cents <> 3 * id::bigint"); len(wrong) < 100 {
			s.Fatalf("the bug has reached only %d rows", len(wrong))
		}

		// Compare, with no sinks.
		s.sh("tine state restore monday.backup --topology fix")
		s.sh("tine state drop --topology fix --sink charges --sink bills --yes")
		compared := fix
		compared.more = func(_ *trident.Topology, all trident.Stream[usage]) { db.addBills(all, rightPrice) }
		s.run(compared, func(r running) {
			for id, cents := range r.rows(r.charged) {
				if fmt.Sprint(cents/3) != id {
					s.Fatalf("the fix charges %d for event %s", cents, id)
				}
			}
		})
		s.sh("tine state reset --topology fix --yes")

		// Recompute.
		out := s.sh("tine state restore monday.backup --yes").says("events of inbox usage will be read again")
		const advice = ` keeps a mark, take out what it got after txid (\d+), and run: (.*)`
		charges, bills := find(s.T, "sink charges"+advice, out.stdout), find(s.T, "sink bills"+advice, out.stdout)
		pg.Exec(s, "DELETE FROM live.charges WHERE txid > "+charges[0])
		s.sh(charges[1])
		s.sh(bills[1])
		s.run(db.build(rightPrice), func(r running) { load.during(r, func() {}) })

		last := int(load.last.Load())
		var got, want results
		s.run(db.build(rightPrice), func(r running) {
			for _, n := range load.unanswered {
				r.send(n, n)
			}
			r.has(1, last)
			got = db.results(r)
		})
		s.sh("tine state check")

		clean := newDatabase(s.T, pg, "clean")
		onFile(s.T).run(clean.build(rightPrice), func(r running) {
			var all []trident.Pair[string, usage]
			for n := 1; n <= last; n++ {
				all = append(all, trident.Pair[string, usage]{Key: usageOf(n).ID, Value: usageOf(n)})
			}
			must(r.inbox.AppendAll(s.Context(), r.Handle, all))(s.T)
			want = clean.results(r)
		})
		if !maps.Equal(got.charged, want.charged) || !maps.Equal(got.bills, want.bills) {
			s.Errorf("the tables differ from a clean run's: the bills are %v, want %v", got.bills, want.bills)
		}
		if !slices.Equal(got.sqlCharges, want.sqlCharges) || len(got.sqlCharges) != last {
			s.Errorf("PostgreSQL's %d charges differ from a clean run's %d, of %d events", len(got.sqlCharges), len(want.sqlCharges), last)
		}
		if !slices.Equal(got.sqlBills, want.sqlBills) {
			s.Errorf("PostgreSQL has the bills %v, want %v", got.sqlBills, want.sqlBills)
		}
	})
}
