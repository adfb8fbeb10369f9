//go:build interop

package sqlsink_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/sqlsink"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestInteropTxID(t *testing.T) {
	scenarios(t, map[string]func(*rig){
		"each commit of a backlog has its own": txidsOfABacklog,
		"both functions of Changes get it":     txidsOfChanges,
		"it finds the rows after a backup":     rowsAfterABackup,
	})
}

// stamp inserts texts, each with the txid of the call.
func stamp(ctx context.Context, tx *sql.Tx, texts []string) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO texts (text) SELECT unnest($1::text[]) || '@' || $2::bigint", texts, sqlsink.TxID(ctx))
	return err
}

// witness is a sink that notes each text as [stamp] should, with the txid that the topology delivers it under.
type witness struct{ texts []string }

func (w *witness) Open(_ context.Context, at batch.Outlet) (batch.Writer[string], batch.Commit, error) {
	return w, at.Known, nil
}

func (w *witness) Write(_ context.Context, out batch.Output[string]) error {
	for _, text := range out.Records {
		w.texts = append(w.texts, fmt.Sprint(text, "@", out.Commit.TxID))
	}
	return nil
}

func (*witness) Close() error { return nil }

// txidsOfABacklog holds the sink back until three batches have committed. One has a record to refuse.
func txidsOfABacklog(r *rig) {
	r.pg.Exec(r, "ALTER TABLE texts ADD CHECK (text NOT LIKE '4@%')")
	var called []string // It also has the calls that are rolled back.
	sink := sqlsink.Many(r.pg.DB, func(ctx context.Context, tx *sql.Tx, texts []string) error {
		for _, text := range texts {
			called = append(called, fmt.Sprint(text, "@", sqlsink.TxID(ctx)))
		}
		return stamp(ctx, tx, texts)
	})
	committed, seen := make(chan struct{}), &witness{}
	held := hooked{sink, func(write func() error) error {
		select {
		case <-committed:
		case <-r.Context().Done():
		}
		return write()
	}}
	topology, dead := trident.New("test"), tridenttest.NewSink[trident.DeadLetter]()
	in := trident.From(topology, "in", r.feed)
	in.To("out", held)
	in.To("witness", seen)
	topology.DeadLetters().To("dead", dead)
	r.add(9)
	h := r.run(topology, trident.WithBatchSize(3))
	must(r, h.refusal)
	must(r, h.Await(r.Context(), 3))
	close(committed)
	must(r, h.CatchUp(r.Context()))
	must(r, h.Close())
	if len(called) <= len(seen.texts) || !slices.Equal(slices.Compact(slices.Sorted(slices.Values(called))), seen.texts) {
		r.Fatalf("the calls had %q, want %q with some repeats", called, seen.texts)
	}
	r.want(slices.Delete(seen.texts, 4, 5)...)
}

func txidsOfChanges(r *rig) {
	upsert := func(ctx context.Context, tx *sql.Tx, rows []trident.Pair[string, int64]) error {
		return stamp(ctx, tx, []string{"set " + rows[0].Key})
	}
	remove := func(ctx context.Context, tx *sql.Tx, keys []string) error {
		return stamp(ctx, tx, []string{"unset " + keys[0]})
	}
	topology := trident.New("test")
	feed := tridenttest.NewFeed(set("a", 1), unset("b"), set("c", 2))
	trident.From(topology, "in", feed).To("out", sqlsink.Changes(r.pg.DB, upsert, remove))
	must(r, r.run(topology, trident.WithDrain(), trident.WithBatchSize(1)).Wait())
	r.want("set a@1", "unset b@2", "set c@3")
}

func rowsAfterABackup(r *rig) {
	r.pg.Exec(r, "CREATE TABLE order_log (name text, cents bigint, txid bigint)")
	topology, feed := trident.New("test"), tridenttest.NewFeed(Order{"ada", 1})
	logOrders(trident.From(topology, "in", feed), r.pg.DB)
	drain := func() error { return r.run(topology, trident.WithDrain()).Wait() }
	must(r, drain())
	var backup bytes.Buffer
	info, err := state.Backup(r.Context(), r.store, "test", &backup)
	must(r, err)
	feed.Add(Order{"bob", 2})
	must(r, drain())
	_, err = state.Restore(r.Context(), r.store, "test", bytes.NewReader(backup.Bytes()), state.RestoreOptions{Overwrite: true})
	must(r, err)
	failsWith(r, drain(), batch.ErrMismatch, fmt.Sprintf("all output after txid %d ", info.Commit.TxID))

	r.pg.Exec(r, fmt.Sprint("DELETE FROM order_log WHERE txid > ", info.Commit.TxID))
	var txid, id int64
	must(r, r.pg.DB.QueryRowContext(r.Context(), "SELECT txid, commit_id FROM tine_marks").Scan(&txid, &id))
	must(r, journal.AcceptMark(r.Context(), r.store.Ledger("test"), 1, "log", batch.Commit{TxID: batch.TxID(txid), ID: uint64(id)}))
	must(r, drain())
	if got := r.pg.Column(r, "SELECT name || '@' || txid FROM order_log ORDER BY txid"); !slices.Equal(got, []string{"ada@1", "bob@2"}) {
		r.Errorf("the table has %q", got)
	}
}
