package eventtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/integration/internal/errtest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

var batchSizes = []int{1, 7, 1000}

// chatter has b speak each minute, and a only three times.
func chatter() (all []hit) {
	for t := int64(0); t <= 2400; t += 60 {
		all = append(all, at("b", t))
		if t%1200 == 0 {
			all = append(all, at("a", t))
		}
	}
	return all
}

func TestSilencesAreFoundInAReplay(t *testing.T) {
	all := chatter()
	var odd, even []hit
	for pair := range slices.Chunk(all, 2) {
		odd, even = append(odd, pair[0]), append(even, pair[1:]...)
	}
	for name, partitions := range map[string][][]hit{
		"one log":          {all},
		"no other key":     {{at("a", 0), at("a", 1200), at("a", 2400)}},
		"rotated":          {all[:25], all[25:]},
		"the newest first": {all[25:], all[:25]},
		"two servers":      {odd, even},
	} {
		for _, lag := range []int64{0, 30} {
			for _, size := range batchSizes {
				t.Run(fmt.Sprint(name, "/lag ", lag, "/size ", size), func(t *testing.T) {
					j := newJob(partitions...)
					alerts := j.collect(j.silences(j.in, clock.Lag(seconds(lag)), 600))
					must(t, j.drain(t, trident.WithBatchSize(size)))
					has(t, alerts, at("a", 0), at("a", 1200))
				})
			}
		}
	}
}

func TestATimerWaitsForRecordsWithinTheLag(t *testing.T) {
	for _, size := range batchSizes {
		// The watermark reaches 600 only with c's record, which is after a's second and before b's.
		j := newJob([]hit{at("a", 0), at("b", 0), at("a", 605), at("c", 610), at("b", 605)})
		alerts := j.collect(j.silences(j.in, clock.Lag(10*time.Second), 600))
		must(t, j.drain(t, trident.WithBatchSize(size)))
		has(t, alerts, at("b", 0))
	}
}

func TestAKeysOutputKeepsItsOrderAcrossRecordsAndTimers(t *testing.T) {
	for _, size := range batchSizes {
		j := newJob([]hit{at("a", 0), at("a", 200)}, []hit{at("a", 100), at("a", 300)})
		out, _ := trident.EachWithTimer(j.in, "echo", clock, func(_ context.Context, s timerState, h hit, emit func(hit)) error {
			emit(h)
			s.SetTimer(s.Time().Add(time.Minute))
			return nil
		}, func(_ context.Context, s timerState, emit func(hit)) error {
			emit(at("timer", s.Time().Unix()))
			return nil
		})
		sink := j.collect(out)
		must(t, j.drain(t, trident.WithBatchSize(size)))
		has(t, sink, at("a", 0), at("timer", 60), at("a", 100), at("timer", 160), at("a", 200), at("timer", 260), at("a", 300))
	}
}

func TestATimerBetweenRecordsIsNoPartOfTheNextRecordsCall(t *testing.T) {
	run := func(timerErr error) (alerts, dead *tridenttest.Sink[hit], _ error) {
		j := newJob([]hit{at("a", 0), {"a", 100, -1}, at("a", 110)})
		out, _ := trident.EachWithTimer(j.in, "alerts", clock, func(_ context.Context, s timerState, h hit, _ func(hit)) error {
			s.SetTimer(s.Time().Add(time.Minute))
			if h.N < 0 {
				return trident.BadRecord(errors.New("it is negative"))
			}
			return nil
		}, func(_ context.Context, s timerState, emit func(hit)) error {
			emit(at("timer", s.Time().Unix()))
			return timerErr
		})
		alerts, dead = j.collect(out), j.deadLetters()
		return alerts, dead, j.drain(t)
	}
	alerts, dead, err := run(nil)
	must(t, err)
	has(t, alerts, at("timer", 60))
	has(t, dead, hit{Key: "0:2"})

	_, dead, err = run(trident.BadRecord(errors.New("the timer has failed")))
	errtest.FailsWith(t, err, batch.ErrBadRecord, "the timer has failed", `at key "a"`)
	has(t, dead)
}

func TestWindowsAndSessionsTakeRecordsInTheSameOrder(t *testing.T) {
	last := ops.On(func(h hit) int64 { return h.At }, ops.Last[int64]())
	for want, partitions := range map[int64][][]hit{
		2: {{at("a", 1), at("a", 3), at("a", 2)}},
		4: {{at("a", 1), at("a", 4)}, {at("a", 2), at("a", 3)}},
	} {
		for _, lag := range []int64{0, 5} {
			for _, size := range batchSizes {
				j, c := newJob(partitions...), clock.Lag(seconds(lag))
				window := j.collect(j.windows(j.in, c, 10, trident.KeepFor(0), last))
				session := j.collect(results(trident.SessionWindow(j.in, "sessions", c, 10*time.Second, trident.KeepFor(0), last).Results, start))
				must(t, j.drain(t, trident.WithBatchSize(size)))
				has(t, window, hit{"a", 0, want})
				has(t, session, hit{"a", 1, want})
			}
		}
	}
}

