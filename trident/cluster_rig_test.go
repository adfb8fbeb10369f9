package trident_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/cluster"
)

// site is the servers of a cluster whose workers run in the test's process.
type site struct {
	etcd  *etcdtest.Server
	redis *redistest.Server
	store state.Store

	mu      sync.Mutex
	traffic []byte // All that workers have sent each other.
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{etcd: etcdtest.Start(t), redis: redistest.Start(t)}
	var err error
	s.store, err = redis.Open(s.redis.LossyURL())
	must(t, err)
	t.Cleanup(func() { must(t, s.store.Close()) })
	return s
}

// withGroups returns a site on the same servers, whose store has so many groups.
func (s *site) withGroups(t *testing.T, groups int) *site {
	t.Helper()
	store, err := redis.Open(fmt.Sprint(s.redis.LossyURL(), "&groups=", groups))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return &site{etcd: s.etcd, redis: s.redis, store: store}
}

// worker is a handle that a test can crash.
type worker struct {
	*trident.Handle
	crash func()
}

// member returns the option of a new worker, whose server runs until the test ends.
func (s *site) member(t *testing.T, build string) trident.Option {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	w, err := cluster.New(cluster.Config{Etcd: s.etcd.URL(), Advertise: l.Addr().String(), Build: build, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	server := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second}))
	w.Register(server)
	go func() { _ = server.Serve(tappedListener{l, s}) }()
	t.Cleanup(func() {
		server.Stop()
		w.Close()
	})
	return w.Option()
}

func (s *site) join(t *testing.T, topology *trident.Topology, options ...trident.Option) worker {
	t.Helper()
	return s.joinAs(t, "1", topology, s.store, options...)
}

func (s *site) joinAs(t *testing.T, build string, topology *trident.Topology, store state.Store, options ...trident.Option) worker {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	h := start(ctx, t, topology, store, append(options, s.member(t, build))...)
	return worker{h, func() {
		cancel()
		_ = h.Wait()
	}}
}

// gather starts workers on a paused topology, so that all have a part in its first batch.
func (s *site) gather(t *testing.T, n int, topology *trident.Topology, name string, options func() []trident.Option) (workers []worker) {
	t.Helper()
	must(t, journal.Pause(t.Context(), s.store.Ledger(name), 1, true))
	for range n {
		workers = append(workers, s.join(t, topology, append(options(), trident.WithName(name))...))
	}
	awaitRoles(t, workers[0].Handle, append([]query.Role{query.Leader}, slices.Repeat([]query.Role{query.Follower}, n-1)...)...)
	return workers
}

func defaults() []trident.Option { return nil }

func (s *site) sent(text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.Count(s.traffic, []byte(text))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func awaitRoles(t *testing.T, h *trident.Handle, want ...query.Role) (status query.Status) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the status was %+v", status)
		}
	}()
	eventually(t, "the workers have their roles", func() bool {
		status, _ = h.Status(t.Context())
		return status.State != query.Recovering && slices.EqualFunc(status.Workers, want, func(w query.WorkerStatus, r query.Role) bool { return w.Role == r })
	})
	return status
}

func succeeds[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func resume(t *testing.T, w worker) {
	t.Helper()
	succeeds[query.Status](t)(w.Resume(t.Context()))
}

type tappedListener struct {
	net.Listener
	site *site
}

func (l tappedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &tappedConn{Conn: conn, site: l.site}, err
}

type tappedConn struct {
	net.Conn
	site *site
}

func (c *tappedConn) note(data []byte) {
	c.site.mu.Lock()
	defer c.site.mu.Unlock()
	c.site.traffic = append(c.site.traffic, data...)
}

func (c *tappedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.note(p[:n])
	return n, err
}

func (c *tappedConn) Write(p []byte) (int, error) {
	c.note(p)
	return c.Conn.Write(p)
}
