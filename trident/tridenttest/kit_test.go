package tridenttest_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestFailedCommitRunsFunctionsAgainAndCountsOnce(t *testing.T) {
	feed, out := tridenttest.NewFeed[string](), tridenttest.NewSink[string]()
	var calls atomic.Int64
	topology := trident.New("kit")
	words := trident.From(topology, "words", feed).Peek(func(string) { calls.Add(1) })
	counts := trident.PersistentAggregate(trident.GroupBy(words, ops.Self), "counts", ops.Count[string]())
	words.To("out", out)
	kit := tridenttest.Start(t, topology)

	feed.Add("a", "b", "a")
	kit.FailCommit()
	kit.Commit()
	feed.Add("c")
	kit.Restart()

	if got, want := tridenttest.Rows(kit, counts), map[string]int64{"a": 2, "b": 1, "c": 1}; !maps.Equal(got, want) {
		t.Errorf("counts: got %v, want %v", got, want)
	}
	if got, want := out.Records(), []string{"a", "b", "a", "c"}; !slices.Equal(got, want) {
		t.Errorf("output: got %v, want %v", got, want)
	}
	if got := calls.Load(); got != 7 {
		t.Errorf("the function ran %d times, want 7", got)
	}
}

func TestCommitMakesOneBatchOfAllFeeds(t *testing.T) {
	left, right, out := tridenttest.NewFeed[int](), tridenttest.NewFeed[int](), tridenttest.NewSink[int64]()
	topology := trident.New("kit")
	both := trident.Merge(trident.From(topology, "left", left), trident.From(topology, "right", right))
	trident.Aggregate(both, ops.Count[int]()).To("sizes", out)
	kit := tridenttest.Start(t, topology)
	for range 3 {
		left.Add(make([]int, 30_000)...)
		right.Add(1)
		kit.Commit()
	}
	if got, want := out.Records(), []int64{30_001, 30_001, 30_001}; !slices.Equal(got, want) {
		t.Errorf("batch sizes: got %v, want %v", got, want)
	}
}

func TestOutageThatNeverHealsIsReported(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		feed, topology := tridenttest.NewFeed[int](), trident.New("kit")
		trident.Each(trident.From(topology, "in", feed), func(context.Context, int, func(int)) error {
			return trident.Transient(errors.New("the service is down"))
		})
		kit := tridenttest.Start(t, topology)
		feed.Add(1)
		if err := kit.TryCommit(); err == nil || !strings.Contains(err.Error(), "the service is down") {
			t.Errorf("got %v, want the outage", err)
		}
	})
}
