package coordinator_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
)

// pass takes a batch that leaves input behind from its cut to its commit.
func (s *story) pass(txid batch.TxID, cut string, records int, took time.Duration) {
	s.Helper()
	s.expect(fmt.Sprint("cut ", txid, " of ", cut))
	s.read(txid, records, true)
	s.now = s.now.Add(took)
	s.finish(txid)
	s.expect("process", "commit")
	s.commit(txid)
}

func TestBatchesGrowUnderABacklog(t *testing.T) {
	s := begin(t, func(c *coordinator.Config) { c.InFlight, c.Limit.Records = 1, 100_000 })
	s.pass(1, "1000 ", 1000, time.Second)
	s.pass(2, "4000 ", 4000, time.Millisecond)
	s.pass(3, "64000 ", 64_000, 2*time.Second)
	s.pass(4, "64000 ", 64_000, time.Second)
	s.pass(5, "100000 ", 100_000, 0)
	s.expect("cut 6 of 100000 ")
}

func TestBatchesOfDearRecordsGrowStepByStep(t *testing.T) {
	s := begin(t, func(c *coordinator.Config) { c.InFlight, c.Limit.Records = 1, 100_000 })
	s.pass(1, "1000 ", 1000, 45*time.Millisecond)
	s.expect("cut 2 of 4000 ")
}

func withCalls(c *coordinator.Config) {
	c.InFlight = 1
	c.Stages[0].Tasks = 1
	c.Stages[0].Calls = 8
	c.Stages[0].Longest = 20 * time.Second
}

func TestBatchesOfSlowCallsStartAtOneRoundAndGrowToAFew(t *testing.T) {
	s := begin(t, withCalls)
	s.pass(1, "8 ", 8, 2*time.Second)
	s.pass(2, "16 ", 16, 4*time.Second)
	s.pass(3, "32 ", 32, 7*time.Second)
	s.expect("cut 4 of 32 ")
}

func TestBatchesOfSlowCallsShrinkWhenTheyNearTheTimeLimit(t *testing.T) {
	s := begin(t, withCalls)
	s.pass(1, "8 ", 8, 9*time.Second)
	s.pass(2, "16 ", 16, 18*time.Second)
	s.expect("cut 3 of 8 ")
}

func TestLimitOnBytesStretchesWhileBatchesAreLight(t *testing.T) {
	s := begin(t, func(c *coordinator.Config) { c.InFlight, c.Changes = 1, 100 })
	s.pass(1, "100 in 1000 bytes", 100, 0) // It ended at the limit on records.
	s.pass(2, "100 in 1000 bytes", 10, time.Second)
	s.pass(3, "100 in 1000 bytes", 10, 0)
	s.pass(4, "100 in 2000 bytes", 20, 0)
	s.pass(5, "100 in 4000 bytes", 40, 0)
	s.changes = 60
	s.pass(6, "100 in 4000 bytes", 40, 0)
	s.changes = 110
	s.pass(7, "100 in 4000 bytes", 40, 0)
	s.changes = 0
	s.pass(8, "100 in 2000 bytes", 20, 3*time.Second)
	s.pass(9, "100 in 1000 bytes", 10, 0)
	s.expect("cut 10 of 100 in 2000 bytes")
	s.read(10, 1, false) // The backlog has ended.
	s.finish(10)
	s.expect("process", "commit")
	s.commit(10)
	s.tell(coordinator.Woke{})
	s.expect("cut 11 of 100 in 1000 bytes")
}

func TestLimitOnBytesHoldsWhereInputIsHeld(t *testing.T) {
	s := begin(t, func(c *coordinator.Config) { c.InFlight = 1 })
	s.pass(1, "100 in 1000 bytes", 10, 0)
	s.expect("cut 2 of 100 in 1000 bytes")
}

func TestLargeBatchesGoTwoAtATime(t *testing.T) {
	crowded := begin(t, func(c *coordinator.Config) { c.Crowd = 250 })
	crowded.expect("cut 1")
	crowded.read(1, 100, true)
	crowded.expect("process 1", "cut 2")
	crowded.read(2, 50, true)
	crowded.expect("process 2", "cut 3")
	crowded.read(3, 1, true)
	crowded.expect("process 3")

	stretched := begin(t, func(c *coordinator.Config) { c.Changes = 100 })
	stretched.expect("cut 1")
	stretched.read(1, 10, true)
	stretched.finish(1)
	stretched.expect("process 1", "commit 1", "cut 2 of 100 in 2000 bytes")
	stretched.read(2, 10, true)
	stretched.expect("process 2")
}
