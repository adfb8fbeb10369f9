//go:build interop

package sqlsink_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/integration/internal/pgtest"
	"github.com/tine/tine/internal/servertest"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// rig is a database, a store and a feed that outlast the topologies of a test.
type rig struct {
	*testing.T
	db    servertest.SQL
	pg    *pgtest.Server // Nil for another database.
	store state.Store
	feed  *tridenttest.Feed[string]
	fed   []string
}

// newRig empties the database. Its table has no key on the text, so that a repeat would show.
func newRig(t *testing.T, pg *pgtest.Server) *rig {
	pg.Exec(t, "DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE texts (n serial, text text)")
	r := rigOn(t, pg.SQL)
	r.pg = pg
	return r
}

func rigOn(t *testing.T, db servertest.SQL) *rig {
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return &rig{T: t, db: db, store: store, feed: tridenttest.NewFeed[string]()}
}

func scenarios(t *testing.T, all map[string]func(*rig)) {
	pg := pgtest.Start(t)
	for name, scenario := range all {
		t.Run(name, func(t *testing.T) { scenario(newRig(t, pg)) })
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) add(n int) {
	for range n {
		r.fed = append(r.fed, strconv.Itoa(len(r.fed)))
	}
	r.feed.Add(r.fed[len(r.fed)-n:]...)
}

type running struct {
	*trident.Handle
	crash func()
	// refusal is the error of a start that has failed, which leaves no handle.
	refusal error
}

func (r running) Wait() error {
	if r.refusal != nil {
		return r.refusal
	}
	return r.Handle.Wait()
}

func (r *rig) start(sink batch.Sink[string], options ...trident.Option) running {
	topology := trident.New("test")
	trident.From(topology, "in", r.feed).To("out", sink)
	return r.run(topology, options...)
}

func (r *rig) run(topology *trident.Topology, options ...trident.Option) running {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	r.Cleanup(cancel)
	h, err := trident.Start(ctx, topology, r.store, append(options, trident.WithLogger(slog.New(slog.NewTextHandler(r.Output(), nil))))...)
	crash := func() {
		cancel()
		if err == nil {
			_ = h.Wait()
		}
	}
	r.Cleanup(crash)
	return running{h, crash, err}
}

func (r *rig) drain(sink batch.Sink[string]) error {
	return r.start(sink, trident.WithDrain()).Wait()
}

func (r *rig) await(what string, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("waited in vain for %s", what)
		}
	}
}

func (r *rig) awaitTrouble(h running, text string) {
	r.Helper()
	r.await("trouble with "+text, func() bool {
		trouble := h.Health().Trouble
		return errors.Is(trouble, batch.ErrTransient) && strings.Contains(trouble.Error(), text)
	})
}

func (r *rig) texts() []string { return r.db.Column(r, "SELECT text FROM texts ORDER BY n") }

func (r *rig) want(texts ...string) {
	r.Helper()
	if got := r.texts(); !slices.Equal(got, texts) {
		r.Fatalf("the table has %q, want %q", got, texts)
	}
}

func (r *rig) connect(url string) *sql.DB {
	db, err := sql.Open("pgx", url)
	must(r, err)
	r.Cleanup(func() { _ = db.Close() })
	return db
}

// tapped returns a database behind a proxy. The first request that has a text in it goes
// to tap in place of the server, and that connection passes on nothing more.
func (r *rig) tapped(text string, tap func(request []byte, client, server net.Conn)) *sql.DB {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(r, err)
	r.Cleanup(func() { _ = listener.Close() })
	var used atomic.Bool
	serve := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", r.pg.Addr())
		if err != nil {
			return
		}
		defer server.Close()
		go func() {
			_, _ = io.Copy(client, server)
			_ = client.Close()
		}()
		for buffer := make([]byte, 1<<16); err == nil; {
			var n int
			n, err = client.Read(buffer)
			if bytes.Contains(buffer[:n], []byte(text)) && !used.Swap(true) {
				tap(buffer[:n], client, server)
				return
			}
			_, _ = server.Write(buffer[:n])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return r.connect(strings.Replace(r.pg.URL(), r.pg.Addr(), listener.Addr().String(), 1))
}

// hooked calls a function in place of each write.
type hooked struct {
	batch.Sink[string]
	hook func(write func() error) error
}

func (h hooked) Open(ctx context.Context, at batch.Outlet) (batch.Writer[string], batch.Commit, error) {
	w, mark, err := h.Sink.Open(ctx, at)
	return hookedWriter{w, h.hook}, mark, err
}

type hookedWriter struct {
	batch.Writer[string]
	hook func(write func() error) error
}

// Write hides the end of its context, as a process that was frozen would not have seen it.
func (w hookedWriter) Write(ctx context.Context, out batch.Output[string]) error {
	return w.hook(func() error { return w.Writer.Write(context.WithoutCancel(ctx), out) })
}

func insert(ctx context.Context, tx *sql.Tx, text string) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO texts (text) VALUES ($1)", text)
	return err
}

func failsWith(t testing.TB, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %q of the kind %v", err, text, kind)
	}
}
