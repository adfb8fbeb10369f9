package eventtime

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/state"
)

// In these tests stage 0 assigns event times, stage 1 has the step "sums", and stage 2 may have a step that follows it.
var sums = Spec{
	Table: "sums", Inputs: []TimedInput{{Sources: []string{"in"}, Idle: 30 * time.Second}}, Keep: 20 * time.Microsecond,
	Stages: []int{1}, After: []int{0},
}

// leader drives clocks as the leader does, and keeps their rows in a map.
type leader struct {
	*testing.T
	*Clocks
	now  int64
	txid batch.TxID
	rows map[state.TableID]map[string][]byte
}

func newLeader(t *testing.T, specs ...Spec) *leader {
	l := &leader{T: t, now: today, rows: map[state.TableID]map[string][]byte{}}
	if err := l.open(specs...); err != nil {
		t.Fatal(err)
	}
	return l
}

func (l *leader) open(specs ...Spec) (err error) {
	l.Clocks, err = Open(specs, Config{
		First: l.txid + 1, Readers: map[string]int{"in": 1}, Tasks: []int{2, 2, 1},
		Now: func() time.Time { return time.UnixMicro(l.now) }, Logger: slog.New(slog.DiscardHandler),
		Scan: func(table state.TableID, visit func(key, value []byte) error) (err error) {
			for key, value := range l.rows[table] {
				err = errors.Join(err, visit([]byte(key), value))
			}
			return err
		},
	})
	return err
}

// begin cuts the next batch, whose reader is then caught up.
func (l *leader) begin(final bool) {
	l.txid++
	l.Cut(l.txid, 101, final)
	l.Read(l.txid, "in", 0, Unread{})
	l.Process(l.txid)
}

// finish has both tasks of a stage report, and returns the ticks that follow.
func (l *leader) finish(stage int, timings ...Timing) []StageTick {
	l.Finished(l.txid, stage, timings)
	l.Finished(l.txid, stage, nil)
	return l.Ticks()
}

func (l *leader) commit() {
	for _, c := range l.Settle(l.txid) {
		if l.rows[c.Table] == nil {
			l.rows[c.Table] = map[string][]byte{}
		}
		for key, value := range c.Rows.All() {
			l.rows[c.Table][string(key)] = value
		}
	}
}

// run takes a batch through "sums", which then reports its timers, and returns its tick.
func (l *leader) run(cut records, report Timing) Tick {
	l.begin(false)
	tick := l.finish(0, seen("sums", cut))[0].Tick
	l.finish(1, report)
	l.commit()
	return tick
}

func (l *leader) wantDue(why string, status coordinator.Status, want coordinator.Timers, wantWait time.Duration) {
	l.Helper()
	if got, wait := l.Due(status); got != want || wait != wantWait {
		l.Errorf("%s: got %v and a wait of %s, want %v and %s", why, got, wait, want, wantWait)
	}
}

func seen(table string, cut records) Timing {
	timing := Timing{Table: table}
	for name, times := range cut {
		p := Partition{Source: "in", Name: name}
		timing.Stamps = append(timing.Stamps, batch.Pair[Partition, *Stamps]{Key: p, Value: stampsOf(today, times...)})
	}
	return timing
}

func timers(closing, waiting, hold int64) Timing {
	return Timing{Table: "sums", Earliest: &Earliest{Next: [Queues]int64{closing, Never}, Waiting: waiting, Hold: hold}}
}

func TestTickWaitsForEveryTaskOfTheEarlierStages(t *testing.T) {
	l := newLeader(t, sums)
	l.begin(false)
	l.Finished(1, 0, []Timing{seen("sums", records{"a": {100}})})
	equal(t, "ticks after one task of two", l.Ticks(), nil)
	l.Finished(1, 0, []Timing{seen("sums", records{"b": {50}})})
	tick := Tick{Now: today, Before: [Queues]int64{Dawn, Dawn}, After: [Queues]int64{50, 30}, Budget: 51}
	equal(t, "ticks after both", l.Ticks(), []StageTick{{Stage: 1, TxID: 1, Table: "sums", Tick: tick}})
	equal(t, "ticks once those are sent", l.Ticks(), nil)
}

