package coordinator_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
)

func TestLifeOfABatch(t *testing.T) {
	s := beginWithSinks(t, 1, nil)
	s.expect("cut 1")
	s.read(1, 5, false)
	s.expect("process 1")
	s.tell(coordinator.Prepared{Attempt: s.attempt(1), Stage: 0})
	s.expect() // One task is still at work.
	s.tell(coordinator.Prepared{Attempt: s.attempt(1), Stage: 1})
	s.expect("commit 1")
	s.tell(coordinator.Committed{Attempt: s.attempt(1)})
	s.expect("publish 1")
	s.tell(coordinator.Published{Attempt: s.attempt(1), Output: []int{0}})
	s.journalHas(10)
	s.expect("deliver to sink 0")
	if s.Status().Idle {
		t.Error("it is idle before the sink has its output")
	}
	s.delivered()
	if waited := s.wait(); waited != time.Second {
		t.Errorf("the fold came after %s", waited)
	}
	s.expect("fold")
	s.folded()
	s.expect()
	if _, ok := s.Machine.Deadline(); ok || !s.Status().Idle {
		t.Error("it has not come to rest")
	}
}

func TestNextCommitWaitsUntilTheLastIsPublished(t *testing.T) {
	s := begin(t, nil)
	s.fill()
	s.finish(1)
	s.finish(2)
	s.expect("commit 1")
	s.tell(coordinator.Committed{Attempt: s.attempt(1)})
	s.expect("publish 1")
	s.tell(coordinator.Published{Attempt: s.attempt(1)})
	s.expect("commit 2")
}

func TestBatchThatIsStoredAndNotPublishedIsNotRepeated(t *testing.T) {
	s := begin(t, nil)
	s.expect("cut 1")
	s.run(1, false)
	s.tell(coordinator.Committed{Attempt: s.attempt(1)})
	s.expect("publish 1")
	s.tell(coordinator.Failed{Epoch: s.epoch, Err: errOutage})
	s.expect("abort")
	s.wait()
	s.expect("recover")
	s.recoverAt(1)
	s.expect("cut 2")
	if trouble := s.Status().Trouble; trouble != nil {
		t.Errorf("the trouble is still %v", trouble)
	}
}

func TestBatchesCommitInOrderHoweverTheyFinish(t *testing.T) {
	s := begin(t, nil)
	s.fill()
	s.finish(3)
	s.finish(2)
	s.expect()
	s.finish(1)
	s.expect("commit 1")
	s.commit(1)
	s.expect("commit 2")
	s.commit(2)
	s.expect("commit 3")
	s.commit(3)
	s.expect()
	s.finish(4)
	s.expect("commit 4")
}

func TestRetryKeepsItsTxidAndRunsAlone(t *testing.T) {
	s := begin(t, nil)
	s.fill()
	s.finish(3)
	s.finish(1)
	s.expect("commit 1")
	s.commit(1)
	s.tell(coordinator.Failed{Epoch: s.epoch, Err: errors.New("boom")})
	s.expect("abort: boom")
	s.wait()
	s.expect("recover")
	s.recoverAt(1)
	s.expect("cut 2")
	s.read(2, 100, true)
	s.expect("process 2")
	s.finish(2)
	s.expect("commit 2")
	s.commit(2)
	s.expect("cut 3")
	s.read(3, 100, true)
	s.expect("process 3", "cut 4")
}

func TestReportsOfAnOldAttemptAreIgnored(t *testing.T) {
	s := begin(t, nil)
	s.fill()
	old := s.attempt(1)
	s.tell(coordinator.Failed{Epoch: old.Epoch, Err: errOutage})
	s.expect("abort")
	s.wait()
	s.expect("recover")
	s.recoverAt(0)
	s.expect("cut 1")
	s.tell(coordinator.Read{Attempt: old, Records: 1})
	s.expect()
	s.read(1, 100, false)
	s.expect("process 1")
	s.tell(coordinator.Failed{Epoch: old.Epoch, Err: batch.ErrCorrupt})
	s.tell(coordinator.Prepared{Attempt: old, Stage: 0})
	s.tell(coordinator.Prepared{Attempt: old, Stage: 1})
	s.expect()
	s.finish(1)
	s.expect("commit 1")
}

func TestRecoveryTakesTheWordOfTheStore(t *testing.T) {
	for _, stored := range []batch.TxID{0, 1, 2} {
		s := begin(t, nil)
		s.fill()
		s.finish(1)
		s.finish(2)
		s.expect("commit 1")
		s.commit(1)
		s.expect("commit 2")
		s.tell(coordinator.Failed{Epoch: s.epoch, Err: errOutage})
		s.expect("abort")
		s.wait()
		s.expect("recover")
		s.recoverAt(stored)
		s.expect(fmt.Sprint("cut ", stored+1))
	}
}

