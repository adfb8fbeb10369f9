package trident_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// silences emits a key's count once it has been silent for a minute.
func silences(in trident.Stream[hit], clock trident.Clock[hit]) (*tridenttest.Sink[string], trident.Table[string, int]) {
	type state = trident.TimedState[string, int]
	out, table := trident.EachWithTimer(byKey(in), "silences", clock, func(_ context.Context, s state, h hit, _ func(string)) error {
		n, _ := s.Get()
		s.Set(n + 1)
		if s.SetTimer(s.Time().Add(time.Minute)); h.N < 0 {
			return trident.BadRecord(errors.New("it is negative"))
		}
		return nil
	}, func(_ context.Context, s state, emit func(string)) error {
		n, _ := s.Get()
		emit(fmt.Sprint(s.Key(), "=", n))
		s.Delete()
		return nil
	})
	return collect(trident.Values(out), "out"), table
}

func TestTimerFiresOnceAcrossRestartsAndRetries(t *testing.T) {
	topology, feed, in := fed(at("a", 0), at("b", 0))
	out, table := silences(in, trident.ProcessingTime[hit]())
	k := tridenttest.Start(t, topology)
	feed.Add(at("b", 0))
	k.Advance(59 * time.Second)
	k.Drain()
	has(t, out)
	k.FailCommit()
	k.Advance(time.Second)
	k.Restart()
	has(t, out, "a=1")
	k.Advance(time.Hour)
	has(t, out, "a=1", "b=2")
	equal(t, tridenttest.Rows(k, table), map[string]int{})
}

func TestATimerCanBeReadAndCleared(t *testing.T) {
	type state = trident.TimedState[string, int]
	topology, feed, in := fed(at("a", 0), at("b", 0))
	fired, _ := trident.EachWithTimer(byKey(in), "toggles", trident.ProcessingTime[hit](), func(_ context.Context, s state, _ hit, emit func(string)) error {
		if due, isSet := s.Timer(); isSet {
			emit(fmt.Sprint(s.Key(), " had ", due.Sub(s.Time()), " left"))
			s.ClearTimer()
		} else {
			s.SetTimer(s.Time().Add(time.Minute))
		}
		return nil
	}, func(_ context.Context, s state, emit func(string)) error {
		emit(s.Key() + " fired")
		return nil
	})
	out := collect(trident.Values(fired), "out")
	k := tridenttest.Start(t, topology)
	k.Advance(20 * time.Second)
	feed.Add(at("a", 0))
	k.Restart()
	k.Advance(time.Hour)
	has(t, out, "a had 40s left", "b fired")
}

func TestDeadLetterLeavesTheTimerAsItWas(t *testing.T) {
	topology, _, in := fed(at("a", 0), hit{Key: "a", At: 50, N: -1}, at("b", 61))
	out, _ := silences(in, hitTime)
	collect(topology.DeadLetters(), "dead")
	tridenttest.Start(t, topology)
	has(t, out, "a=1")
}

func TestMoreTimersThanABatchHoldsAllFire(t *testing.T) {
	topology, feed, in := fed[hit]()
	var want []string
	for n := range 300 {
		feed.Add(at(fmt.Sprint(n), 0))
		want = append(want, fmt.Sprint(n, "=1"))
	}
	out, _ := silences(in, trident.ProcessingTime[hit]())
	tridenttest.Start(t, topology, trident.WithBatchSize(16)).Advance(time.Minute)
	sameRows(t, out.Records(), want)
}

func TestKeysExpireAfterTheirLastUpdate(t *testing.T) {
	topology, feed, in := fed("a", "b")
	counts := countBySelf(in, "counts").ExpireAfter(time.Hour)
	k := tridenttest.Start(t, topology)
	feed.Add("b")
	k.Advance(59 * time.Minute)
	k.Restart()
	k.Advance(time.Minute)
	equal(t, tridenttest.Rows(k, counts), map[string]int64{"b": 2})
	feed.Add("b")
	k.Advance(time.Hour)
	equal(t, tridenttest.Rows(k, counts), map[string]int64{"b": 1})
	k.Advance(time.Hour)
	equal(t, tridenttest.Rows(k, counts), map[string]int64{})
}

func TestDedupForgetsAKeyAfterItsTime(t *testing.T) {
	topology, feed, in := fed(at("a", 0), at("a", 9), at("b", 9))
	out := collect(trident.Values(trident.Dedup(byKey(in), "seen", hitTime, 10*time.Second)), "out")
	k := tridenttest.Start(t, topology)
	feed.Add(at("a", 10), at("b", 18))
	k.Restart()
	has(t, out, at("a", 0), at("b", 9), at("a", 10))
}

func TestOuterJoinEmitsNoHalfOfAPairThatExpiresApart(t *testing.T) {
	topology, lefts, left := fed(at("k", 1))
	rights := tridenttest.NewFeed(at("k", 9))
	joined := trident.IntervalJoin(trident.By(byKey(left), hitTime).Outer(), trident.By(byKey(trident.From(topology, "right", rights)), hitTime).Outer(), "join", 10*time.Second, 10*time.Second)
	out := collect(trident.Values(joined.Results.Filter(func(p trident.Pair[string, ops.Joined[hit, hit]]) bool { return p.Key == "k" })), "out")
	k := tridenttest.Start(t, topology)
	for _, now := range []int64{12, 20, 100} {
		lefts.Add(at("other", now))
		rights.Add(at("other", now))
		k.Restart()
	}
	k.Drain()
	has(t, out, ops.Joined[hit, hit]{Left: at("k", 1), Right: at("k", 9), HasLeft: true, HasRight: true})
}

func TestChangedExpiryHoldsForStoredRows(t *testing.T) {
	feed := tridenttest.NewFeed("a")
	build := func(d time.Duration) (*trident.Topology, trident.Table[string, int64]) {
		topology := trident.New("test")
		return topology, countBySelf(trident.From(topology, "in", feed), "counts").ExpireAfter(d)
	}
	topology, _ := build(time.Hour)
	k := tridenttest.Start(t, topology)
	topology, counts := build(24 * time.Hour)
	must(t, k.Deploy(topology))
	k.Advance(2 * time.Hour)
	equal(t, tridenttest.Rows(k, counts), map[string]int64{"a": 1})
	topology, counts = build(time.Hour)
	must(t, k.Deploy(topology))
	equal(t, tridenttest.Rows(k, counts), map[string]int64{})
}

func TestKeyStartsAfreshThoughMoreExpireThanABatchHolds(t *testing.T) {
	topology, feed, in := fed(upTo(300)...)
	counts := countBySelf(in, "counts").ExpireAfter(time.Hour)
	k := tridenttest.Start(t, topology, trident.WithBatchSize(8))
	feed.Add(upTo(4)...)
	k.Advance(2 * time.Hour)
	equal(t, tridenttest.Rows(k, counts), map[int]int64{1: 1, 2: 1, 3: 1, 4: 1})
}

func TestDrainEndsThoughTimersKeepComingDue(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		type state = trident.TimedState[string, int]
		again := func(_ context.Context, s state, _ func(int)) error {
			s.SetTimer(s.Time().Add(time.Second))
			return nil
		}
		topology, _, in := fed(at("a", 0))
		trident.EachWithTimer(byKey(in), "beats", trident.ProcessingTime[hit](), func(ctx context.Context, s state, _ hit, emit func(int)) error { return again(ctx, s, emit) }, again)
		slow := hooked{newStore(t), func(_ string, write func() error) error {
			time.Sleep(2 * time.Second)
			return write()
		}}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		must(t, start(ctx, t, topology, slow, trident.WithDrain()).Wait())
	})
}
