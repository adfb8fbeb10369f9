package groups

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
)

const name = "test"

func open(t *testing.T, server *redistest.Server, groups int) *redis.Store {
	t.Helper()
	store := must(redis.Open(fmt.Sprint(server.LossyURL(), "&groups=", groups)))(t)
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

func openBolt(t *testing.T) state.Store {
	t.Helper()
	store := must(bolt.Open(filepath.Join(t.TempDir(), "state.db")))(t)
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

// running is a topology that a test can crash.
type running struct {
	*trident.Handle
	crash func()
}

// start runs a topology with a cache that holds nothing, so that each row which has been folded is read from the store.
func start(t *testing.T, topology *trident.Topology, store state.Store, options ...trident.Option) running {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	defaults := []trident.Option{trident.WithLogger(slog.New(slog.DiscardHandler)), trident.WithParallelism(2), trident.WithCacheSize(1)}
	h := must(trident.Start(ctx, topology, store, append(defaults, options...)...))(t)
	crash := func() {
		cancel()
		_ = h.Wait()
	}
	t.Cleanup(crash)
	return running{h, crash}
}

func rows[K comparable, V any](t *testing.T, h running, table trident.Table[K, V]) map[K]V {
	t.Helper()
	all := map[K]V{}
	must(table.Scan(t.Context(), h.Handle, func(key K, value V) error {
		all[key] = value
		return nil
	}))(t)
	return all
}

func backUp(t *testing.T, store state.Store, topology string) []byte {
	t.Helper()
	var backup bytes.Buffer
	must(state.Backup(t.Context(), store, topology, &backup))(t)
	return backup.Bytes()
}

func restore(t *testing.T, store state.Store, topology string, backup []byte) error {
	_, err := state.Restore(t.Context(), store, topology, bytes.NewReader(backup), state.RestoreOptions{Overwrite: true})
	return err
}

func isSound(t *testing.T, store state.Store, topology string) {
	t.Helper()
	if report := must(state.Check(t.Context(), store, topology, state.CheckOptions{}))(t); len(report.Damage) > 0 {
		t.Fatalf("the check finds %v", report.Damage)
	}
}

func same[K, V comparable](t *testing.T, got, want map[K]V) {
	t.Helper()
	if maps.Equal(got, want) {
		return
	}
	for key, value := range want {
		if found, ok := got[key]; !ok || found != value {
			t.Fatalf("%v is %.200v (found: %t), want %.200v", key, fmt.Sprint(found), ok, fmt.Sprint(value))
		}
	}
	t.Fatalf("there are %d rows, want %d", len(got), len(want))
}

func failsWith(t *testing.T, err, kind error, phrase string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got %v, want an error of kind %v that says %q", err, kind, phrase)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
