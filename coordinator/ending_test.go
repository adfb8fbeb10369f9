package coordinator_test

import (
	"testing"
	"time"

	"github.com/tine/tine/coordinator"
)

func TestCleanEndWaitsForBatchesAndSinks(t *testing.T) {
	for _, drain := range []bool{true, false} {
		s := beginWithSinks(t, 1, func(c *coordinator.Config) { c.Drain = drain })
		s.expect("cut 1")
		if !drain {
			s.tell(coordinator.Stop{})
		}
		s.run(1, !drain)
		s.commit(1, 0)
		s.expect("hurry sink 0")
		s.delivered()
		s.expect("fold")
		s.folded()
		s.expect("exit: <nil>")
		if got := s.Status().Drained; got != drain {
			t.Errorf("drained is %t, want %t", got, drain)
		}
	}
}

func TestCleanEndFoldsAgainAfterAFoldThatBeganEarlier(t *testing.T) {
	s := begin(t, nil)
	s.journalHas(750)
	s.expect("cut 1", "fold")
	s.tell(coordinator.Stop{})
	s.run(1, false)
	s.commit(1)
	s.expect()
	s.tell(coordinator.Folded{Epoch: s.epoch})
	s.expect("fold")
	s.folded()
	s.expect("exit: <nil>")
}

func TestStopDoesNotWaitForASinkThatFailsOrHangs(t *testing.T) {
	for _, fails := range []bool{true, false} {
		s := beginWithSinks(t, 1, nil)
		s.expect("cut 1")
		s.tell(coordinator.Stop{})
		s.run(1, false)
		s.commit(1, 0)
		s.expect("hurry sink 0")
		if fails {
			s.tell(coordinator.DeliveryFailed{Epoch: s.epoch, Err: errOutage})
		} else if waited := s.wait(); waited != 30*time.Second {
			t.Errorf("it waited %s", waited)
		}
		s.expect("fold")
	}
}

func TestDrainWaitsForASinkThatFails(t *testing.T) {
	s := beginWithSinks(t, 1, func(c *coordinator.Config) { c.Drain = true })
	s.expect("cut 1")
	s.run(1, false)
	s.commit(1, 0)
	s.tell(coordinator.DeliveryFailed{Epoch: s.epoch, Err: errOutage})
	s.expect("hurry sink 0")
	s.delivered()
	s.expect("fold")
}

func TestLeaderLeavesTheJournalAndTheSinksToItsSuccessor(t *testing.T) {
	s := beginWithSinks(t, 1, nil)
	s.expect("cut 1")
	s.tell(coordinator.Members{Successor: true})
	s.tell(coordinator.Stop{})
	s.run(1, true)
	s.commit(1, 0)
	s.expect("hurry sink 0", "exit: <nil>")
}

func continuous(t *testing.T) *story {
	s := begin(t, func(c *coordinator.Config) { c.Continuous, c.Sources[0].Urgent = 1, true })
	s.expect("cut 1")
	s.read(1, 0, false)
	return s
}

func TestContinuousTasksEndBeforeTheWorkersChange(t *testing.T) {
	s := continuous(t)
	s.tell(coordinator.Members{Changed: true})
	s.expect("winddown")
	s.tell(coordinator.Woke{}) // Their last positions still commit.
	s.expect("cut 1")
	s.tell(coordinator.TaskEnded{Epoch: s.epoch})
	s.run(1, false)
	s.commit(1)
	s.expect("abort: <nil>", "recover")
}

func TestStopGivesContinuousTasksHalfTheTimeLimit(t *testing.T) {
	s := continuous(t)
	s.tell(coordinator.Stop{})
	s.expect("winddown")
	if waited := s.wait(); waited != 15*time.Second {
		t.Errorf("it waited %s", waited)
	}
	s.expect("giveup", "fold")
}
