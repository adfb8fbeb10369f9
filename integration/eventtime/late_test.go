package eventtime

import (
	"fmt"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/integration/internal/errtest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// strictSteps are all that can find a record late. Each gets a record at 0, and again 67 minutes on.
var strictSteps = map[string]func(*job, trident.Clock[hit]) hits{
	"window": func(j *job, c trident.Clock[hit]) hits { return j.tens(j.in, c) },
	"session": func(j *job, c trident.Clock[hit]) hits {
		return results(trident.SessionWindow(j.in, "step", c, time.Minute, trident.KeepFor(0), sum).Results, start)
	},
	"interval join": func(j *job, c trident.Clock[hit]) hits {
		return joined(trident.IntervalJoin(trident.By(j.in, c).Outer(), heartbeats(j), "step", 0, 0).Results)
	},
	"as-of join": func(j *job, c trident.Clock[hit]) hits {
		return joined(trident.AsOfJoin(trident.By(j.in, c), heartbeats(j), "step").Results)
	},
	"dedup": func(j *job, c trident.Clock[hit]) hits { return trident.Dedup(j.in, "step", c, time.Hour) },
}

func only(in hits, keep func(hit) bool) hits {
	return in.Filter(func(p trident.Pair[string, hit]) bool { return keep(p.Value) })
}

func heartbeats(j *job) trident.Side[string, hit] {
	return trident.By(only(j.in, func(h hit) bool { return h.Key == "b" }), clock)
}

func TestALateRecordThatNoStepTakesIsABadRecord(t *testing.T) {
	for name, step := range strictSteps {
		for _, fate := range []string{"stops", "dead letter", "dropped"} {
			t.Run(name+"/"+fate, func(t *testing.T) {
				j, c, dead := newJob([]hit{at("a", 0), at("b", 4019), at("b", 4020)}), clock, &tridenttest.Sink[hit]{}
				if fate == "dropped" {
					c = c.DropLate()
				}
				if fate != "stops" {
					dead = j.deadLetters()
				}
				out := j.collect(only(step(j, c), func(h hit) bool { return h.Key == "a" }))
				k := tridenttest.Start(t, j.Topology)
				j.add(0, at("a", 0))
				switch err := k.TryCommit(); fate {
				case "stops":
					errtest.FailsWith(t, err, batch.ErrBadRecord, "from 0:4", "too late", "DropLate", "Lag")
					return
				case "dead letter":
					has(t, dead, hit{Key: "0:4"})
				default:
					has(t, dead)
				}
				k.Drain()
				has(t, out, at("a", 0))
				if late := k.Handle().Health().Late; late != 1 {
					t.Errorf("%d records are counted as late", late)
				}
			})
		}
	}
}

func TestADeadLetterCountsInNoneOfItsSlidingWindows(t *testing.T) {
	j := newJob([]hit{at("b", 10)})
	windows := trident.Window(j.in, "windows", clock, ops.Sliding(20*time.Second, 10*time.Second), trident.KeepFor(0), sum)
	out, dead := j.collect(results(windows.Results, start)), j.deadLetters()
	k := tridenttest.Start(t, j.Topology)
	j.step(k, at("a", 9))
	k.Drain()
	has(t, dead, hit{Key: "0:2"})
	has(t, out, at("b", 0), at("b", 10))
}

func TestDedupJudgesRecordsThatAreBehindByLessThanItsTime(t *testing.T) {
	j := newJob([]hit{at("a", 0), at("b", 65)})
	out := j.collect(trident.Dedup(j.in, "seen", clock, time.Minute))
	j.step(tridenttest.Start(t, j.Topology), at("a", 10), at("c", 10))
	has(t, out, at("a", 0), at("b", 65), at("c", 10))
}

// sides joins the records with a positive N, on the left, with the others.
func sides(j *job, c trident.Clock[hit]) (left, right trident.Side[string, hit]) {
	left = trident.By(only(j.in, func(h hit) bool { return h.N > 0 }), c)
	rights := trident.MapValues(only(j.in, func(h hit) bool { return h.N < 0 }), func(h hit) hit { return hit{h.Key, h.At, -h.N} })
	return left, trident.By(rights, c)
}

func TestALateRightRecordOfAnAsOfJoinIsReportedAndStillHolds(t *testing.T) {
	j := newJob([]hit{{"a", 0, -1}, at("a", 10), {"b", 20, -1}, at("b", 20)})
	left, right := sides(j, clock)
	join := trident.AsOfJoin(left, right, "join")
	out, late := j.collect(joined(join.Results)), j.collect(joined(join.Late))
	k := tridenttest.Start(t, j.Topology)
	j.step(k, hit{"a", 5, -2}, at("a", 30))
	k.Drain()
	has(t, late, hit{"a", 5, 2000})
	has(t, out, hit{"a", 10, 1001}, hit{"b", 20, 1001}, hit{"a", 30, 2001})
}

func TestAPartnerThatADrainDidNotWaitForIsLate(t *testing.T) {
	for name, join := range map[string]func(left, right trident.Side[string, hit]) trident.Joined[string, hit, hit]{
		"interval": func(l, r trident.Side[string, hit]) trident.Joined[string, hit, hit] {
			return trident.IntervalJoin(l.Outer(), r, "join", time.Minute, time.Minute)
		},
		"as-of": func(l, r trident.Side[string, hit]) trident.Joined[string, hit, hit] {
			return trident.AsOfJoin(l, r, "join")
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob([]hit{at("a", 10)})
			late := j.collect(joined(join(sides(j, clock.Lag(time.Minute))).Late))
			k := tridenttest.Start(t, j.Topology)
			k.Drain()
			j.step(k, hit{"a", 8, -1}, hit{"b", 8, -1}, hit{"a", 80, -1})
			has(t, late, hit{"a", 8, 1000})
		})
	}
}

