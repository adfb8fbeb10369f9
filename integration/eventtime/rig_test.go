package eventtime

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// hit is a record of a key at a time, in Unix seconds. Every step here makes hits from hits, which keeps the build short.
type hit struct {
	Key   string
	At, N int64
}

type hits = trident.Grouped[string, hit]

func at(key string, seconds int64) hit { return hit{key, seconds, 1} }

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }

var clock = trident.EventTime(func(h hit) time.Time { return time.Unix(h.At, 0) })

var sum = ops.On(func(h hit) int64 { return h.N }, ops.Sum[int64]())

// logs is a source that reads its partitions in turn, as files are.
type logs struct {
	mu         sync.Mutex
	partitions [][]hit
}

func (l *logs) add(partition int, records ...hit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partitions[partition] = append(l.partitions[partition], records...)
}

func (l *logs) Open(_ context.Context, from batch.Resume) (batch.Reader[hit], error) {
	r := &logsReader{l, make([]int, len(l.partitions))}
	for p := range r.next {
		r.next[p], _ = strconv.Atoi(string(from.Positions[fmt.Sprint(p)]))
	}
	return r, nil
}

type logsReader struct {
	*logs
	next []int
}

func (r *logsReader) Read(_ context.Context, limit batch.Limit, emit func(batch.Block[hit]) error) (batch.Cut, error) {
	r.mu.Lock()
	partitions := slices.Clone(r.partitions)
	r.mu.Unlock()
	cut := batch.Cut{Positions: map[string][]byte{}, Unread: map[string]bool{}}
	for p, all := range partitions {
		name := fmt.Sprint(p)
		for block := range slices.Chunk(all[r.next[p]:min(len(all), r.next[p]+limit.Records)], 16) {
			decode := func(into []hit) ([]hit, error) { return append(into, block...), nil }
			if err := emit(batch.Block[hit]{Partition: name, First: int64(r.next[p]) + 1, Len: len(block), Decode: decode}); err != nil {
				return cut, err
			}
			r.next[p] += len(block)
			limit.Records -= len(block)
			cut.Positions[name] = []byte(fmt.Sprint(r.next[p]))
		}
		cut.Unread[name] = r.next[p] < len(all)
		cut.More = cut.More || cut.Unread[name]
	}
	return cut, nil
}

func (*logsReader) Close() error { return nil }

// job is a topology that reads logs.
type job struct {
	*trident.Topology
	*logs
	in    hits
	names int
}

func newJob(partitions ...[]hit) *job {
	j := &job{Topology: trident.New("test"), logs: &logs{partitions: slices.Clone(partitions)}}
	j.in = j.read(j.logs)
	return j
}

func (j *job) read(source batch.Source[hit]) hits {
	return trident.GroupBy(trident.From(j.Topology, j.name(), source), func(h hit) string { return h.Key })
}

func (j *job) name() string {
	j.names++
	return fmt.Sprint("n", j.names)
}

func (j *job) collect(s hits) *tridenttest.Sink[hit] {
	sink := &tridenttest.Sink[hit]{}
	trident.Values(s).To(j.name(), sink)
	return sink
}

// deadLetters collects a hit for each, whose key is its place.
func (j *job) deadLetters() *tridenttest.Sink[hit] {
	return j.collect(trident.Map(j.DeadLetters(), func(l trident.DeadLetter) trident.Pair[string, hit] {
		return trident.Pair[string, hit]{Value: hit{Key: l.Place}}
	}))
}

func (j *job) drain(t *testing.T, options ...trident.Option) error {
	t.Helper()
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
	must(t, err)
	options = append(options, trident.WithDrain(), trident.WithLogger(slog.New(slog.DiscardHandler)))
	h, err := trident.Start(t.Context(), j.Topology, store, options...)
	must(t, err)
	return errors.Join(h.Wait(), store.Close())
}

// step adds records to the first partition, one batch for each.
func (j *job) step(k *tridenttest.Kit, records ...hit) {
	for _, h := range records {
		j.add(0, h)
		k.Commit()
	}
}

func start(w ops.Window) time.Time { return w.Start }
func end(w ops.Window) time.Time   { return w.End }

// results has what each result adds, at one end of its window.
func results(s trident.Grouped[string, ops.Result[int64]], when func(ops.Window) time.Time) hits {
	return trident.Map(s, func(p trident.Pair[string, ops.Result[int64]]) trident.Pair[string, hit] {
		return trident.Pair[string, hit]{Key: p.Key, Value: hit{p.Key, when(p.Value.Window).Unix(), ops.Net(p.Value, ops.Self)}}
	})
}

func (j *job) windows(in hits, c trident.Clock[hit], size int64, keep trident.Keep, agg ops.Aggregator[hit, int64]) hits {
	return results(trident.Window(in, j.name(), c, ops.Tumbling(seconds(size)), keep, agg).Results, start)
}

func (j *job) tens(in hits, c trident.Clock[hit]) hits {
	return j.windows(in, c, 10, trident.KeepFor(0), sum)
}

// joined has each row at the time of its left record, if it has one. Its N has the right one's in the thousands.
func joined(s trident.Grouped[string, ops.Joined[hit, hit]]) hits {
	return trident.MapValues(s, func(j ops.Joined[hit, hit]) hit {
		h := j.Left
		if !j.HasLeft {
			h = hit{Key: j.Right.Key, At: j.Right.At}
		}
		h.N += 1000 * j.Right.N
		return h
	})
}

type timerState = trident.TimedState[string, hit]

// silences emits a key's last hit once the key has been silent for a while.
func (j *job) silences(in hits, c trident.Clock[hit], while int64) hits {
	out, _ := trident.EachWithTimer(in, j.name(), c, func(_ context.Context, s timerState, h hit, _ func(hit)) error {
		s.Set(h)
		s.SetTimer(s.Time().Add(seconds(while)))
		return nil
	}, func(_ context.Context, s timerState, emit func(hit)) error {
		last, _ := s.Get()
		emit(last)
		s.Delete()
		return nil
	})
	return out
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func has(t *testing.T, sink *tridenttest.Sink[hit], want ...hit) {
	t.Helper()
	if got := sink.Records(); !slices.Equal(got, want) {
		t.Errorf("\n got %v\nwant %v", got, want)
	}
}
