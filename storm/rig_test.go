package storm_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/trident"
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

func failsWith(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want an error with %q", err, phrase)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i+1)
	}
	return all
}

func newStore(t *testing.T) state.Store {
	t.Helper()
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

// start runs a topology until the test ends, or crash is called.
func start(t *testing.T, topology *storm.Topology, store state.Store, options ...trident.Option) (h *trident.Handle, crash func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	h, err := trident.Start(ctx, trident.Storm(topology), store, append([]trident.Option{trident.WithLogger(slog.New(slog.DiscardHandler)), trident.WithParallelism(3)}, options...)...)
	must(t, err)
	crash = func() {
		cancel()
		_ = h.Wait()
	}
	t.Cleanup(crash)
	return h, crash
}

func drain(t *testing.T, topology *storm.Topology) error {
	t.Helper()
	h, _ := start(t, topology, newStore(t), trident.WithDrain())
	return h.Wait()
}

// list is safe for concurrent use.
type list[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *list[T]) add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

func (l *list[T]) len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.items)
}

func sorted(l *list[int]) []int { return slices.Sorted(slices.Values(l.all())) }

// numbers is a spout of the messages 1 to n, which sends none again.
type numbers struct {
	n                   int
	emit                func(out *storm.SpoutOutput[int, int], n int) // By default one tuple.
	sent, acked, failed list[int]
	out                 *storm.SpoutOutput[int, int]
}

func (s *numbers) in(t *storm.Topology) storm.SpoutNode[int] {
	return storm.AddSpout(t, "numbers", func(_ context.Context, _ storm.Task, out *storm.SpoutOutput[int, int]) (storm.Spout[int], error) {
		s.out = out
		return s, nil
	})
}

func (s *numbers) Next(context.Context) error {
	for n := s.sent.len() + 1; n <= s.n && s.out.Room() > 0; n++ {
		if s.sent.add(n); s.emit != nil {
			s.emit(s.out, n)
		} else {
			s.out.Emit(n, s.out.Track(n))
		}
	}
	return nil
}

func (s *numbers) Ack(_ context.Context, n int) error {
	s.acked.add(n)
	return nil
}

func (s *numbers) Fail(_ context.Context, n int) error {
	s.failed.add(n)
	return nil
}

// addBolt adds a bolt of one function.
func addBolt[T any](t *storm.Topology, name string, f func(task storm.Task, out *storm.Output[T], tuple storm.Tuple[T]) error, inputs ...storm.Input[T]) storm.BoltNode[T] {
	return storm.AddBolt(t, name, func(_ context.Context, task storm.Task, out *storm.Output[T]) (storm.Bolt[T], error) {
		return storm.BoltFunc[T](func(_ context.Context, tuple storm.Tuple[T]) error { return f(task, out, tuple) }), nil
	}, inputs...)
}

// arrival is a tuple that the task of an index has acked.
type arrival[T any] struct {
	index int
	value T
	from  storm.Sender
}

func collect[T any](t *storm.Topology, name string, inputs ...storm.Input[T]) (*list[arrival[T]], storm.BoltNode[T]) {
	seen := &list[arrival[T]]{}
	return seen, addBolt(t, name, func(task storm.Task, out *storm.Output[T], tuple storm.Tuple[T]) error {
		seen.add(arrival[T]{task.Index, tuple.Value, *tuple.From})
		out.Ack(tuple.Anchor)
		return nil
	}, inputs...)
}

// byTask has each task's values, in the order of their arrival.
func byTask[T any](seen *list[arrival[T]]) map[int][]T {
	all := map[int][]T{}
	for _, a := range seen.all() {
		all[a.index] = append(all[a.index], a.value)
	}
	return all
}

// holder is a bolt that keeps its tuples until the test says what becomes of them.
type holder struct {
	tuples list[storm.Tuple[int]]
	out    *storm.Output[int]
}

func (h *holder) in(t *storm.Topology, inputs ...storm.Input[int]) {
	storm.AddBolt(t, "end", func(_ context.Context, _ storm.Task, out *storm.Output[int]) (storm.Bolt[int], error) {
		h.out = out
		return h, nil
	}, inputs...).Parallelism(1)
}

func (h *holder) Execute(_ context.Context, tuple storm.Tuple[int]) error {
	h.tuples.add(tuple)
	return nil
}

func (h *holder) await(t *testing.T, n int) []storm.Tuple[int] {
	t.Helper()
	eventually(t, "the bolt has its tuples", func() bool { return h.tuples.len() >= n })
	return h.tuples.all()
}

func (h *holder) ack(tuples ...storm.Tuple[int]) {
	h.out.Do(func() error {
		for _, tuple := range tuples {
			h.out.Ack(tuple.Anchor)
		}
		return nil
	})
}
