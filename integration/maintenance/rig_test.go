package maintenance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/tine/tine/integration/internal/cuttest"
	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/cluster"
)

var discard = slog.New(slog.DiscardHandler)

func fileStore(t *testing.T) state.Store { return openFile(t, filepath.Join(t.TempDir(), "state.db")) }

func openFile(t *testing.T, path string) state.Store {
	store := succeeds[*bolt.Store](t)(bolt.Open(path))
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

// groupedStores returns a function that gives empty stores with groups, all on one server.
func groupedStores(t *testing.T, groups int) func(*testing.T) state.Store {
	server := redistest.Start(t)
	return func(t *testing.T) state.Store {
		server.Do(t, "FLUSHALL")
		store := succeeds[*redis.Store](t)(redis.Open(fmt.Sprint(server.LossyURL(), "&groups=", groups)))
		t.Cleanup(func() { must(t, store.Close()) })
		return store
	}
}

func onEachStore(t *testing.T, test func(t *testing.T, newStore func(*testing.T) state.Store)) {
	t.Parallel()
	t.Run("file", func(t *testing.T) { test(t, fileStore) })
	t.Run("groups", func(t *testing.T) { test(t, groupedStores(t, 2)) })
}

// running is a topology that can be ended as by a crash.
type running struct {
	*trident.Handle
	t     *testing.T
	crash func()
}

func tryRun(t *testing.T, topology *trident.Topology, store state.Store, options ...trident.Option) (running, error) {
	ctx, cancel := context.WithCancel(t.Context())
	if cut, ok := store.(cuttest.Store); ok {
		cut.OnCut(cancel)
	}
	h, err := trident.Start(ctx, topology, store, append([]trident.Option{trident.WithLogger(discard), trident.WithParallelism(3)}, options...)...)
	if err != nil {
		cancel()
		return running{}, err
	}
	r := running{h, t, func() {
		cancel()
		_ = h.Wait()
	}}
	t.Cleanup(r.crash)
	return r, nil
}

func run(t *testing.T, topology *trident.Topology, store state.Store, options ...trident.Option) running {
	t.Helper()
	return succeeds[running](t)(tryRun(t, topology, store, options...)).caughtUp()
}

func (r running) caughtUp() running {
	r.t.Helper()
	must(r.t, r.CatchUp(r.t.Context()))
	return r
}

// site is the servers of a cluster whose workers run in the test's process.
type site struct {
	etcd  *etcdtest.Server
	store state.Store
}

func newSite(t *testing.T) site { return site{etcdtest.Start(t), groupedStores(t, 16)(t)} }

func (s site) join(t *testing.T, topology *trident.Topology, build string) running {
	l := succeeds[net.Listener](t)(net.Listen("tcp", "127.0.0.1:0"))
	member, err := cluster.New(cluster.Config{Etcd: s.etcd.URL(), Advertise: l.Addr().String(), Build: build, Logger: discard})
	must(t, err)
	server := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second}))
	member.Register(server)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() {
		server.Stop()
		member.Close()
	})
	return succeeds[running](t)(tryRun(t, topology, s.store, member.Option()))
}

// gather starts some workers, and returns once all have a part.
func (s site) gather(t *testing.T, n int, topology *trident.Topology) (workers []running) {
	for range n {
		workers = append(workers, s.join(t, topology, "1"))
	}
	awaitActive(t, workers[0], n)
	return workers
}

func awaitActive(t *testing.T, asked running, n int) {
	eventually(t, "the workers have their parts", func() bool {
		status, _ := asked.Status(t.Context())
		active := slices.DeleteFunc(status.Workers, func(w query.WorkerStatus) bool { return w.Role != query.Leader && w.Role != query.Follower })
		return status.State != query.Recovering && len(active) == n
	})
}

// mentions names the stored tables that have some text in a key or a value.
func mentions(t *testing.T, store state.Store, text string) (tables []string) {
	ledger := store.Ledger("test")
	head := succeeds[state.Head](t)(ledger.Head(t.Context()))
	for _, name := range succeeds[state.Catalog](t)(state.ReadCatalog(head)).Names(state.Values) {
		for _, kind := range []state.Kind{state.Values, state.Timers, state.Pages} {
			id := state.TableID{Kind: kind, Name: name}
			must(t, state.Scan(t.Context(), ledger, head, id, func(key, value []byte) error {
				if bytes.Contains(key, []byte(text)) || bytes.Contains(value, []byte(text)) {
					tables = append(tables, id.String())
				}
				return nil
			}))
		}
	}
	return slices.Compact(tables)
}

func undamaged(t *testing.T, store state.Store) {
	t.Helper()
	if report := succeeds[state.Report](t)(state.Check(t.Context(), store, "test", state.CheckOptions{})); len(report.Damage) > 0 {
		t.Errorf("the store has damage: %v", report.Damage)
	}
}

// cuts runs a test with a store that fails from its first write on, then from its second, and so on, until one is not reached.
func cuts(t *testing.T, test func(t *testing.T, writes int) (wasCut bool)) {
	var more atomic.Bool
	more.Store(true)
	for writes := 0; more.Load() && !t.Failed(); writes++ {
		t.Run(fmt.Sprint("after ", writes), func(t *testing.T) { more.Store(test(t, writes)) })
		if !more.Load() && writes < 3 {
			t.Errorf("there were only %d writes to cut", writes)
		}
	}
}

func sameLines(t *testing.T, got, want []string) {
	t.Helper()
	counts := map[string]int{}
	for _, line := range got {
		counts[line]++
	}
	for _, line := range want {
		counts[line]--
	}
	var wrong []string
	for line, n := range counts {
		if n != 0 {
			wrong = append(wrong, fmt.Sprintf("%+d %s", n, line))
		}
	}
	if slices.Sort(wrong); len(wrong) > 0 || len(want) == 0 {
		t.Errorf("of %d lines, %d are wrong:\n%s", len(want), len(wrong), strings.Join(wrong[:min(10, len(wrong))], "\n"))
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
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

func succeeds[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func failsWith(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got error %v, want one of the kind %q with %q", err, kind, text)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func value[K comparable, V any](r running, table trident.Table[K, V], key K) V {
	r.t.Helper()
	v, _, err := table.Get(r.t.Context(), r.Handle, key)
	must(r.t, err)
	return v
}
