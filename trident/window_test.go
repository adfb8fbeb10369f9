package trident_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestSilentPartitionHoldsWindowsOnlyUntilItIsIdle(t *testing.T) {
	topology, source := trident.New("test"), &twoPartitions{records: [2][]hit{{at("a", 1), at("a", 2), at("a", 25)}}}
	w := countTens(trident.From(topology, "in", source), hitTime, trident.KeepForever())
	k := tridenttest.Start(t, topology)
	k.Advance(9 * time.Second)
	has(t, w.results)
	k.Advance(time.Second)
	has(t, w.results, "a [0,10)=2")
}

func TestPartitionWithUnreadRecordsIsNeverIdle(t *testing.T) {
	topology, source := trident.New("test"), &twoPartitions{records: [2][]hit{{at("a", 1), at("a", 2), at("a", 25)}, {at("a", 5)}}, stuck: true}
	w := countTens(trident.From(topology, "in", source), hitTime, trident.KeepFor(0))
	k := tridenttest.Start(t, topology)
	k.Advance(time.Hour)
	k.Restart()
	k.Advance(time.Hour)
	has(t, w.results)
	source.change(func() { source.stuck = false })
	k.Commit()
	k.Advance(10 * time.Second)
	has(t, w.results, "a [0,10)=3")
}

func TestReadThatHangsClosesNoWindow(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, fast := fed(at("a", 1), at("a", 2), at("a", 25))
		began := time.Now()
		slow := trident.From(topology, "slow", watched[hit]{tridenttest.NewFeed(at("a", 5)), func(l batch.Limit) batch.Limit {
			time.Sleep(time.Until(began.Add(25 * time.Second)))
			return l
		}})
		w := countTens(trident.Merge(fast, slow), hitTime, trident.KeepFor(0))
		start(t.Context(), t, topology, newStore(t))
		time.Sleep(24 * time.Second)
		has(t, w.results)
		time.Sleep(time.Minute)
		has(t, w.results, "a [0,10)=3")
	})
}

func TestDrainClosesOpenWindowsOnceAndLeavesTheWatermark(t *testing.T) {
	topology, feed, in := fed(at("a", 1), at("a", 2))
	w := countTens(in, hitTime, trident.KeepFor(0))
	k := tridenttest.Start(t, topology)
	has(t, w.results)
	k.Drain()
	k.Drain()
	has(t, w.results, "a [0,10)=2")
	feed.Add(at("a", 3), at("b", 11))
	k.Commit()
	has(t, w.results, "a [0,10)=2", "a [0,10)=3 for [0,10)=2")
	has(t, w.late)
}

func TestRecordAYearAheadMovesNoWatermark(t *testing.T) {
	const year = 365 * 86400
	for name, base := range map[string]int64{"live": time.Now().Unix()/10*10 - 60, "replayed": 0} {
		for _, size := range []int{1, 2, 100} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				topology, feed, in := fed(at("a", base+1), at("odd", base+year), at("a", base+2))
				w := countTens(in, hitTime, trident.KeepFor(0))
				k := tridenttest.Start(t, topology, trident.WithBatchSize(size))
				feed.Add(at("odd", base+year))
				k.Advance(time.Minute)
				has(t, w.results)
				feed.Add(at("a", base+3), at("a", base+12))
				k.Restart()
				has(t, w.results, fmt.Sprintf("a [%d,%d)=3", base, base+10))
				has(t, w.late)
			})
		}
	}
}