func TestSessionsThatGrowTogetherKeepTheOrderOfTheirRecords(t *testing.T) {
	j := newJob([]hit{{"a", 20, 1}, {"a", 4, 2}, {"a", 21, 3}, {"a", 12, 4}})
	digits := ops.Reducer(func(acc int64, h hit) int64 { return 10*acc + h.N })
	sessions := trident.SessionWindow(j.in, "sessions", clock.Lag(time.Minute), 10*time.Second, trident.KeepFor(0), digits)
	out := j.collect(results(sessions.Results, start))
	must(t, j.drain(t, trident.WithBatchSize(1)))
	has(t, out, hit{"a", 4, 1234})
}

func TestARecordWaitsForAQuietPartitionOnlyUntilThatIsIdle(t *testing.T) {
	j := newJob([]hit{at("a", 5)}, nil)
	out := j.collect(trident.Dedup(j.in, "seen", clock, time.Hour))
	k := tridenttest.Start(t, j.Topology)
	k.Restart()
	has(t, out)
	k.Advance(10 * time.Second)
	has(t, out, at("a", 5))
}

func TestRecordsThatWaitAreNotLeftBehindByANewAggregator(t *testing.T) {
	build := func(agg ops.Aggregator[hit, int64]) *trident.Topology {
		j := newJob([]hit{at("a", 5)}, nil)
		j.windows(j.in, clock, 10, trident.KeepFor(0), agg)
		return j.Topology
	}
	k := tridenttest.Start(t, build(ops.Reducer(func(acc int64, h hit) int64 { return acc + h.N })))
	errtest.FailsWith(t, k.Deploy(build(sum)), batch.ErrMismatch, "drain with the earlier program")
}

func TestViewsThatWaitForAClickAreCountedByTheirOwnMinute(t *testing.T) {
	var views, clicks, want []hit
	for t := int64(0); t < 600; t += 5 {
		views = append(views, at(fmt.Sprint("view", t), t))
		if t%15 == 0 {
			clicks = append(clicks, hit{Key: fmt.Sprint("view", t), At: t + t%80})
		}
		if t%60 == 0 {
			want = append(want, hit{"all", t, 12})
		}
	}
	slices.SortFunc(clicks, func(a, b hit) int { return cmp.Compare(a.At, b.At) })
	for _, size := range []int{2, 7, 1000} {
		j := newJob(views)
		right := trident.By(j.read(tridenttest.NewFeed(clicks...)), clock)
		rows := joined(trident.IntervalJoin(trident.By(j.in, clock).Outer(), right, "join", 0, 90*time.Second).Results)
		all := trident.GroupBy(trident.Values(rows), func(hit) string { return "all" })
		minutes := j.collect(j.windows(all, clock, 60, trident.KeepFor(0), sum))
		must(t, j.drain(t, trident.WithBatchSize(size)))
		has(t, minutes, want...)
	}
}

func TestAnOpenSessionHoldsLaterStepsBackUnlessTheyAreEager(t *testing.T) {
	j := newJob(nil)
	sessions := trident.SessionWindow(j.in, "sessions", clock, 10*time.Second, trident.KeepFor(0), sum).Results
	byStart, byEnd := j.collect(j.tens(results(sessions, start), clock)), j.collect(j.tens(results(sessions, end), clock.Eager()))
	k := tridenttest.Start(t, j.Topology)
	j.step(k, at("bot", 1), at("a", 2), at("bot", 9), at("bot", 18), at("b", 20), at("bot", 27), at("bot", 36))
	k.Restart()
	has(t, byStart)
	has(t, byEnd, at("a", 10))
	j.step(k, at("c", 50))
	if got := byStart.Records(); !slices.Contains(got, hit{"bot", 0, 5}) || !slices.Contains(got, at("a", 0)) || len(got) != 2 {
		t.Errorf("the sessions that began in the first window are %v", got)
	}
}

func TestASessionThatADrainClosedStillHoldsLaterStepsBack(t *testing.T) {
	j := newJob([]hit{at("a", 1), at("a", 9), at("b", 15), at("a", 17)})
	sessions := trident.SessionWindow(j.in, "sessions", clock, 10*time.Second, trident.KeepFor(0), sum).Results
	tens := j.collect(j.tens(results(sessions, start), clock))
	k := tridenttest.Start(t, j.Topology)
	k.Drain()
	j.step(k, at("a", 20), at("c", 40))
	has(t, tens, hit{"a", 0, 3}, at("b", 10), at("a", 0))
}

func TestARevisionReachesTheWindowAfterIt(t *testing.T) {
	j := newJob(nil)
	tens := j.collect(j.tens(j.windows(j.in, clock, 5, trident.KeepFor(time.Minute), sum), clock))
	k := tridenttest.Start(t, j.Topology)
	j.step(k, at("a", 1), at("b", 21), at("b", 31), at("a", 2))
	has(t, tens, at("a", 0), at("a", 0))
}

func TestAStrayWithinABatchFiresNoTimer(t *testing.T) {
	j := newJob([]hit{at("a", 0), at("a", 10), at("a", 1_000_000), at("a", 20), at("a", 30)})
	alerts := j.collect(j.silences(j.in, clock, 60))
	must(t, j.drain(t))
	has(t, alerts)
}

func TestARecordWhoseClockIsAheadWaitsOnlyUntilAllIsIdle(t *testing.T) {
	j := newJob(nil, nil)
	out := j.collect(trident.Dedup(j.in, "seen", clock, time.Hour))
	k := startAt(t, j, present)
	j.step(k, at("a", present+2))
	k.Advance(10 * time.Second)
	has(t, out, at("a", present+2))
}