func TestARecordJoinsAnOpenSessionUnlessItTouchesOneThatIsGone(t *testing.T) {
	for name, c := range map[string]struct{ records, sessions, late []hit }{
		"just before":   {[]hit{at("a", 11), at("a", 10)}, []hit{{"a", 10, 2}}, nil},
		"long before":   {[]hit{at("a", 11), at("a", 15), at("a", 19), at("a", 10), at("a", 7)}, []hit{{"a", 7, 5}}, nil},
		"alone":         {[]hit{at("b", 11), at("a", 10)}, []hit{at("a", 10), at("b", 11)}, nil},
		"between two":   {[]hit{at("a", 6), at("a", 12), at("a", 10)}, []hit{at("a", 6), at("a", 12)}, []hit{at("a", 10)}},
		"after one":     {[]hit{at("a", 6), at("b", 12), at("a", 10)}, []hit{at("a", 6), at("b", 12)}, []hit{at("a", 10)}},
		"clear of one":  {[]hit{at("a", 5), at("a", 12), at("a", 10)}, []hit{at("a", 5), {"a", 10, 2}}, nil},
		"one forgotten": {[]hit{at("a", 0), at("a", 11), at("a", 7), at("a", 3)}, []hit{at("a", 0), {"a", 7, 2}}, []hit{at("a", 3)}},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(nil)
			sessions := trident.SessionWindow(j.in, "sessions", clock, 5*time.Second, trident.KeepFor(0), sum)
			out, late := j.collect(results(sessions.Results, start)), j.collect(sessions.Late)
			k := tridenttest.Start(t, j.Topology)
			j.step(k, c.records...)
			k.Drain()
			has(t, out, c.sessions...)
			has(t, late, c.late...)
		})
	}
}

// present is the kit's time in the tests of strays.
const present = 1_800_000_000

func startAt(t *testing.T, j *job, now int64) *tridenttest.Kit {
	k := tridenttest.Start(t, j.Topology)
	k.SetTime(time.Unix(now, 0))
	return k
}

func TestAStrayAtTheEndOfAFeedMakesNoRecordLate(t *testing.T) {
	for name, c := range map[string]struct {
		behind int64
		strays []int64 // From the present.
	}{
		"the present":              {7200, []int64{0}},
		"the present, less behind": {900, []int64{0}},
		"days ahead":               {30 * 86400, []int64{-20 * 86400}},
		"the future":               {7200, []int64{3600, 3601, 3602, 3603}},
		"the near future":          {30, []int64{200, 200}},
	} {
		for _, pause := range []time.Duration{time.Second, time.Hour} {
			t.Run(fmt.Sprint(name, "/", pause), func(t *testing.T) {
				j, old := newJob(nil), present-c.behind
				tens := j.collect(j.tens(j.in, clock))
				k := startAt(t, j, present)
				j.step(k, at("a", old), at("a", old+1))
				for _, stray := range c.strays {
					j.step(k, at("stray", present+stray))
				}
				k.Advance(pause)
				k.Restart()
				for range 1000 {
					j.add(0, at("a", old+2))
				}
				k.Commit()
				j.step(k, at("a", old+10))
				has(t, tens, hit{"a", old, 1002})
			})
		}
	}
}

