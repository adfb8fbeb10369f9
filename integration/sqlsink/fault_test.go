//go:build interop

package sqlsink_test

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/sqlsink"
	"github.com/tine/tine/trident"
)

func TestInteropFaults(t *testing.T) {
	scenarios(t, map[string]func(*rig){
		"a stale writer adds nothing":                 staleWriter,
		"a rival that waits for the mark is refused":  waitingRival,
		"a writer freezes between statements":         frozen(func([]byte) []byte { return nil }),
		"a writer freezes in mid-statement":           frozen(func(request []byte) []byte { return request[:len(request)-5] }),
		"a crash follows a write":                     crashAfterWrite,
		"the commit does not arrive":                  lostCommit(false),
		"the commit arrives, and its answer does not": lostCommit(true),
		"the function commits in mid-batch":           earlyCommit,
		"the server falls silent":                     silentServer,
		"the server is down, and crashes":             serverDown,
		"the server is read-only":                     readOnly,
	})
}

func staleWriter(r *rig) {
	r.add(3)
	sink := sqlsink.Each(r.pg.DB, insert)
	paused, thaw, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	stale := r.start(hooked{sink, func(write func() error) error {
		close(paused)
		<-thaw
		err := write()
		result <- err
		return err
	}})
	<-paused
	must(r, r.drain(sink))
	close(thaw)
	failsWith(r, <-result, batch.ErrTransient, "another writer")
	failsWith(r, stale.Wait(), batch.ErrFenced, "")
	r.want(r.fed...)
}

// Both writers have begun from the same mark before either commits.
func waitingRival(r *rig) {
	r.add(3)
	paused, thaw := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() {
		close(paused)
		<-thaw
	})
	r.start(hooked{sqlsink.Each(r.pg.DB, func(ctx context.Context, tx *sql.Tx, text string) error {
		pause()
		return insert(ctx, tx, text)
	}), func(write func() error) error { return write() }})
	<-paused
	r.add(2)
	heir := r.start(sqlsink.Each(r.pg.DB, insert), trident.WithDrain())
	r.await("the lock", func() bool { return len(r.pg.Column(r, "SELECT pid FROM pg_locks WHERE NOT granted")) > 0 })
	close(thaw)
	must(r, heir.Wait())
	r.want(r.fed...)
}

// frozen sends none of a request, or all but the Sync that ends it. It then keeps the server's
// end of the connection open with a transaction in it, whatever the client does.
func frozen(sent func(request []byte) []byte) func(*rig) {
	return func(r *rig) {
		r.feed.Add("first", "second")
		paused := make(chan struct{})
		db := r.tapped("second", func(request []byte, _, server net.Conn) {
			_, _ = server.Write(sent(request))
			close(paused)
			<-r.Context().Done()
		})
		stale := r.start(sqlsink.Each(db, insert).Timeout(time.Second))
		<-paused
		stale.crash()
		must(r, r.drain(sqlsink.Each(r.pg.DB, insert).Timeout(time.Second)))
		r.want("first", "second")
	}
}

func crashAfterWrite(r *rig) {
	r.add(6)
	sink := sqlsink.Each(r.pg.DB, insert)
	h := r.start(hooked{sink, func(write func() error) error {
		return errors.Join(write(), batch.Errorf(batch.ErrInvalid, "crash"))
	}}, trident.WithBatchSize(2))
	failsWith(r, h.Wait(), nil, "crash")
	r.want(r.fed[:2]...)
	must(r, r.drain(sink))
	r.want(r.fed...)
}

func lostCommit(arrives bool) func(*rig) {
	return func(r *rig) {
		r.add(100)
		var calls atomic.Int64
		db := r.tapped("commit\x00", func(request []byte, client, server net.Conn) {
			if arrives {
				_ = client.Close()
				_, _ = server.Write(request)
			}
		})
		var failure error
		must(r, r.drain(hooked{sqlsink.Each(db, func(ctx context.Context, tx *sql.Tx, text string) error {
			calls.Add(1)
			return insert(ctx, tx, text)
		}), func(write func() error) error {
			err := write()
			failure = errors.Join(failure, err)
			return err
		}}))
		failsWith(r, failure, batch.ErrTransient, "committing")
		if want := map[bool]int64{true: 100, false: 200}[arrives]; calls.Load() != want {
			r.Errorf("%d calls, want %d", calls.Load(), want)
		}
		r.want(r.fed...)
	}
}

func silentServer(r *rig) {
	r.add(3)
	db := r.tapped("begin\x00", func([]byte, net.Conn, net.Conn) { <-r.Context().Done() })
	must(r, r.drain(sqlsink.Each(db, insert).Timeout(time.Second)))
	r.want(r.fed...)
}

func serverDown(r *rig) {
	r.add(10)
	db := r.connect(r.pg.URL() + "&synchronous_commit=off") // The sink's commits must last all the same.
	r.pg.DB.SetMaxIdleConns(0)                              // The crashes would leave these broken.
	r.pg.Kill()
	reached, killed := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() {
		close(reached)
		<-killed
	})
	h := r.start(sqlsink.Each(db, func(ctx context.Context, tx *sql.Tx, text string) error {
		if text == "5" {
			pause()
		}
		return insert(ctx, tx, text)
	}), trident.WithBatchSize(2))
	r.awaitTrouble(h, "connection refused")
	if trouble := h.Health().Trouble; strings.Contains(trouble.Error(), r.pg.Password) {
		r.Errorf("the password is in %v", trouble)
	}
	must(r, r.pg.Restart())
	<-reached
	r.pg.Kill()
	close(killed)
	r.awaitTrouble(h, "connection refused")
	must(r, r.pg.Restart())
	must(r, h.CatchUp(r.Context()))
	r.want(r.fed...)
}

func readOnly(r *rig) {
	r.add(3)
	db := r.connect(r.pg.URL() + "&default_transaction_read_only=on")
	db.SetMaxOpenConns(1)
	h := r.start(sqlsink.Each(db, insert))
	r.awaitTrouble(h, "read-only")
	_, err := db.Exec("SET default_transaction_read_only = off")
	must(r, errors.Join(err, h.CatchUp(r.Context())))
	r.want(r.fed...)
}

// The mark has moved by then, so a retry would pass over the rest of the batch.
func earlyCommit(r *rig) {
	r.add(3)
	err := r.drain(sqlsink.Each(r.connect(r.pg.URL()), func(ctx context.Context, tx *sql.Tx, text string) error {
		if err := insert(ctx, tx, text); err != nil {
			return err
		}
		return tx.Commit()
	}))
	failsWith(r, err, batch.ErrInvalid, "has ended the transaction")
	r.want("0")
}