func TestLateRecordRevisesAKeptWindowAcrossRestarts(t *testing.T) {
	topology, feed, in := fed(at("a", 1))
	w := countTens(in, hitTime, trident.KeepFor(time.Minute))
	net := total(trident.Map(trident.Values(w.Results), func(r ops.Result[int64]) int { return int(ops.Net(r, ops.Self)) }))
	k := tridenttest.Start(t, topology)
	for _, h := range []hit{at("b", 25), at("a", 2)} {
		k.Restart()
		feed.Add(h)
		k.FailCommit()
		k.Commit()
	}
	has(t, w.results, "a [0,10)=1", "a [0,10)=2 for [0,10)=1")
	equal(t, tridenttest.Rows(k, net)[trident.All{}], 2)

	feed.Add(at("b", 70))
	k.Commit()
	feed.Add(at("a", 3))
	k.Restart()
	has(t, w.late, at("a", 3))
	equal(t, k.Handle().Health().Late, 1)
	equal(t, tridenttest.Rows(k, w.Table), map[trident.WindowKey[string]]int64{{Key: "b", Window: span(20, 30)}: 1, {Key: "b", Window: span(70, 80)}: 1})
	equal(t, succeeds[query.Status](t)(k.Handle().Status(t.Context())).Clocks, []query.ClockStatus{{Table: "tens", Watermark: second(70), Late: 1}})
}

func TestCalendarWindowsFollowTheirZone(t *testing.T) {
	zone := succeeds[*time.Location](t)(time.LoadLocation("America/New_York"))
	topology, feed, in := fed[hit]()
	for hour := range int64(366 * 24) {
		feed.Add(at("a", time.Date(2024, 1, 1, 0, 0, 0, 0, zone).Unix()+hour*3600))
	}
	count := func(w ops.Windows) trident.Windowed[string, hit, int64] {
		return trident.Window(byKey(in), strings.Fields(w.String())[0], hitTime, w, trident.KeepForever(), ops.Count[hit]())
	}
	days, weeks, months := count(ops.Days(zone)), count(ops.Weeks(zone, time.Monday)), count(ops.Months(zone))
	k := tridenttest.Start(t, topology)
	hours := func(w trident.Windowed[string, hit, int64], month time.Month, day, length int) int64 {
		from := time.Date(2024, month, day, 0, 0, 0, 0, zone)
		return tridenttest.Rows(k, w.Table)[trident.WindowKey[string]{Key: "a", Window: ops.Window{Start: from.UTC(), End: from.AddDate(0, 0, length).UTC()}}]
	}
	equal(t, []int64{hours(days, 3, 9, 1), hours(days, 3, 10, 1), hours(days, 11, 3, 1)}, []int64{24, 23, 25})
	equal(t, []int64{hours(weeks, 3, 4, 7), hours(months, 2, 1, 29), hours(months, 11, 1, 30)}, []int64{167, 29 * 24, 30*24 + 1})
}

var oneOffKeys = flag.Int("one-off-keys", 50_000, "how many sessions must leave nothing behind")

func TestExpiredSessionsLeaveNothingBehind(t *testing.T) {
	topology, feed, in := fed[hit]()
	for n := range *oneOffKeys {
		feed.Add(at(fmt.Sprint("k", n), int64(n%1000)))
	}
	sessions := trident.SessionWindow(byKey(in), "sessions", hitTime.Lag(time.Hour).RunsOn(), time.Minute, trident.KeepFor(time.Hour), ops.Count[hit]())
	closed := total(trident.Map(trident.Values(sessions.Results), func(ops.Result[int64]) int { return 1 }))
	store, now := newStore(t), time.Now()
	for _, later := range []time.Duration{0, 3 * time.Hour} {
		h := start(t.Context(), t, topology, store, trident.WithCacheSize(1<<20), trident.WithBatchSize(20_000), trident.WithClock(func() time.Time { return now.Add(later) }), trident.WithParallelism(2+int(later.Hours())))
		must(t, h.CatchUp(t.Context()))
		must(t, h.Close())
		if later == 0 {
			equal(t, len(rows(t, h, sessions.Table)), *oneOffKeys)
			continue
		}
		var clock atomic.Int64
		h = start(t.Context(), t, topology, store, trident.WithClock(func() time.Time { return now.Add(later + time.Duration(clock.Load())) }))
		must(t, h.CatchUp(t.Context()))
		clock.Store(int64(time.Minute))
		must(t, h.CatchUp(t.Context()))
		must(t, h.Close())
		equal(t, rows(t, h, closed)[trident.All{}], *oneOffKeys)
	}
	equal(t, stored(t, store, "sessions"), 0)
}

