package eventtime

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestWhichTimesAreTrusted(t *testing.T) {
	const from = today - 10*hour
	for name, c := range map[string]struct {
		from, silence int64
		times         []int64
		e             evidence
		want          int64
	}{
		"a leap that the next record confirms": {from: from, times: []int64{from + 2*hour, from + 4*hour}, want: from + 2*hour},
		"a leap that the next contradicts":     {from: from, times: []int64{from + 2*hour, from + 1}, want: from + 1},
		"a time within the margin":             {from: from, times: []int64{from + 5*minute}, want: from + 5*minute},
		"a time just beyond it":                {from: from, times: []int64{from + 5*minute + 1}, want: from},
		"a time within the lag":                {from: from, times: []int64{from + hour}, e: evidence{lag: hour}, want: from + hour},
		"the highest, early in the batch":      {from: from, times: []int64{from + minute, from, from, from}, want: from + minute},
		"the last, an hour on":                 {from: from, times: []int64{from + hour}, e: evidence{caughtUp: true}, want: from + hour},
		"the last, over an hour on":            {from: from, times: []int64{from + hour + 1}, e: evidence{caughtUp: true}, want: from},
		"a leap to the present": {
			from: today - hour/2, times: []int64{today}, e: evidence{caughtUp: true}, want: today - hour/2,
		},
		"a leap by the time that has passed": {
			from: from, silence: 10 * hour, times: []int64{today}, e: evidence{caughtUp: true}, want: today,
		},
		"times ahead of the wall clock": {from: today, times: []int64{today + 1, today + 2}, e: evidence{caughtUp: true}, want: today},
		"the very first time":           {from: Dawn, times: []int64{from}, e: evidence{caughtUp: true, others: Dawn}, want: from},
		"a first time far from the other partitions": {
			from: Dawn, times: []int64{from + 2*hour}, e: evidence{caughtUp: true, others: from}, want: Dawn,
		},
	} {
		p := Progress{Reached: c.from, Heard: today - c.silence}
		c.e.now = today
		p.trust(stampsOf(today, c.times...), c.e)
		equal(t, name, p.Reached, c.want)
	}
}

func TestProducerWithAFastClockIsTrustedOnceThatTimeHasCome(t *testing.T) {
	p := Progress{Reached: Dawn, Heard: today - 1}
	read := func(now int64, times ...int64) { p.trust(stampsOf(now, times...), evidence{now: now, others: Dawn}) }
	read(today, today+hour, today+hour+1)
	equal(t, "the time reached", p.Reached, Dawn)
	equal(t, "when it was last heard", p.Heard, today-1)
	read(today+hour+1, today+2*hour, today+2*hour+1, today+2*hour+2)
	equal(t, "the time reached an hour later", p.Reached, today+hour+1)
}

func TestFutureTimeIsDroppedIfALaterRecordFallsBehindIt(t *testing.T) {
	p := Progress{Reached: today}
	p.trust(stampsOf(today, today+hour), evidence{now: today})
	equal(t, "the time kept", p.Ahead, today+hour)
	p.trust(stampsOf(today, today), evidence{now: today})
	equal(t, "the time kept", p.Ahead, 0)
}

func TestStampsDoNotDependOnHowRecordsAreSharedAmongTasks(t *testing.T) {
	const now = 80
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var all []Stamp
		past := []int64{Dawn, Dawn}
		for i := range 1 + random.IntN(12) {
			all = append(all, Stamp{Sequence: i / 4, Offset: int64(i % 4), Time: random.Int64N(100)})
			if all[i].Time <= now {
				past = append(past, all[i].Time)
			}
		}
		slices.Sort(past)
		slices.Reverse(past)

		tasks := []*Stamps{NewStamps(), NewStamps(), NewStamps()}
		for _, i := range random.Perm(len(all)) {
			tasks[random.IntN(len(tasks))].Add(all[i], now)
		}
		merged := NewStamps()
		for _, s := range tasks {
			merged.Merge(s)
		}
		equal(t, "the two highest times", merged.Highest, [2]int64(past))
		equal(t, "the last records", merged.Last, all[max(0, len(all)-3):])
		if t.Failed() {
			t.Fatal("with seed", seed)
		}
	}
}

func TestCopiesOfOneSourceRecordCountOnceAmongTheLast(t *testing.T) {
	s := stampsOf(today, 10, 5*hour)
	s.Add(Stamp{Offset: 1, Time: 5 * hour}, today) // Or a stray would confirm itself.
	equal(t, "the last records", s.Last, []Stamp{{Time: 10}, {Offset: 1, Time: 5 * hour}})
}
