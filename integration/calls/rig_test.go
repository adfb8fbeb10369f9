package calls_test

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// A test on the fake clock fails if it leaves a goroutine behind, so every test here checks for that too.

var errService = errors.New("the service answered 500")

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// upTo returns 1 to n, so that a record is its own place in a feed.
func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i+1)
	}
	return numbers
}

func without(numbers []int, left ...int) []int {
	return slices.DeleteFunc(numbers, func(n int) bool { return slices.Contains(left, n) })
}

func take(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// answer is what the service does at a record's nth call.
type answer func(ctx context.Context, record, nth int) error

func after(d time.Duration) answer {
	return func(ctx context.Context, _, _ int) error { return take(ctx, d) }
}

// service records the calls that it gets.
type service struct {
	answer answer

	mu             sync.Mutex
	calls          map[int]int
	ids            map[int][]string
	accepted       []int
	inFlight, peak int
}

func (s *service) call(ctx context.Context, id string, record int) error {
	s.mu.Lock()
	s.calls[record]++
	s.ids[record] = append(s.ids[record], id)
	nth := s.calls[record]
	s.inFlight++
	s.peak = max(s.peak, s.inFlight)
	s.mu.Unlock()
	accepted := false
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.inFlight--
		if accepted {
			s.accepted = append(s.accepted, record)
		}
	}()
	err := s.answer(ctx, record, nth)
	accepted = err == nil
	return err
}

func (s *service) echo(ctx context.Context, record int) (int, error) {
	return record, s.call(ctx, "", record)
}

// read looks at a service that may have calls in flight.
func read[T any](s *service, look func() T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return look()
}

func (s *service) callsFor(record int) int { return read(s, func() int { return s.calls[record] }) }
func (s *service) called() int             { return read(s, func() int { return len(s.calls) }) }

// rig is a topology that takes numbers to a service.
type rig struct {
	*testing.T
	*service
	topology *trident.Topology
	feed     *tridenttest.Feed[int]
	in       trident.Stream[int]
	store    state.Store
	results  *tridenttest.Sink[int] // Nil unless the calls are made by a step.
	letters  *tridenttest.Sink[trident.DeadLetter]
}

func newRig(t *testing.T, records int, a answer) *rig {
	r := &rig{T: t, feed: tridenttest.NewFeed(upTo(records)...)}
	r.service = &service{answer: a, calls: map[int]int{}, ids: map[int][]string{}}
	r.newTopology()
	r.store = must(bolt.Open(filepath.Join(t.TempDir(), "state.db")))
	t.Cleanup(func() { check(r.store.Close()) })
	return r
}

// newTopology forgets what the last one had in memory, as a new process does.
func (r *rig) newTopology() {
	r.topology = trident.New("test")
	r.in = trident.From(r.topology, "in", r.feed)
}

func (r *rig) step(limits trident.Calls) {
	r.results = tridenttest.NewSink[int]()
	trident.Call(r.in, limits, r.echo).Named("ask").To("out", r.results)
}

func (r *rig) sink(limits trident.Calls) { r.in.ToFunc("ask", r.call, limits) }

// both runs a test for the step and for the sink.
func both(t *testing.T, test func(t *testing.T, add func(*rig, trident.Calls))) {
	t.Run("step", func(t *testing.T) { bubbletest.Run(t, func(t *testing.T) { test(t, (*rig).step) }) })
	t.Run("sink", func(t *testing.T) { bubbletest.Run(t, func(t *testing.T) { test(t, (*rig).sink) }) })
}

func (r *rig) keepLetters() {
	r.letters = tridenttest.NewSink[trident.DeadLetter]()
	r.topology.DeadLetters().To("letters", r.letters)
}

func (r *rig) tryStart(ctx context.Context, options ...trident.Option) (*trident.Handle, error) {
	usual := []trident.Option{trident.WithParallelism(1), trident.WithLogger(slog.New(slog.DiscardHandler))}
	return trident.Start(ctx, r.topology, r.store, append(usual, options...)...)
}

func (r *rig) start(options ...trident.Option) *trident.Handle {
	h := must(r.tryStart(r.Context(), options...))
	r.Cleanup(func() { _ = h.Wait() }) // It has been cancelled.
	return h
}

func (r *rig) drain(options ...trident.Option) error {
	h, err := r.tryStart(r.Context(), append(options, trident.WithDrain())...)
	if err != nil {
		return err
	}
	return h.Wait()
}

// wantDone checks the results of a step, in their order, or else what the sink's service has accepted, in any.
func (r *rig) wantDone(want []int) {
	r.Helper()
	got := read(r.service, func() []int { return slices.Sorted(slices.Values(r.accepted)) })
	if r.results != nil {
		got = r.results.Records()
	}
	if !slices.Equal(got, want) {
		r.Errorf("%d records are done, and should be %d: %v", len(got), len(want), got[:min(len(got), 50)])
	}
}

// wantLetters takes a pattern for each letter's record and error.
func (r *rig) wantLetters(patterns ...string) {
	r.Helper()
	letters := r.letters.Records()
	if len(letters) != len(patterns) {
		r.Fatalf("the dead letters are %+v, and should be %q", letters, patterns)
	}
	for i, letter := range letters {
		wantMatch(r.T, letter.Record+": "+letter.Error, patterns[i])
	}
}

func (r *rig) wantCalls(record, want int) {
	r.Helper()
	if got := r.callsFor(record); got != want {
		r.Errorf("record %d had %d calls, and should have %d", record, got, want)
	}
}

func wantMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("%q does not match %q", text, pattern)
	}
}

func wantError(t *testing.T, err error, pattern string) {
	t.Helper()
	if err == nil {
		t.Fatalf("there is no error, and should be %q", pattern)
	}
	wantMatch(t, err.Error(), pattern)
}

func (r *rig) diagnosed(h *trident.Handle, level query.Level, pattern string) {
	r.Helper()
	wanted := regexp.MustCompile(pattern)
	for end := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		d := must(h.Status(r.Context())).Diagnosis
		if d.Level == level && wanted.MatchString(d.Text) {
			return
		}
		if time.Now().After(end) {
			r.Fatalf("the diagnosis is %+v, and should be %s: %s", d, level, pattern)
		}
	}
}