func TestTickWaitsForTheReaders(t *testing.T) {
	l := newLeader(t, Spec{Table: "sums", Stages: []int{0}})
	l.Cut(1, 100, false)
	equal(t, "ticks during the cut", l.Ticks(), nil)
	l.Process(1)
	equal(t, "ticks after it", len(l.Ticks()), 1)
}

func TestTicksComeInTxIDOrder(t *testing.T) {
	l := newLeader(t, sums)
	l.begin(false)
	l.begin(false)
	equal(t, "ticks when only batch 2 is finished", l.finish(0, seen("sums", records{"a": {200}})), nil)
	l.txid = 1
	ticks := l.finish(0, seen("sums", records{"a": {100}}))
	equal(t, "the watermarks", []int64{ticks[0].Tick.After[Closing], ticks[1].Tick.After[Closing]}, []int64{100, 200})
}

func TestStageThatSortsOutLateRecordsGetsThePreviousWatermark(t *testing.T) {
	spec := sums
	spec.NextStages = []int{0}
	l := newLeader(t, spec)
	equal(t, "ticks at the start", l.Ticks(), []StageTick{{TxID: 1, Table: "sums", Tick: Tick{Before: [Queues]int64{Dawn, Dawn}}}})
	l.begin(false)
	next := l.finish(0, seen("sums", records{"a": {100}}))[1]
	equal(t, "the tick for batch 2", next, StageTick{TxID: 2, Table: "sums", Tick: Tick{Before: [Queues]int64{100, 80}}})
}

func TestStepThatFollowsAnotherWaitsForWhatThatMayStillEmit(t *testing.T) {
	for name, c := range map[string]struct {
		follows Followed
		reach   time.Duration
		report  Timing
		want    int64
		final   bool
	}{
		"nothing is held":          {report: timers(Never, Never, Never), want: 100, final: true},
		"a key holds a result":     {report: timers(Never, Never, 40), want: 40, final: true},
		"results can reach back":   {reach: 30 * time.Microsecond, report: timers(Never, Never, Never), want: 70, final: true},
		"it stays behind by a lag": {follows: Followed{Lag: 5 * time.Microsecond}, report: timers(Never, Never, 40), want: 35, final: true},
		"it is eager":              {follows: Followed{Eager: true}, report: timers(Never, Never, 40), want: 100, final: true},
		"due timers are left":      {report: timers(60, Never, Never), want: Dawn},
	} {
		first := sums
		first.Reach = c.reach
		c.follows.Table = "sums"
		l := newLeader(t, first, Spec{
			Table: "tops", Inputs: []TimedInput{{Beyond: []string{"in"}, Derived: true, Capped: true}},
			Follows: []Followed{c.follows}, Upstream: []string{"sums"}, Stages: []int{2}, After: []int{0, 1},
		})
		l.begin(true)
		ticks := l.finish(0, seen("sums", records{"a": {100}}))
		equal(t, name+": ticks before stage 1 has finished", len(ticks), 1)
		equal(t, name+": whether sums reports its holds", ticks[0].Tick.Holds, !c.follows.Eager)
		tick := l.finish(1, c.report, seen("tops", records{"": {500}}))[0].Tick
		equal(t, name+": the watermark", tick.After[Closing], c.want)
		equal(t, name+": whether the batch is final", tick.Final, c.final)
	}
}

func TestStepKeepsItsStateWhileAnEarlierOneMayRevise(t *testing.T) {
	for revises, want := range map[bool]int64{true: 80, false: 100} {
		first := sums
		first.Revises = revises
		l := newLeader(t, first, Spec{
			Table: "tops", Inputs: []TimedInput{{Derived: true, Capped: true}}, Revises: true,
			Follows: []Followed{{Table: "sums"}}, Stages: []int{2}, After: []int{0, 1},
		})
		l.begin(false)
		l.finish(0, seen("sums", records{"a": {100}}))
		tick := l.finish(1, seen("tops", records{"": {500}}))[0].Tick
		equal(t, "the watermark and the frontier", tick.After, [Queues]int64{100, want})
	}
}

