package trident_test

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// longWindows counts hits in windows of 600 slices.
type longWindows struct {
	*tridenttest.Kit
	feed    *tridenttest.Feed[hit]
	results *tridenttest.Sink[trident.Pair[string, ops.Result[int]]]
	merges  atomic.Int64
}

const longWindow = 600

func newLongWindows(t *testing.T) *longWindows {
	topology, feed, in := fed[hit]()
	w := &longWindows{feed: feed}
	count := ops.Combiner(func(hit) int { return 1 }, func(a, b int) int { w.merges.Add(1); return a + b })
	windows := ops.Sliding(longWindow*time.Second, time.Second)
	w.results = collect(trident.Window(byKey(in), "long", hitTime, windows, trident.KeepForever(), count).Results, "results")
	w.Kit = tridenttest.Start(t, topology)
	return w
}

// latest returns each window's last count, by its end.
func (w *longWindows) latest() map[int64]int {
	counts := map[int64]int{}
	for _, r := range w.results.Records() {
		counts[r.Value.Window.End.Unix()-second(0).Unix()] = r.Value.Value
	}
	return counts
}

func TestLongSlidingWindowsAreRightWithLateRecords(t *testing.T) {
	w, r, want := newLongWindows(t), rand.New(rand.NewPCG(1, 2)), map[int64]int{}
	for now := int64(0); now < 2000; now += 100 {
		for i := range 30 {
			when := now + r.Int64N(100)
			if i == 0 {
				when = r.Int64N(now + 1)
			}
			w.feed.Add(at("a", when))
			for end := when + 1; end <= when+longWindow; end++ {
				want[end]++
			}
		}
		w.Commit()
	}
	w.Drain()
	equal(t, w.latest(), want)
}

func TestASlidingWindowDoesNotMergeAllItsSlicesAgain(t *testing.T) {
	w := newLongWindows(t)
	for now := range int64(3 * longWindow) {
		w.feed.Add(at("a", now))
		if now%50 == 0 {
			w.Commit()
		}
	}
	w.Drain()
	equal(t, w.latest()[2*longWindow], longWindow)
	if each := w.merges.Load() / int64(len(w.latest())); each > 30 {
		t.Errorf("a window takes %d merges", each)
	}
}

func TestAnErasedKeyIsInNoLaterSlidingWindow(t *testing.T) {
	w := newLongWindows(t)
	w.feed.Add(at("a", 300), at("a", 700))
	w.Commit()
	equal(t, w.latest()[690], 1)
	succeeds[query.Erased](t)(trident.Erase(t.Context(), w.Handle(), "long", "a"))
	w.feed.Add(at("a", 750))
	w.Drain()
	equal(t, w.latest()[800], 1)
}