func TestNoMoreAreInFlightThanAllowed(t *testing.T) {
	s := begin(t, nil)
	s.fill()
	s.tell(coordinator.Woke{})
	s.finish(1)
	s.expect("commit 1")
	s.tell(coordinator.Measured{Paused: true})
	s.commit(1)
	s.expect()
	s.tell(coordinator.Measured{Paused: false})
	s.expect("cut 5")
}

func TestEmptyCutUsesNoTxid(t *testing.T) {
	s := begin(t, nil)
	s.expect("cut 1")
	s.read(1, 0, false)
	s.expect()
	if !s.Status().Idle {
		t.Error("it is not idle")
	}
	s.tell(coordinator.Woke{})
	s.expect("cut 1")
	s.tell(coordinator.Read{Attempt: s.attempt(1), Moved: true})
	s.expect("process 1")
}

func TestKindOfErrorDecidesHowOftenItIsRetried(t *testing.T) {
	const forEver = 40
	for err, tries := range map[error]int{batch.ErrFenced: 1, errors.New("plain"): 3, errOutage: forEver} {
		s := begin(t, nil)
		s.expect("cut 1")
		s.tell(coordinator.Failed{Epoch: s.epoch, Err: err})
		var before time.Duration
		for range tries - 1 {
			s.expect("abort")
			waited := s.wait()
			if waited != 5*time.Second && (waited <= before || waited > 5*time.Second) {
				t.Errorf("it waited %s after %s", waited, before)
			}
			before = waited
			s.expect("recover")
			s.tell(coordinator.Failed{Epoch: batch.Epoch{}, Err: err})
		}
		if tries == forEver {
			s.expect("abort")
		} else {
			s.expect("exit")
		}
		if !errors.Is(s.Status().Trouble, err) {
			t.Errorf("the trouble is %v, want %v", s.Status().Trouble, err)
		}
	}
}

func TestTimeOutNamesTheStageAndHalvesTheBatch(t *testing.T) {
	s := begin(t, nil)
	s.expect("cut 1 of 100")
	s.read(1, 100, false)
	s.expect("process 1")
	s.tell(coordinator.Prepared{Attempt: s.attempt(1), Stage: 0})
	s.wait()
	s.expect("abort: txid 1 is stuck in count after 30s")
	s.wait()
	s.expect("recover")
	s.recoverAt(0)
	s.expect("cut 1 of 50")
}

func TestSourcesTakeTurnsAtALimitOfOne(t *testing.T) {
	s := begin(t, func(c *coordinator.Config) { c.Sources, c.Limit.Records = make([]coordinator.Source, 2), 1 })
	s.expect("cut 1 of 1 0")
	s.read(1, 1, true)
	s.expect("process 1", "cut 2 of 0 1")
}

func TestIdleTopologyForgetsOldFailures(t *testing.T) {
	s := begin(t, nil)
	s.expect("cut 1")
	for range 10 {
		s.now = s.now.Add(time.Hour)
		s.tell(coordinator.Failed{Epoch: s.epoch, Err: errors.New("connection reset")})
		s.expect("abort")
		s.wait()
		s.expect("recover")
		s.recoverAt(0)
		s.expect("cut 1")
		s.read(1, 0, false)
	}
}

func TestWorkersRegroupAtACommit(t *testing.T) {
	s := begin(t, nil)
	s.expect("cut 1")
	s.tell(coordinator.Members{Changed: true})
	s.read(1, 100, true)
	s.expect("process 1")
	s.finish(1)
	s.expect("commit 1")
	s.commit(1)
	s.expect("abort: <nil>", "recover")
	s.tell(coordinator.Members{Changed: false})
	s.recoverAt(1)
	s.expect("cut 2")
}

func TestLostWorkerCostsNoAttemptAndNoWait(t *testing.T) {
	s := begin(t, nil)
	for range 10 {
		s.expect("cut 1")
		s.tell(coordinator.Failed{Epoch: s.epoch, Err: errOutage, Remedy: coordinator.Restart})
		s.expect("abort: outage", "recover")
		s.recoverAt(0)
	}
}

func TestNewTablesAreFilledBeforeAnythingElseHappens(t *testing.T) {
	s := begin(t, func(c *coordinator.Config) { c.Sources = []coordinator.Source{{First: true}, {}} })
	s.tell(coordinator.Measured{Timers: coordinator.SomeDue})
	if cut, _ := s.Next(s.now).(coordinator.Cut); describe(cut) != "cut 1 of 100 0 in 1000 bytes" || !cut.Still {
		t.Fatalf("the first cut is %+v: it should read only the first source, and fire no timers", cut)
	}
	s.run(1, true)
	s.expect() // The next batch waits for this one's commit.
	s.commit(1)
	s.expect("cut 2 of 100 0")
	s.read(2, 0, false)
	s.expect("cut 2 of 0 100")
}
