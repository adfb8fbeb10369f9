package coordinator_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
)

var (
	counters  = coordinator.Written{Tables: 1, Rows: 10_000, Bytes: 150_000}
	twoTables = coordinator.Written{Tables: 2, Rows: 2, Bytes: 30}
)

// writes takes a batch from its cut to its end. The source then has new input.
func (s *story) writes(txid batch.TxID, written coordinator.Written) {
	s.Helper()
	s.expect(fmt.Sprint("cut ", txid))
	s.run(txid, false)
	s.tell(coordinator.Committed{Attempt: s.attempt(txid)})
	s.expect("publish")
	s.tell(coordinator.Published{Attempt: s.attempt(txid), Written: written})
	s.tell(coordinator.Woke{})
}

func TestABatchFollowsACheapOneAtOnce(t *testing.T) {
	s := begin(t, nil)
	s.writes(1, counters)
	s.expect("cut 2")
}

func TestTheGapFollowsWhatWasWritten(t *testing.T) {
	for written, want := range map[coordinator.Written]time.Duration{
		twoTables:                               25 * time.Millisecond,
		{Tables: 1, Rows: 50, Bytes: 50 << 10}:  75 * time.Millisecond,
		{Tables: 3, Rows: 5000, Bytes: 5 << 20}: 150 * time.Millisecond,
		{Tables: 1, Rows: 1, Bytes: 100 << 10, LargeBytes: 100 << 10}: 400 * time.Millisecond,
		{Tables: 1, Rows: 1, Bytes: 9 << 20, LargeBytes: 9 << 20}:     750 * time.Millisecond,
	} {
		s := begin(t, nil)
		s.writes(1, written)
		s.expect()
		if got := s.wait(); got != want {
			t.Errorf("after %+v the gap is %s, want %s", written, got, want)
		}
		s.expect("cut 2")
	}
}

func TestInputAfterAPauseDoesNotWait(t *testing.T) {
	s := begin(t, nil)
	s.writes(1, twoTables)
	s.now = s.now.Add(time.Second)
	s.expect("cut 2")
}

func TestACallerWhoWaitsGetsOneBatchAtOnce(t *testing.T) {
	s := begin(t, nil)
	s.writes(1, twoTables)
	s.expect()
	s.tell(coordinator.Hurry{})
	s.writes(2, twoTables)
	s.expect()
	s.tell(coordinator.Measured{Awaited: true})
	s.expect("cut 3")
}

func TestABacklogIsNotSpaced(t *testing.T) {
	s := begin(t, nil)
	s.writes(1, twoTables)
	s.expect()
	s.wait()
	s.expect("cut 2")
	s.read(2, 100, true)
	s.expect("process 2", "cut 3")
}

func TestTimersAreSpacedUnlessTheyAreOverdue(t *testing.T) {
	s := begin(t, nil)
	s.writes(1, twoTables)
	s.tell(coordinator.Measured{Timers: coordinator.SomeDue})
	s.expect()
	s.tell(coordinator.Measured{Timers: coordinator.Overdue})
	s.expect("cut 2", "process 2")
}

func TestADearFoldWaitsLongerWhileInputFlows(t *testing.T) {
	s := begin(t, nil)
	s.writes(1, counters)
	s.journalHas(10)
	s.writes(2, counters)
	s.now = s.now.Add(time.Second)
	s.expect("cut 3", "fold")
	s.now = s.now.Add(100 * time.Millisecond)
	s.folded()
	s.journalHas(10)

	s.run(3, false)
	s.commit(3)
	s.tell(coordinator.Woke{})

	for txid := batch.TxID(4); txid < 12; txid++ { // Four seconds pass with no fold.
		s.now = s.now.Add(500 * time.Millisecond)
		s.writes(txid, counters)
	}
	s.now = s.now.Add(time.Second)
	s.expect("cut 12", "fold")
}
