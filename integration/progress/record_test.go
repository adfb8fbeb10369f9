package progress

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/integration/internal/errtest"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// overflowing has a third record that its key's sum has no room for.
var overflowing = []payment{{Key: "a", Value: math.MaxInt64 - 5}, {Key: "b", Value: 1}, {Key: "a", Value: 6}, {Key: "a", Value: 5}, {Key: "b", Value: 2}}

func setAside(t *testing.T, sink *tridenttest.Sink[trident.DeadLetter], place, record, cause string) {
	t.Helper()
	letters := sink.Records()
	if len(letters) != 1 || letters[0].Place != place || letters[0].Record != record || !strings.Contains(letters[0].Error, cause) {
		t.Errorf("the dead letters are %.300v", letters)
	}
}

func TestTheRecordThatMakesASumOverflowIsSetAside(t *testing.T) {
	for _, size := range []int{1, 2, 100} {
		for _, tasks := range []int{1, 3} {
			topology, in := fed(overflowing...)
			sums, dead := trident.PersistentAggregate(in, "sums", ops.Sum[int64]()), deadLetters(topology)
			h, err := drain(t, topology, trident.WithBatchSize(size), trident.WithParallelism(tasks))
			must(t, err)
			equal(t, value(t, h, sums, "a"), math.MaxInt64)
			equal(t, value(t, h, sums, "b"), 3)
			setAside(t, dead, "feed:3", "6", "overflows")
		}
	}
}

func TestAnOverflowIsSetAsideInWindowsAndSessions(t *testing.T) {
	clock, keep := trident.EventTime(func(int64) time.Time { return time.Unix(1, 0) }), trident.KeepFor(0)
	for name, step := range map[string]func(payments) trident.Grouped[string, ops.Result[int64]]{
		"window": func(in payments) trident.Grouped[string, ops.Result[int64]] {
			return trident.Window(in, "sums", clock, ops.Tumbling(time.Minute), keep, ops.Sum[int64]()).Results
		},
		"session": func(in payments) trident.Grouped[string, ops.Result[int64]] {
			return trident.SessionWindow(in, "sums", clock, time.Minute, keep, ops.Sum[int64]()).Results
		},
	} {
		t.Run(name, func(t *testing.T) {
			topology, in := fed(overflowing...)
			values := trident.MapValues(step(in), func(r ops.Result[int64]) int64 { return r.Value })
			sums, dead := trident.PersistentAggregate(values, "results", ops.Sum[int64]()), deadLetters(topology)
			h, err := drain(t, topology)
			must(t, err)
			equal(t, value(t, h, sums, "a"), math.MaxInt64)
			setAside(t, dead, "feed:3", "6", "overflows")
		})
	}
}

func TestAnOverflowIsSetAsideOnACluster(t *testing.T) {
	t.Parallel()
	topology, in := fed(overflowing...)
	sums, dead := trident.PersistentAggregate(in, "sums", ops.Sum[int64]()), deadLetters(topology)
	leader, _ := newSite(t).gather(t, topology)
	must(t, leader.CatchUp(t.Context()))
	equal(t, value(t, leader.Handle, sums, "a"), math.MaxInt64)
	setAside(t, dead, "feed:3", "6", "overflows")
}

func TestRecordsAreCombinedAgainAWhileAfterAnOverflow(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, feed, merges := trident.New("test"), tridenttest.NewFeed(overflowing...), 0
		sum := ops.Sum[int64]()
		counted := sum
		counted.Merge = func(a, b int64) (int64, error) {
			merges++
			return sum.Merge(a, b)
		}
		trident.PersistentAggregate(trident.From(topology, "in", feed), "sums", counted)
		deadLetters(topology)
		k := tridenttest.Start(t, topology, trident.WithParallelism(1))
		// The first batch after the while ends it.
		for _, want := range []int{0, 0, 1} {
			merges = 0
			feed.Add(payment{Key: "b", Value: 1})
			k.Commit()
			equal(t, merges, want)
			time.Sleep(time.Minute)
		}
	})
}

// grow appends so many MiB to a string.
func grow(text string, mebibytes int64) string { return text + strings.Repeat("x", int(mebibytes)<<20) }

func TestTheRecordThatMakesAValueTooLargeIsSetAside(t *testing.T) {
	type text = trident.Table[string, string]
	for name, step := range map[string]func(payments) text{
		"combiner": func(in payments) text {
			return trident.PersistentAggregate(in, "texts", ops.Combiner(func(n int64) string { return grow("", n) }, func(a, b string) string { return a + b }))
		},
		"reducer": func(in payments) text { return trident.PersistentAggregate(in, "texts", ops.Reducer(grow)) },
		"timer": func(in payments) text {
			type state = trident.TimedState[string, string]
			_, table := trident.EachWithTimer(in, "texts", trident.ProcessingTime[int64](), func(_ context.Context, s state, n int64, _ func(int64)) error {
				old, _ := s.Get()
				s.Set(grow(old, n))
				return nil
			}, func(context.Context, state, func(int64)) error { return nil })
			return table
		},
	} {
		t.Run(name, func(t *testing.T) {
			records := []payment{{Key: "a", Value: 1}, {Key: "a", Value: 64}, {Key: "a", Value: 2}}
			topology, in := fed(records...)
			texts, dead := step(in), deadLetters(topology)
			h, err := drain(t, topology)
			must(t, err)
			equal(t, len(value(t, h, texts, "a")), 3<<20)
			setAside(t, dead, "feed:2", "64", "over the limit")
			if name != "combiner" {
				topology, in = fed(records...)
				step(in)
				_, err = drain(t, topology)
				errtest.FailsWith(t, err, batch.ErrTooLarge, "feed:2")
			}
		})
	}
}
