package eventtime

import (
	"slices"
	"testing"
	"time"
)

var lagging = TimedInput{Sources: []string{"in"}, Lag: 10 * time.Microsecond, Idle: time.Minute}

// order runs a batch of a step that needs its records in order.
func (s *story) order(cut records) *Order {
	stamps := s.stamps(cut)
	rises := s.w.Rises(stamps, s.now)
	s.w.Stamp(stamps, s.now)
	return s.w.Order(false, rises, s.w.Advance(s.now, s.ceiling).Release, s.now)
}

// turns runs a batch of one partition, and returns each record's turn, or Dawn if it has none.
func (s *story) turns(times ...int64) (turns []int64) {
	o := s.order(records{"a": times})
	for i, at := range times {
		turn, ok := o.Turn(Stamp{Offset: int64(i), Time: at}, o.Of("in", "a"), s.now)
		if !ok {
			turn = Dawn
		}
		turns = append(turns, turn)
	}
	return turns
}

func TestTurnsDoNotDependOnWhereBatchesAreCut(t *testing.T) {
	times := []int64{100, 95, 120, 112, 118, 130, 125, 5 * hour, 5*hour - 5}
	for size := 1; size <= len(times); size++ {
		s := newStory(t, lagging)
		var turns []int64
		for cut := range slices.Chunk(times, size) {
			turns = append(turns, s.turns(cut...)...)
		}
		equal(t, "the turns", turns, []int64{90, 90, 110, 110, 110, 120, 120, 5*hour - 10, 5*hour - 10})
	}
}

func TestStrayHasNoTurnAndDelaysNoRecordPastItsOwnTime(t *testing.T) {
	s := newStory(t, lagging)
	equal(t, "the turns", s.turns(100, 5*hour, 105, today+hour, 106, 107), []int64{90, Dawn, 105, Dawn, 106, 107})
}

func TestLeapAtTheEndOfABatchIsPossibleButNotTrusted(t *testing.T) {
	o := newStory(t, lagging).order(records{"a": {100, 101, 5 * hour}})
	equal(t, "the trusted turn", o.Trusted, 91)
	equal(t, "the possible turn", o.Possible, 5*hour)
}

func TestRecordsWaitOnlyIfThereIsAnotherPartition(t *testing.T) {
	s := newStory(t, lagging)
	equal(t, "the release with one partition", s.order(records{"a": {100}}).Release, Never-1)
	equal(t, "the release with two", s.order(records{"a": {200}, "b": {150}}).Release, 139)
}

func TestDerivedRecordsTakeTheirTimesAsTurns(t *testing.T) {
	derived := lagging
	derived.Derived = true
	equal(t, "the turns", newStory(t, derived).turns(100, 5*hour, 95), []int64{100, 5 * hour, 95})
}
