//go:build unix

package interfaces

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
)

// job is a topology with a new bbolt file.
type job struct {
	*trident.Topology
	store state.Store
}

func newJob(t testing.TB) job {
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return job{trident.New("bench"), store}
}

func (j job) lines(in *input) trident.Stream[string] {
	return trident.From(j.Topology, "lines", file.Lines(in.path))
}

func (j job) events(in *input) trident.Stream[event] { return trident.Map(j.lines(in), parse) }

// byID keeps every event in the table events.
func byID(events trident.Stream[event]) trident.Table[int64, event] {
	return trident.PersistentAggregate(trident.GroupBy(events, event.id), "events", ops.Last[event]())
}

var quiet = slog.New(slog.DiscardHandler)

func (j job) start(t testing.TB, options ...trident.Option) *trident.Handle {
	h, err := trident.Start(context.Background(), j.Topology, j.store, append(options, trident.WithLogger(quiet))...)
	must(t, err)
	return h
}

// drain includes the start and the last fold.
func (j job) drain(t testing.TB) { must(t, j.start(t, trident.WithDrain()).Wait()) }

func (j job) timeDrain(t *trial) { t.time(func() { j.drain(t) }) }

// timeDigest drains a job whose result is a stream. Only one digest for each batch is delivered.
func timeDigest[T any](t *trial, j job, results trident.Stream[T], of func(T) digest) (all digest) {
	trident.Aggregate(results, ops.Combiner(of, digest.plus)).ToFunc("digest", func(_ context.Context, _ string, d digest) error {
		all.add(d)
		return nil
	})
	j.timeDrain(t)
	return all
}

func timeSource[T any](t *trial, source batch.Source[T], of func(T) digest) digest {
	j := newJob(t)
	return timeDigest(t, j, trident.From(j.Topology, "in", source), of)
}

func timeSink[T any](t *trial, in *input, records func(job, *input) trident.Stream[T], sink batch.Sink[T]) {
	j := newJob(t)
	records(j, in).To("out", sink)
	j.timeDrain(t)
}

// tableDigest starts a job again, to read what it has stored.
func tableDigest[K comparable, V any](t testing.TB, j job, table trident.Table[K, V], of func(K, V) digest) (all digest) {
	h := j.start(t)
	_, err := table.Scan(t.Context(), h, func(key K, value V) error {
		all.add(of(key, value))
		return nil
	})
	must(t, errors.Join(err, h.Close()))
	return all
}