func TestLateRecordJoinsTwoSessions(t *testing.T) {
	topology, feed, in := fed(at("a", 0), at("a", 15), at("b", 100))
	results := described(trident.SessionWindow(byKey(in), "sessions", hitTime, 10*time.Second, trident.KeepFor(time.Hour), ops.Count[hit]()).Results)
	k := tridenttest.Start(t, topology)
	feed.Add(at("a", 8))
	k.Commit()
	has(t, results, "a [0,10)=1", "a [15,25)=1", "a [0,25)=3 for [0,10)=1 for [15,25)=1")
}

func TestRunsOnClosesWindowsByTheClock(t *testing.T) {
	topology, _, in := fed(at("a", 1))
	w := countTens(in, hitTime.Idle(time.Second).RunsOn(), trident.KeepFor(0))
	k := tridenttest.Start(t, topology)
	k.Advance(8 * time.Second)
	has(t, w.results)
	k.Advance(time.Second)
	has(t, w.results, "a [0,10)=1")
}

func TestProcessingTimeWindowsCloseOnAQuietStreamAndThenNothingIsWritten(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed(at("a", 0), at("a", 0))
		w := countTens(in, trident.ProcessingTime[hit](), trident.KeepFor(time.Minute))
		now, store := time.Now().Unix(), newStore(t)
		h := start(t.Context(), t, topology, store)
		time.Sleep(9 * time.Second)
		has(t, w.results)
		time.Sleep(2 * time.Second)
		has(t, w.results, fmt.Sprintf("a [%d,%d)=2", now, now+10))
		time.Sleep(time.Hour)
		equal(t, h.Health().TxID, 3) // The records, the result and the expiry.
		equal(t, stored(t, store, "tens"), 0)
	})
}

func TestSlidingWindowsTakeEachRecordOnceAndAnswerForAnySpan(t *testing.T) {
	var inits atomic.Int64
	topology, _, in := fed(at("a", 1), at("a", 61), at("a", 62))
	count := ops.Combiner(func(hit) int { inits.Add(1); return 1 }, func(a, b int) int { return a + b })
	w := trident.Window(byKey(in), "hour", hitTime, ops.Sliding(time.Hour, time.Second), trident.KeepFor(0), count)
	since := trident.NewQuery(topology, "since", func(from trident.Stream[int64]) trident.Stream[int] {
		spans := trident.Map(from, func(from int64) trident.Pair[string, ops.Window] { return pair("a", span(from, 100)) })
		return trident.FoundValues(trident.WindowQuery(spans, w))
	})
	k := tridenttest.Start(t, topology)
	equal(t, inits.Load(), 3)
	n, ok, err := w.Over(t.Context(), k.Handle(), "a", span(0, 62))
	must(t, err)
	equal(t, pair(n, ok), pair(2, true))
	equal(t, succeeds[query.Reply[[]int]](t)(since.Call(t.Context(), k.Handle(), 2)).Result, []int{2})
	_, _, err = w.Over(t.Context(), k.Handle(), "a", span(0, 1e9))
	failsWith(t, err, query.ErrArgument, "ask for less")
}

func TestRecordWithNoTimeIsADeadLetter(t *testing.T) {
	topology, _, in := fed(time.Time{}, second(1))
	w := trident.Window(trident.GroupAll(in), "w", trident.EventTime(ops.Self[time.Time]), ops.Tumbling(time.Minute), trident.KeepForever(), ops.Count[time.Time]())
	dead := collect(trident.Map(topology.DeadLetters(), func(l trident.DeadLetter) string { return l.Place }), "dead")
	equal(t, len(tridenttest.Rows(tridenttest.Start(t, topology), w.Table)), 1)
	has(t, dead, "feed:1")
}

