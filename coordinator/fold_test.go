package coordinator_test

import (
	"testing"
	"time"

	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/state"
)

func TestFoldWaitsForABacklogToEnd(t *testing.T) {
	s := begin(t, func(c *coordinator.Config) { c.InFlight = 1 })
	s.expect("cut 1")
	s.run(1, true)
	s.commit(1)
	s.journalHas(10)
	s.wait()
	s.expect("cut 2")
	s.run(2, false)
	s.commit(2)
	s.wait()
	s.expect("fold")
}

func TestTablesThatOthersReadAreFoldedUnderABacklog(t *testing.T) {
	s := begin(t, func(c *coordinator.Config) { c.InFlight, c.SharedTables = 1, true })
	s.expect("cut 1")
	s.run(1, true)
	s.commit(1)
	s.journalHas(10)
	s.wait()
	s.expect("cut 2", "fold")
}

func TestLargeFoldOfTablesThatOthersReadWaitsForAWhileUnderABacklog(t *testing.T) {
	s := begin(t, func(c *coordinator.Config) {
		c.InFlight, c.SharedTables, c.JournalBytes, c.Timeout = 1, true, 1<<30, time.Hour
	})
	s.expect("cut 1")
	s.run(1, true)
	s.commit(1)
	s.journalHas(100 << 20)
	s.expect("cut 2")
	for range 19 {
		s.wait()
		s.expect()
	}
	s.wait()
	s.expect("fold")
}

func TestCacheThatEvictsBringsAFoldForwardOnlyForLiveInput(t *testing.T) {
	for backlog, action := range map[bool]string{true: "cut 2", false: "fold"} {
		s := begin(t, func(c *coordinator.Config) { c.InFlight = 1 })
		s.expect("cut 1")
		s.run(1, backlog)
		s.commit(1)
		s.tell(coordinator.Measured{JournalBytes: 100, Unfolded: 100, CacheEvicting: true})
		s.expect(action)
	}
}

func TestFoldComesAtOnceWhenRoomIsShort(t *testing.T) {
	for name, c := range map[string]struct {
		load    coordinator.Measured
		actions []string
		urgency state.Urgency
	}{
		"the journal is nearly full": {coordinator.Measured{JournalBytes: 750, Unfolded: 750}, []string{"cut 2", "fold"}, state.Pressing},
		"the journal is full":        {coordinator.Measured{JournalBytes: 1000, Unfolded: 1000}, []string{"fold"}, state.Awaited},
		"a cache is full":            {coordinator.Measured{JournalBytes: 1, Unfolded: 1, CacheFull: true}, []string{"fold"}, state.Awaited},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, func(c *coordinator.Config) { c.InFlight = 1 })
			s.expect("cut 1")
			s.run(1, true)
			s.commit(1)
			s.tell(c.load)
			s.expect(c.actions...)
			if got := s.Status().Urgency; got != c.urgency {
				t.Errorf("the urgency is %d, want %d", got, c.urgency)
			}
		})
	}
}

func TestJournalThatASinkKeepsFullIsNotFoldedOverAndOver(t *testing.T) {
	s := beginWithSinks(t, 1, nil)
	s.expect("cut 1")
	s.run(1, true)
	s.commit(1, 0)
	s.tell(coordinator.Measured{JournalBytes: 1000, Undelivered: []int{1000}})
	s.expect("deliver to sink 0", "fold", "hurry sink 0")
	s.tell(coordinator.Folded{Epoch: s.epoch})
	s.expect()
	s.delivered()
	s.expect("fold")
	s.folded()
	s.expect("cut 2", "deliver to sink 0")
}

func TestSlowFoldIsFollowedByALongerRest(t *testing.T) {
	s := begin(t, nil)
	s.expect("cut 1")
	s.read(1, 0, false)
	s.journalHas(10)
	s.wait()
	s.expect("fold")
	s.now = s.now.Add(2 * time.Second)
	s.tell(coordinator.Folded{Epoch: s.epoch})
	if waited := s.wait(); waited != 8*time.Second {
		t.Errorf("it rested for %s", waited)
	}
	s.expect("fold")
}
