package coordinator_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
)

// beginIdle begins a story whose source has no input.
func beginIdle(t *testing.T) *story {
	s := begin(t, nil)
	s.expect("cut 1")
	s.read(1, 0, false)
	s.expect()
	return s
}

func (s *story) jobIs(job coordinator.Job) { s.tell(coordinator.Measured{Job: job}) }

// runJob takes a job's batch, whose cut has been asked for, to its end. Nothing else may happen meanwhile.
func (s *story) runJob(txid batch.TxID) {
	s.Helper()
	s.expect()
	s.tell(coordinator.Edited{Attempt: s.attempt(txid), Rows: 5})
	s.expect(fmt.Sprint("process ", txid))
	s.finish(txid)
	s.expect(fmt.Sprint("commit ", txid))
	s.commit(txid)
}

func TestJobWaitsForTheBatchesInFlight(t *testing.T) {
	s := begin(t, nil)
	s.fill()
	s.jobIs(coordinator.JobWaits)
	s.tell(coordinator.Woke{})
	for txid := batch.TxID(1); txid <= 4; txid++ {
		s.finish(txid)
		s.expect(fmt.Sprint("commit ", txid)) // There is room for a batch, and neither the job nor the source gets it.
		s.commit(txid)
	}
	s.expect("job 5")
}

func TestJobHasOneBatchAtATimeWhileInputWaits(t *testing.T) {
	s := begin(t, nil)
	s.jobIs(coordinator.JobWaits)
	s.expect("job 1")
	s.jobIs(coordinator.JobBegun)
	s.runJob(1)
	s.expect("job 2")
	s.runJob(2)
	s.jobIs(coordinator.NoJob)
	s.expect("cut 3")
}

func TestPauseDoesNotHoldAJobUp(t *testing.T) {
	s := begin(t, nil)
	s.tell(coordinator.Measured{Paused: true})
	s.expect()
	for txid := batch.TxID(1); txid <= 2; txid++ { // Nor does the second job wait for the paused source to take its turn.
		s.tell(coordinator.Measured{Paused: true, Job: coordinator.JobWaits})
		s.expect(fmt.Sprint("job ", txid))
		s.runJob(txid)
	}
	s.tell(coordinator.Measured{Paused: true})
	s.expect()
}

func TestFullJournalHoldsAJobUntilAFold(t *testing.T) {
	s := begin(t, nil)
	s.jobIs(coordinator.JobWaits)
	s.expect("job 1")
	s.jobIs(coordinator.JobBegun)
	s.runJob(1)
	s.tell(coordinator.Measured{Job: coordinator.JobBegun, JournalBytes: 1000, Unfolded: 1000})
	s.expect("fold")
	s.folded()
	s.jobIs(coordinator.JobBegun)
	s.expect("job 2")
}

func TestSourcesGetABatchBetweenTwoJobs(t *testing.T) {
	s := begin(t, nil)
	s.jobIs(coordinator.JobWaits)
	s.expect("job 1")
	s.jobIs(coordinator.JobBegun)
	s.runJob(1)
	s.jobIs(coordinator.JobWaits) // The next job.
	s.expect("cut 2")
	s.run(2, true)
	s.expect() // They get only one, though they have more.
	s.commit(2)
	s.expect("job 3")
}

func TestJobsFollowEachOtherIfThereIsNoInput(t *testing.T) {
	s := beginIdle(t)
	s.jobIs(coordinator.JobWaits)
	s.expect("job 1")
	s.jobIs(coordinator.JobBegun)
	s.runJob(1)
	s.jobIs(coordinator.JobWaits)
	s.expect("job 2")
}

func TestJobThatTimesOutIsRetriedAtHalfTheSize(t *testing.T) {
	s := beginIdle(t)
	s.jobIs(coordinator.JobWaits)
	s.expect("job 1 of 100")
	s.jobIs(coordinator.JobBegun)
	late := coordinator.Edited{Attempt: s.attempt(1), Rows: 5}
	if waited := s.wait(); waited != 30*time.Second {
		t.Errorf("the time-out came after %s", waited)
	}
	s.expect("abort: txid 1 is stuck in the search for rows to erase or re-drive")
	if trouble := s.Status().Trouble; !errors.Is(trouble, batch.ErrTransient) {
		t.Errorf("the trouble is %v, which would use up an attempt", trouble)
	}
	s.wait()
	s.expect("recover")
	s.recoverAt(0)
	s.expect("job 1 of 50")
	s.tell(late) // It is of the epoch before, so runJob finds nothing to do.
	s.runJob(1)
}

func TestPauseHoldsAFillOnlyUntilAJobWaitsForIt(t *testing.T) {
	s := begin(t, func(c *coordinator.Config) { c.Sources = []coordinator.Source{{First: true}, {}} })
	s.tell(coordinator.Measured{Paused: true})
	s.expect()
	s.tell(coordinator.Measured{Paused: true, Job: coordinator.JobWaits})
	s.expect("cut 1 of 100 0")
}