func TestAStrayWithinAReplayMakesNoRecordLate(t *testing.T) {
	for _, size := range []int{1, 2, 3, 4, 5} {
		j := newJob([]hit{at("a", 1), at("a", 2), at("stray", 1800), at("a", 3), at("a", 4), at("a", 5), at("a", 6)})
		tens := j.collect(j.tens(j.in, clock))
		must(t, j.drain(t, trident.WithBatchSize(size)))
		has(t, tens, hit{"a", 0, 6}, at("stray", 1800))
	}
}

func TestAStrayAmongNewValuesMakesNoRecordLate(t *testing.T) {
	j := newJob(nil)
	tens := j.collect(j.tens(trident.PersistentAggregate(j.in, "last", ops.Last[hit]()).NewValues(), clock))
	j.step(tridenttest.Start(t, j.Topology), at("a", 1), at("stray", 86400), at("a", 2), at("a", 10))
	has(t, tens, hit{"a", 0, 2})
}

func TestASparseLiveStreamNeedsNoSecondRecord(t *testing.T) {
	j := newJob(nil)
	tens := j.collect(j.tens(j.in, clock))
	k := startAt(t, j, present)
	j.step(k, at("a", present))
	k.Advance(8 * time.Hour)
	j.step(k, at("a", k.Now().Unix()))
	has(t, tens, at("a", present))
}

func TestAPartitionWhoseClockIsAheadCountsOnceItsTimesHaveCome(t *testing.T) {
	j := newJob(nil)
	tens := j.collect(j.tens(j.in, clock))
	k := startAt(t, j, present)
	for range 5 {
		j.step(k, at("a", k.Now().Unix()+20))
		k.Advance(10 * time.Second)
	}
	has(t, tens, at("a", present+20), at("a", present+30))
}

func TestAPartitionWithAWrongClockHoldsNoOtherBack(t *testing.T) {
	j := newJob(nil, nil)
	tens := j.collect(j.tens(j.in, clock))
	k := startAt(t, j, present)
	for _, now := range []int64{present, present + 8, present + 16} {
		j.add(0, at("a", now))
		j.add(1, at("wrong", 2*now))
		k.SetTime(time.Unix(now, 0))
	}
	has(t, tens, hit{"a", present, 2})
}

func TestTheKitGoesByItsOwnClockInAnyYear(t *testing.T) {
	for _, year := range []int{2020, 2040} {
		t.Run(fmt.Sprint(year), func(t *testing.T) {
			j := &job{Topology: trident.New("test")}
			busy, quiet := trident.NewInbox[hit](j.Topology, "busy").Remember(time.Hour), trident.NewInbox[hit](j.Topology, "quiet")
			tens := j.collect(j.tens(trident.GroupBy(trident.Merge(busy.Events(), quiet.Events()), func(h hit) string { return h.Key }), clock))
			now := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
			k := startAt(t, j, now)
			post := func(id string, h hit, want int) {
				t.Helper()
				receipt, err := busy.AppendAll(t.Context(), k.Handle(), []trident.Pair[string, hit]{{Key: id, Value: h}})
				must(t, err)
				k.Commit()
				if receipt.Added != want {
					t.Errorf("at %s the id %s added %d events", k.Now(), id, receipt.Added)
				}
			}
			post("1", at("a", now-20), 1)
			post("2", at("a", now-5), 1)
			k.Advance(9 * time.Second)
			has(t, tens)
			k.Advance(time.Second)
			has(t, tens, at("a", now-20))
			k.Advance(59 * time.Minute)
			post("1", at("a", now), 0)
			k.Advance(time.Minute)
			post("1", at("a", now), 1)
		})
	}
}
