package progress

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/cluster"
	"github.com/tine/tine/trident/tridenttest"
)

type (
	payment  = trident.Pair[string, int64]
	payments = trident.Grouped[string, int64]
)

var quiet = trident.WithLogger(slog.New(slog.DiscardHandler))

func fed(records ...payment) (*trident.Topology, payments) {
	topology := trident.New("test")
	return topology, trident.From(topology, "in", tridenttest.NewFeed(records...))
}

func deadLetters(topology *trident.Topology) *tridenttest.Sink[trident.DeadLetter] {
	sink := tridenttest.NewSink[trident.DeadLetter]()
	topology.DeadLetters().To("dead", sink)
	return sink
}

func newStore(t *testing.T) state.Store {
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func drain(t *testing.T, topology *trident.Topology, options ...trident.Option) (*trident.Handle, error) {
	t.Helper()
	h, err := trident.Start(t.Context(), topology, newStore(t), append(options, trident.WithDrain(), quiet)...)
	must(t, err)
	return h, h.Wait()
}

func value[V any](t *testing.T, h *trident.Handle, table trident.Table[string, V], key string) V {
	t.Helper()
	v, _, err := table.Get(t.Context(), h, key)
	must(t, err)
	return v
}

// site is the servers of a cluster whose workers run in the test's process.
type site struct {
	etcd  *etcdtest.Server
	redis *redistest.Server
	store state.Store
}

func newSite(t *testing.T) *site {
	s := &site{etcd: etcdtest.Start(t), redis: redistest.Start(t)}
	var err error
	s.store, err = redis.Open(s.redis.LossyURL())
	must(t, err)
	t.Cleanup(func() { must(t, s.store.Close()) })
	return s
}

type worker struct {
	*trident.Handle
	crash func()
}

// gather starts a leader and a follower, and returns once both have a part.
func (s *site) gather(t *testing.T, topology *trident.Topology) (leader, follower worker) {
	must(t, journal.Pause(t.Context(), s.store.Ledger("test"), 1, true))
	leader, follower = s.join(t, topology), s.join(t, topology)
	eventually(t, "both workers have a part", func() bool {
		status, _ := leader.Status(t.Context())
		return status.State != query.Recovering && len(status.Workers) == 2 && status.Workers[1].Role == query.Follower
	})
	_, err := leader.Resume(t.Context())
	must(t, err)
	return leader, follower
}

func (s *site) join(t *testing.T, topology *trident.Topology) worker {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	member, err := cluster.New(cluster.Config{Etcd: s.etcd.URL(), Advertise: l.Addr().String(), Build: "1", Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	server := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second}))
	member.Register(server)
	go func() { _ = server.Serve(l) }()
	ctx, cancel := context.WithCancel(t.Context())
	h, err := trident.Start(ctx, topology, s.store, member.Option(), quiet)
	w := worker{h, func() {
		cancel()
		_ = h.Wait()
	}}
	must(t, err)
	t.Cleanup(func() {
		w.crash()
		server.Stop()
		member.Close()
	})
	return w
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
