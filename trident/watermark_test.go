package trident_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestFirstRecordFromTheFutureMovesNoWatermark(t *testing.T) {
	topology, feed, in := fed(at("odd", time.Now().AddDate(1, 0, 0).Unix()))
	w := countTens(in, hitTime, trident.KeepFor(0))
	k := tridenttest.Start(t, topology)
	feed.Add(at("a", 1), at("a", 12))
	k.Commit()
	has(t, w.results, "a [0,10)=1")
}

func TestRecordOfThePresentMovesNoWatermarkInAReplay(t *testing.T) {
	now := time.Now().Unix() - 1
	for size := 1; size <= 4; size++ {
		topology, feed, in := fed(at("a", 1), at("odd", now), at("a", 2))
		w := countTens(in, hitTime, trident.KeepFor(0))
		k := tridenttest.Start(t, topology, trident.WithBatchSize(size))
		feed.Add(at("a", 3), at("a", now), at("a", now)) // The second confirms the first.
		k.Commit()
		has(t, w.results, "a [0,10)=3")
	}
}

// waking is a feed that says when it has more.
type waking struct {
	*tridenttest.Feed[hit]
	wake atomic.Pointer[func()]
}

func (s *waking) Open(ctx context.Context, from batch.Resume) (batch.Reader[hit], error) {
	s.wake.Store(&from.Wake)
	return s.Feed.Open(ctx, from)
}

func (s *waking) add(h hit) {
	s.Add(h)
	(*s.wake.Load())()
}

func TestSlowBatchMakesNoPartitionIdle(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology := trident.New("test")
		fast, slow := &waking{Feed: tridenttest.NewFeed(at("a", 1))}, &waking{Feed: tridenttest.NewFeed(at("a", 2))}
		in := trident.Merge(trident.From(topology, "fast", fast), trident.From(topology, "slow", slow))
		w := countTens(in.Filter(func(h hit) bool { time.Sleep(seconds(int64(h.N))); return true }), hitTime, trident.KeepFor(0))
		start(t.Context(), t, topology, newStore(t))
		time.Sleep(time.Second)
		fast.add(hit{Key: "a", At: 25, N: 15})
		time.Sleep(time.Second)
		slow.add(at("a", 3))
		time.Sleep(time.Minute)
		has(t, w.results, "a [0,10)=3")
	})
}

func TestInputThatWaitsForItsIntervalIsNotIdle(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, fast := fed(at("a", 1), at("a", 25))
		slow := &waking{Feed: tridenttest.NewFeed(at("a", 2))}
		w := countTens(trident.Merge(fast, trident.From(topology, "slow", slow)), hitTime, trident.KeepFor(0))
		start(t.Context(), t, topology, newStore(t), trident.WithBatchInterval(time.Minute))
		time.Sleep(time.Minute + time.Second)
		slow.add(at("a", 3))
		time.Sleep(5 * time.Minute)
		has(t, w.results, "a [0,10)=3")
	})
}

func TestUnreadPartitionHoldsBackAWindowAfterAJoin(t *testing.T) {
	topology := trident.New("test")
	source := &twoPartitions{records: [2][]hit{{at("a", 1), at("a", 25)}, {at("b", 5)}}, stuck: true}
	side := trident.By(byKey(trident.From(topology, "in", source)), hitTime)
	pairs := trident.Values(trident.IntervalJoin(side, side, "join", 0, 0).Results)
	w := countTens(trident.Map(pairs, func(j joinedHits) hit { return j.Left }), hitTime, trident.KeepFor(0))
	k := tridenttest.Start(t, topology)
	k.Advance(time.Minute)
	source.change(func() { source.stuck = false })
	k.Commit()
	k.Advance(time.Minute)
	sameRows(t, w.results.Records(), []string{"a [0,10)=1", "b [0,10)=1"})
}

func TestResultsOfUnreadInputHoldBackAJoin(t *testing.T) {
	topology, feed, in := fed[hit]()
	for n := range int64(100) {
		feed.Add(at("a", n))
	}
	sums := trident.Window(byKey(in), "tens", hitTime, ops.Tumbling(10*time.Second), trident.KeepFor(0), ops.Count[hit]()).Results
	starts := trident.EventTime(func(r ops.Result[int64]) time.Time { return r.Window.Start })
	j := trident.IntervalJoin(trident.By(sums, starts), trident.By(byKey(in), hitTime), "join", 0, 0)
	pairs := collect(j.Results, "pairs")
	h := drain(t, topology, newStore(t), trident.WithBatchSize(4))
	equal(t, pair(len(pairs.Records()), h.Health().Late), pair(10, int64(0)))
}
