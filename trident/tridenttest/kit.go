package tridenttest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
)

const (
	// patience ends the wait for an outage that the test never heals.
	patience = time.Minute
	// noTimeout keeps the engine from splitting a batch to save time.
	noTimeout = 24 * time.Hour
)

// Kit is a topology under test. Use it from the test's goroutine.
type Kit struct {
	t        testing.TB
	store    *flakyStore
	topology *trident.Topology
	options  []trident.Option
	handle   *trident.Handle
	crash    context.CancelFunc
	now      atomic.Pointer[time.Time]
}

// Start runs a topology on an empty store until the test ends. A wrong graph
// fails the test. Stages have 3 tasks unless an option says otherwise, so that
// records move on any machine.
func Start(t testing.TB, topology *trident.Topology, options ...trident.Option) *Kit {
	t.Helper()
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	defaults := []trident.Option{trident.WithParallelism(3), trident.WithBatchTimeout(noTimeout), trident.WithLogger(logger)}
	k := &Kit{t: t, store: &flakyStore{Store: store}}
	k.now.Store(new(time.Now().Round(0)))
	k.options = slices.Concat(defaults, []trident.Option{trident.WithClock(k.Now)}, options)
	t.Cleanup(func() {
		k.stop()
		k.must(store.Close())
	})
	k.must(k.Deploy(topology))
	return k
}

// Commit makes one batch of all that the feeds have been given, and waits until it
// is committed and delivered. It fails the test if the topology stops.
func (k *Kit) Commit() {
	k.t.Helper()
	k.must(k.TryCommit())
}

// TryCommit is [Kit.Commit], but returns the error that stopped the topology.
func (k *Kit) TryCommit() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := k.handle.CatchUp(ctx)
	if err != nil && ctx.Err() != nil {
		return errors.Join(fmt.Errorf("the topology has not caught up after %s", patience), k.handle.Health().Trouble)
	}
	return err
}

// Now returns the topology's time. It begins at the present, and stands still unless the test moves it.
func (k *Kit) Now() time.Time { return *k.now.Load() }

// SetTime moves the clock and commits, so timers that are due have fired when it returns. Processing time does not go
// back once a batch has committed.
func (k *Kit) SetTime(now time.Time) {
	k.t.Helper()
	k.now.Store(&now)
	k.Commit()
}

// Advance moves the clock forward, as [Kit.SetTime] does.
func (k *Kit) Advance(d time.Duration) {
	k.t.Helper()
	k.SetTime(k.Now().Add(d))
}

// Drain closes the windows that are open, as --drain does, and starts the topology again.
func (k *Kit) Drain() {
	k.t.Helper()
	k.stop()
	handle, err := trident.Start(context.Background(), k.topology, k.store, append(slices.Clip(k.options), trident.WithDrain())...)
	k.must(err)
	k.must(handle.Wait())
	k.Restart()
}

// FailCommit makes one more commit fail, after its batch has been processed. The
// batch is then retried, so every function sees its records again.
func (k *Kit) FailCommit() { k.store.failures.Add(1) }

// Restart stops the topology as a crash would, and starts it from the store.
// Records that wait in a feed are committed.
func (k *Kit) Restart() {
	k.t.Helper()
	k.must(k.Deploy(k.topology))
}

// Deploy is [Kit.Restart] with a changed topology. It returns an error if that is
// wrong, does not fit what is stored, or fails on the records that wait.
func (k *Kit) Deploy(topology *trident.Topology) error {
	k.stop()
	ctx, crash := context.WithCancel(context.Background())
	handle, err := trident.Start(ctx, topology, k.store, k.options...)
	if err != nil {
		crash()
		return err
	}
	k.topology = topology
	k.handle = handle
	k.crash = crash
	return k.TryCommit()
}

// Handle returns the running topology. It changes at each restart.
func (k *Kit) Handle() *trident.Handle { return k.handle }

func (k *Kit) stop() {
	if k.handle != nil {
		k.crash()
		_ = k.handle.Wait() // That it was cancelled is no news.
	}
}

func (k *Kit) must(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

// Rows returns all of a table, as committed.
func Rows[K comparable, V any](k *Kit, table trident.Table[K, V]) map[K]V {
	k.t.Helper()
	rows := map[K]V{}
	_, err := table.Scan(context.Background(), k.handle, func(key K, value V) error {
		rows[key] = value
		return nil
	})
	k.must(err)
	return rows
}

type flakyStore struct {
	state.Store
	failures atomic.Int64
}

func (s *flakyStore) Ledger(topology string) state.Ledger {
	return flakyLedger{s.Store.Ledger(topology), &s.failures}
}

type flakyLedger struct {
	state.Ledger
	failures *atomic.Int64
}

func (l flakyLedger) Append(ctx context.Context, epoch batch.Epoch, parent batch.Commit, entry state.Entry) error {
	if l.failures.Load() > 0 {
		l.failures.Add(-1)
		return batch.Errorf(batch.ErrTransient, "the test has failed this commit")
	}
	return l.Ledger.Append(ctx, epoch, parent, entry)
}
