package eventtime

import (
	"reflect"
	"testing"
	"time"
)

const (
	second = int64(time.Second / time.Microsecond)
	minute = 60 * second
	hour   = 60 * minute
	// today is the wall clock as a test begins. Small event times are long before it.
	today = 1000 * hour
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// stampsOf summarizes records that have these times, in source order.
func stampsOf(now int64, times ...int64) *Stamps {
	s := NewStamps()
	for i, at := range times {
		s.Add(Stamp{Offset: int64(i), Time: at}, now)
		s.AddRise(Stamp{Offset: int64(i), Time: at}, now)
	}
	return s
}

// story drives a watermark whose first input reads the source "in".
type story struct {
	*testing.T
	w            *Watermark
	now, ceiling int64
	unread       map[string]bool
}

// records has the event times of a batch, by partition.
type records map[string][]int64

var plain = TimedInput{Sources: []string{"in"}, Idle: time.Minute}

func newStory(t *testing.T, inputs ...TimedInput) *story {
	readers := map[string]int{"in": 1, "other": 1}
	w := NewWatermark(inputs, readers, false, today, WatermarkState{At: Dawn, Furthest: Dawn}, map[Partition]*Progress{})
	return &story{T: t, w: w, now: today, ceiling: Never, unread: map[string]bool{}}
}

// stamps reports a cut of some records, and returns their stamps.
func (s *story) stamps(cut records) map[Partition]*Stamps {
	all := map[Partition]*Stamps{}
	for name, times := range cut {
		all[Partition{Source: "in", Name: name}] = stampsOf(s.now, times...)
	}
	s.w.SetClock(s.now)
	s.w.Read("in", 0, Unread{Partitions: s.unread}, s.now)
	return all
}

// batch runs a batch, and checks where it leaves the watermark.
func (s *story) batch(cut records, want int64, why string) {
	s.Helper()
	s.w.Stamp(s.stamps(cut), s.now)
	s.w.Advance(s.now, s.ceiling)
	equal(s.T, why, s.w.At, want)
}

func TestWatermarkNeverFalls(t *testing.T) {
	s := newStory(t, plain)
	s.batch(records{"a": {100}}, 100, "one partition")
	s.batch(records{"b": {10}}, 100, "a new partition is further back")
	s.ceiling = 50
	s.batch(nil, 100, "the ceiling is lower")
}

func TestPartitionWithUnreadRecordsHoldsTheWatermarkBack(t *testing.T) {
	s := newStory(t, plain)
	s.unread["b"] = true
	s.batch(records{"a": {100}}, Dawn, "b has not been read at all")
	s.batch(records{"b": {10, 11}}, 11, "b is the slowest")
	s.now += 48 * hour
	s.batch(records{"a": {200}}, 11, "b is silent, but not idle")
	s.unread["b"] = false
	s.batch(records{"b": {150}}, 150, "b has caught up")
}

func TestPartitionThatIsCaughtUpHoldsTheWatermarkBackUntilItIsIdle(t *testing.T) {
	s := newStory(t, plain)
	s.batch(records{"a": {100}, "b": {10}, "c": {300}}, 10, "b is the slowest")
	s.now += minute - 1
	s.batch(records{"a": {110}}, 10, "b is not idle yet")
	equal(t, "the next change", s.w.Peek(s.now, Never).Until, s.now+1)
	s.now++
	s.batch(nil, 110, "b and c are idle")
	s.now += minute
	s.batch(nil, 300, "all are idle")
}

func TestStrayTimeDoesNotMoveTheWatermark(t *testing.T) {
	s := newStory(t, plain)
	s.batch(records{"a": {10, 5 * hour, 11}}, 11, "a stray within a batch")
	s.batch(records{"a": {12, 5 * hour}}, 12, "a stray at its end")
	s.now += hour
	s.batch(nil, 12, "the partition is idle")
	s.batch(records{"a": {5*hour + 1}}, 5*hour+1, "the next record confirms the leap")
}

func TestDerivedRecordsHoldTheWatermarkBackWhileTheirSourceHasMore(t *testing.T) {
	s := newStory(t, plain, TimedInput{Beyond: []string{"other"}, Derived: true, Idle: time.Minute})
	s.w.Read("other", 0, Unread{More: true}, s.now)
	s.w.Stamp(map[Partition]*Stamps{{Input: 1}: stampsOf(s.now, 10)}, s.now)
	s.now += hour
	s.batch(records{"a": {100}}, 10, "the derived input is silent, and its source has more")
	s.w.Read("other", 0, Unread{}, s.now)
	s.batch(nil, 100, "its source is caught up")
}

func TestWatermarkNeverPassesItsCeiling(t *testing.T) {
	s := newStory(t, plain)
	s.ceiling = 50
	s.batch(records{"a": {100}}, 50, "the input is further on")
	s.now += hour
	s.batch(nil, 50, "the input is idle")
	equal(t, "the last complete time", s.w.Peek(s.now, s.ceiling).Release, 49)
	s.ceiling = 200
	s.batch(nil, 100, "the ceiling has risen")
}

func TestIdleInputRunsOnWithTheWallClock(t *testing.T) {
	s := newStory(t, TimedInput{Sources: []string{"in"}, Lag: time.Second, Idle: time.Minute, RunsOn: true})
	s.batch(records{"a": {10 * second}}, 9*second, "the lag is taken off")
	s.now += minute - 1
	s.batch(nil, 9*second, "it is not idle yet")
	s.now += minute + 1
	s.batch(nil, 9*second+2*minute, "it has been silent for two minutes")
}

func TestDrainDoesNotWaitForSilence(t *testing.T) {
	s := newStory(t, plain)
	s.w.drain = true
	s.batch(records{"a": {100}, "b": {10}}, 100, "both are caught up")
}

func TestSilenceIsMeasuredAfreshWhenTheWallClockIsSetBack(t *testing.T) {
	s := newStory(t, plain)
	s.batch(records{"a": {100}, "b": {10}}, 10, "b is the slowest")
	s.now -= 10 * hour
	s.batch(nil, 10, "the clock is set back")
	s.now += minute
	s.batch(nil, 100, "a minute later both are idle")
}

func TestSilentPartitionIsForgottenUnlessItsReaderListsIt(t *testing.T) {
	s := newStory(t, plain)
	s.unread["listed"] = false
	s.batch(records{"listed": {10}, "gone": {10}}, 10, "both have a record")
	equal(t, "partitions to store", len(s.w.Changed()), 2)
	s.now += 25 * hour
	s.batch(nil, 10, "a day passes")
	equal(t, "partitions to store", s.w.Changed(), map[Partition]*Progress{{Source: "in", Name: "gone"}: nil})
}