func TestWrongWindowsAreRefused(t *testing.T) {
	topology, feed, in := fed(at("a", 1))
	countTens(in, hitTime, trident.KeepForever())
	k := tridenttest.Start(t, topology)
	deploy := func(windows ops.Windows, keep trident.Keep) error {
		next := trident.New("test")
		w := trident.Window(byKey(trident.From(next, "in", feed)), "tens", hitTime, windows, keep, ops.Count[hit]())
		described(w.Results)
		collect(trident.Values(w.Late), "late")
		return k.Deploy(next)
	}
	failsWith(t, deploy(ops.Tumbling(time.Minute), trident.KeepForever()), batch.ErrMismatch, "windows of 10s", "windows of 1m0s")
	failsWith(t, deploy(ops.Tumbling(10*time.Second), trident.Keep{}), batch.ErrInvalid, "window_test.go", "how long closed windows are kept")
	failsWith(t, deploy(ops.Sliding(time.Second, time.Minute), trident.KeepFor(0)), batch.ErrInvalid, "the slide at most the size")
	failsWith(t, deploy(ops.Days(time.Local), trident.KeepFor(0)), batch.ErrInvalid, "the same on every machine")
}

func TestWindowsThatWereKeptForEverExpireOnceThatIsChanged(t *testing.T) {
	feed := tridenttest.NewFeed(at("a", 1), at("a", 25))
	build := func(keep trident.Keep) (*trident.Topology, trident.Table[trident.WindowKey[string], int64]) {
		topology := trident.New("test")
		return topology, trident.Window(byKey(trident.From(topology, "in", feed)), "tens", hitTime, ops.Tumbling(10*time.Second), keep, ops.Count[hit]()).Table
	}
	topology, _ := build(trident.KeepForever())
	k := tridenttest.Start(t, topology)
	topology, table := build(trident.KeepFor(time.Minute))
	feed.Add(at("a", 100))
	must(t, k.Deploy(topology))
	equal(t, tridenttest.Rows(k, table), map[trident.WindowKey[string]]int64{{Key: "a", Window: span(100, 110)}: 1})
}

func TestBackupHasTimersAndWatermarks(t *testing.T) {
	topology, feed, in := fed(at("a", 1), at("a", 21))
	w := trident.Window(byKey(in), "tens", hitTime.DropLate(), ops.Tumbling(10*time.Second), trident.KeepFor(0), ops.Count[hit]())
	results := total(trident.Map(trident.Values(w.Results), func(r ops.Result[int64]) int { return int(r.Value) }))
	var backup bytes.Buffer
	succeeds[state.BackupInfo](t)(tridenttest.Start(t, topology).Handle().Backup(t.Context(), &backup))
	store := newStore(t)
	succeeds[state.BackupInfo](t)(state.Restore(context.Background(), store, "test", bytes.NewReader(backup.Bytes()), state.RestoreOptions{}))
	feed.Add(at("a", 2))
	h := drain(t, topology, store)
	equal(t, pair(rows(t, h, results)[trident.All{}], h.Health().Late), pair(2, int64(1)))
}

func TestCalendarWindowsPassTheEndOfALeapYear(t *testing.T) {
	zone := succeeds[*time.Location](t)(time.LoadLocation("America/New_York"))
	eve := time.Date(2040, 12, 31, 0, 0, 0, 0, zone).Unix() // Past the listed transitions, a zone goes by its rule.
	topology, _, in := fed(at("a", eve))
	days := trident.Window(byKey(in), "days", hitTime, ops.Days(zone), trident.KeepForever(), ops.Count[hit]())
	equal(t, tridenttest.Rows(tridenttest.Start(t, topology), days.Table), map[windowKey]int64{{Key: "a", Window: span(eve, eve+86400)}: 1})
}