func TestClocksResumeFromWhatWasSettled(t *testing.T) {
	l := newLeader(t, sums)
	l.run(records{"a": {100}, "not UTF-8 \xff": {200}}, Timing{Table: "sums", Late: 2})
	l.begin(false)
	l.finish(0, seen("sums", records{"a": {150}})) // This batch never commits.
	l.txid--

	equal(t, "the error", l.open(sums), nil)
	equal(t, "the watermark", l.Status()[0].Watermark, time.UnixMicro(100).UTC())
	tick := l.run(records{"a": {300}}, Timing{Table: "sums", Late: 1})
	equal(t, "the times before", tick.Before, [Queues]int64{100, 80})
	equal(t, "the times after, held back by the stored partition", tick.After, [Queues]int64{200, 180})
	equal(t, "late records", l.Late(), 3)
	equal(t, "the times once that partition moves", l.run(records{"not UTF-8 \xff": {400}}, Timing{}).After, [Queues]int64{300, 280})
}

func TestOpenRefusesRowsThatItCannotUse(t *testing.T) {
	l := newLeader(t, sums)
	l.run(records{"a": {100}}, timers(Never, 120, Never))
	equal(t, "records wait, and the step is not ordered", errors.Is(l.open(sums), batch.ErrMismatch), true)
	l.rows[sums.id()][""] = []byte("{")
	equal(t, "the row is damaged", errors.Is(l.open(sums), batch.ErrCorrupt), true)
}

func TestWhenEventTimersNeedABatch(t *testing.T) {
	l := newLeader(t, sums)
	idle := coordinator.Status{}
	l.wantDue("there is no timer", idle, coordinator.NoneDue, 0)
	l.run(records{"a": {100}, "b": {10}}, timers(50, Never, Never))
	l.wantDue("b holds the timer back", idle, coordinator.NoneDue, 30*time.Second)
	l.now += 30 * second
	l.wantDue("a batch in flight will do", coordinator.Status{InFlight: 1}, coordinator.NoneDue, 0)
	l.wantDue("b is idle", idle, coordinator.SomeDue, 0)
	l.run(nil, timers(60, Never, Never))
	l.wantDue("the batch ran out of budget", coordinator.Status{InFlight: 1}, coordinator.Overdue, 0)
	l.run(nil, timers(500, Never, Never))
	l.wantDue("only a record can reach the timer", idle, coordinator.NoneDue, 0)
	l.wantDue("a drain has a window to close", coordinator.Status{Exhausted: true}, coordinator.SomeDue, 0)
}

func TestTimeStopsForADrainThatHasReadEverything(t *testing.T) {
	l := newLeader(t, Spec{Table: "sums", Stages: []int{1}, After: []int{0}})
	report := timers(Never, Never, Never)
	report.Earliest.Next[Expiring] = today + second
	l.run(nil, report)
	l.wantDue("the input ends", coordinator.Status{Exhausted: true}, coordinator.NoneDue, time.Second)
	l.now += hour
	l.wantDue("an hour later", coordinator.Status{Exhausted: true}, coordinator.NoneDue, time.Second)
}

func TestWhenProcessingTimersNeedABatch(t *testing.T) {
	l := newLeader(t, Spec{Table: "sums", Stages: []int{1}, After: []int{0}})
	l.run(nil, timers(today+hour, Never, Never))
	l.wantDue("the timer is far off", coordinator.Status{}, coordinator.NoneDue, time.Minute)
	l.now += hour - second
	l.wantDue("it is near", coordinator.Status{}, coordinator.NoneDue, time.Second)
	l.now += second
	l.wantDue("it has come", coordinator.Status{}, coordinator.SomeDue, 0)
	l.now = today - hour
	equal(t, "the time after the wall clock is set back", l.run(nil, Timing{}).Now, today)
}
