package trident_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

var (
	errOutage = trident.Transient(errors.New("outage"))
	quiet     = trident.WithLogger(slog.New(slog.DiscardHandler))
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

// sameRows compares two lists whose order does not matter.
func sameRows[T any](t *testing.T, got, want []T) {
	t.Helper()
	equal(t, printSorted(got), printSorted(want))
}

func printSorted[T any](rows []T) (printed []string) {
	for _, row := range rows {
		printed = append(printed, fmt.Sprintf("%+v", row))
	}
	slices.Sort(printed)
	return printed
}

// failsWith demands an error of a kind, unless that is nil, with all the phrases.
func failsWith(t *testing.T, err, kind error, phrases ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got %v, want an error of kind %v", err, kind)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error lacks %q: %v", phrase, err)
		}
	}
}

func pair[K, V any](key K, value V) trident.Pair[K, V] {
	return trident.Pair[K, V]{Key: key, Value: value}
}

func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i + 1
	}
	return all
}

// fed returns a topology with one source.
func fed[T any](records ...T) (*trident.Topology, *tridenttest.Feed[T], trident.Stream[T]) {
	topology, feed := trident.New("test"), tridenttest.NewFeed(records...)
	return topology, feed, trident.From(topology, "in", feed)
}

func collect[T any](s trident.Stream[T], name string) *tridenttest.Sink[T] {
	sink := tridenttest.NewSink[T]()
	s.To(name, sink)
	return sink
}

func countBySelf[K comparable](s trident.Stream[K], name string) trident.Table[K, int64] {
	return trident.PersistentAggregate(trident.GroupBy(s, ops.Self), name, ops.Count[K]())
}

func total(s trident.Stream[int]) trident.Table[trident.All, int] {
	return trident.PersistentAggregate(trident.GroupAll(s), "total", ops.Sum[int]())
}

func newStore(t *testing.T) state.Store {
	t.Helper()
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

// start runs a topology until the test ends, or ctx does.
func start(ctx context.Context, t *testing.T, topology *trident.Topology, store state.Store, options ...trident.Option) *trident.Handle {
	t.Helper()
	ctx, cancel := context.WithCancel(ctx)
	t.Cleanup(cancel)
	h, err := trident.Start(ctx, topology, store, append([]trident.Option{quiet, trident.WithParallelism(3)}, options...)...)
	must(t, err)
	t.Cleanup(func() {
		cancel()
		_ = h.Wait()
	})
	return h
}

func drain(t *testing.T, topology *trident.Topology, store state.Store, options ...trident.Option) *trident.Handle {
	t.Helper()
	h := start(t.Context(), t, topology, store, append(options, trident.WithDrain())...)
	must(t, h.Wait())
	return h
}

func rows[K comparable, V any](t *testing.T, h *trident.Handle, table trident.Table[K, V]) map[K]V {
	t.Helper()
	all := map[K]V{}
	_, err := table.Scan(t.Context(), h, func(key K, value V) error {
		all[key] = value
		return nil
	})
	must(t, err)
	return all
}

// hooked passes each write to a store through a function, which decides whether
// it happens and what its caller is told.
type hooked struct {
	state.Store
	hook func(op string, write func() error) error
}

func (s hooked) Ledger(name string) state.Ledger { return hookedLedger{s.Store.Ledger(name), s.hook} }

type hookedLedger struct {
	state.Ledger
	hook func(op string, write func() error) error
}

func (l hookedLedger) Fence(ctx context.Context, token uint64) (head state.Head, err error) {
	err = l.hook("fence", func() (err error) {
		head, err = l.Ledger.Fence(context.WithoutCancel(ctx), token)
		return err
	})
	return head, err
}

func (l hookedLedger) Append(ctx context.Context, e batch.Epoch, parent batch.Commit, entry state.Entry) error {
	return l.hook("commit", func() error { return l.Ledger.Append(context.WithoutCancel(ctx), e, parent, entry) })
}

func (l hookedLedger) Fold(ctx context.Context, e batch.Epoch, piece state.Piece) error {
	return l.hook("fold", func() error { return l.Ledger.Fold(context.WithoutCancel(ctx), e, piece) })
}

func (l hookedLedger) Put(ctx context.Context, e batch.Epoch, on state.Basis, changes []state.Change) error {
	return l.hook("put", func() error { return l.Ledger.Put(context.WithoutCancel(ctx), e, on, changes) })
}

func (l hookedLedger) Mark(ctx context.Context, e batch.Epoch, sink string, through batch.Commit) error {
	return l.hook("mark", func() error { return l.Ledger.Mark(context.WithoutCancel(ctx), e, sink, through) })
}

func (l hookedLedger) Trim(ctx context.Context, e batch.Epoch, through batch.Commit) error {
	return l.hook("trim", func() error { return l.Ledger.Trim(context.WithoutCancel(ctx), e, through) })
}

func (l hookedLedger) Alter(ctx context.Context, e batch.Epoch, catalog []byte, moves []state.Move) error {
	return l.hook("alter", func() error { return l.Ledger.Alter(context.WithoutCancel(ctx), e, catalog, moves) })
}

// hookedSink does the same for the writes to a sink.
type hookedSink[T any] struct {
	*tridenttest.Sink[T]
	hook func(out batch.Output[T], write func() error) error
}

func (s hookedSink[T]) Open(ctx context.Context, at batch.Outlet) (batch.Writer[T], batch.Commit, error) {
	w, mark, err := s.Sink.Open(ctx, at)
	return hookedWriter[T]{w, s.hook}, mark, err
}

type hookedWriter[T any] struct {
	batch.Writer[T]
	hook func(out batch.Output[T], write func() error) error
}

func (w hookedWriter[T]) Write(ctx context.Context, out batch.Output[T]) error {
	return w.hook(out, func() error { return w.Writer.Write(ctx, out) })
}

// watched is a source that lets a function see and change the limit of each read.
type watched[T any] struct {
	batch.Source[T]
	limit func(batch.Limit) batch.Limit
}

func (s watched[T]) Open(ctx context.Context, from batch.Resume) (batch.Reader[T], error) {
	r, err := s.Source.Open(ctx, from)
	return watchedReader[T]{r, s.limit}, err
}

type watchedReader[T any] struct {
	batch.Reader[T]
	limit func(batch.Limit) batch.Limit
}

func (r watchedReader[T]) Read(ctx context.Context, limit batch.Limit, emit func(batch.Block[T]) error) (batch.Cut, error) {
	return r.Reader.Read(ctx, r.limit(limit), emit)
}
