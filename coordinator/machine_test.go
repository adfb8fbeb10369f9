package coordinator_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
)

var errOutage = batch.Errorf(batch.ErrTransient, "outage")

// story drives a machine with one source and two stages of one task each.
type story struct {
	*testing.T
	*coordinator.Machine
	now     time.Time
	epoch   batch.Epoch
	changes int // The bytes that each task hands over.
}

func begin(t *testing.T, change func(*coordinator.Config)) *story {
	cfg := coordinator.Config{
		Sources:  []coordinator.Source{{}},
		Stages:   []coordinator.Stage{{Name: "split", Tasks: 1}, {Name: "count", Tasks: 1}},
		Limit:    batch.Limit{Records: 100, Bytes: 1000},
		InFlight: 4, Crowd: 1_000_000, Timeout: 30 * time.Second, Attempts: 3,
	}
	if change != nil {
		change(&cfg)
	}
	s := &story{T: t, Machine: coordinator.New(cfg), now: time.Unix(1, 0)}
	s.expect("recover")
	s.recoverAt(0)
	return s
}

func describe(action coordinator.Action) string {
	switch a := action.(type) {
	case coordinator.Cut:
		text := fmt.Sprint("cut ", a.Attempt.TxID, " of")
		for _, limit := range a.Limits {
			text += fmt.Sprint(" ", limit.Records)
		}
		text += fmt.Sprint(" in ", a.Limits[0].Bytes, " bytes")
		return text
	case coordinator.Process:
		return fmt.Sprint("process ", a.Attempt.TxID)
	case coordinator.Commit:
		return fmt.Sprint("commit ", a.Attempt.TxID)
	case coordinator.Abort:
		return fmt.Sprint("abort: ", a.Cause)
	case coordinator.Exit:
		return fmt.Sprint("exit: ", a.Err)
	}
	return strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%T", action), "coordinator."))
}

// expect demands exactly the actions that begin with these words.
func (s *story) expect(want ...string) {
	s.Helper()
	var got []string
	for action := s.Next(s.now); action != nil; action = s.Next(s.now) {
		got = append(got, describe(action))
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		s.Fatalf("got %q, want %q", got, want)
	}
}

func (s *story) attempt(txid batch.TxID) batch.Attempt {
	return batch.Attempt{TxID: txid, Epoch: s.epoch}
}

func (s *story) recoverAt(committed batch.TxID) {
	s.epoch.Count++
	s.Recovered(s.epoch, committed)
}

func (s *story) read(txid batch.TxID, records int, more bool) {
	s.Read(s.attempt(txid), coordinator.Reading{Records: records, More: more})
}

func (s *story) finish(txid batch.TxID) {
	s.Finished(s.now, s.attempt(txid), 0, s.changes)
	s.Finished(s.now, s.attempt(txid), 1, s.changes)
}

func (s *story) commit(txid batch.TxID) { s.Committed(s.now, s.attempt(txid)) }

// wait goes on to the deadline, and returns how far off it was.
func (s *story) wait() time.Duration {
	s.Helper()
	deadline, ok := s.Machine.Deadline()
	if !ok {
		s.Fatal("there is no deadline")
	}
	waited := deadline.Sub(s.now)
	s.now = deadline
	return waited
}

// fill puts txids 1 to 4 in flight, and leaves the source with no more.
func (s *story) fill() {
	s.Helper()
	s.expect("cut 1")
	for txid := batch.TxID(1); txid < 4; txid++ {
		s.read(txid, 100, true)
		s.expect(fmt.Sprint("process ", txid), fmt.Sprint("cut ", txid+1))
	}
	s.read(4, 100, false)
	s.expect("process 4")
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
	s.Failed(s.now, s.epoch, errors.New("boom"))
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
	s.Failed(s.now, old.Epoch, errOutage)
	s.expect("abort")
	s.wait()
	s.expect("recover")
	s.recoverAt(0)
	s.expect("cut 1")
	s.Read(old, coordinator.Reading{Records: 1})
	s.expect()
	s.read(1, 100, false)
	s.expect("process 1")
	s.Failed(s.now, old.Epoch, batch.ErrCorrupt)
	s.Finished(s.now, old, 0, 0)
	s.Finished(s.now, old, 1, 0)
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
		s.Failed(s.now, s.epoch, errOutage)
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
	s.Woke(0)
	s.finish(1)
	s.expect("commit 1")
	s.Hold(true)
	s.commit(1)
	s.expect()
	s.Hold(false)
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
	s.Woke(0)
	s.expect("cut 1")
	s.Read(s.attempt(1), coordinator.Reading{Moved: true})
	s.expect("process 1")
}

func TestKindOfErrorDecidesHowOftenItIsRetried(t *testing.T) {
	const forEver = 40
	for err, tries := range map[error]int{batch.ErrFenced: 1, errors.New("plain"): 3, errOutage: forEver} {
		s := begin(t, nil)
		s.expect("cut 1")
		s.Failed(s.now, s.epoch, err)
		var before time.Duration
		for range tries - 1 {
			s.expect("abort")
			waited := s.wait()
			if waited != 5*time.Second && (waited <= before || waited > 5*time.Second) {
				t.Errorf("it waited %s after %s", waited, before)
			}
			before = waited
			s.expect("recover")
			s.Failed(s.now, batch.Epoch{}, err)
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
	s.Finished(s.now, s.attempt(1), 0, 0)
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

func TestCleanEndWaitsForBatchesAndSinks(t *testing.T) {
	for _, drain := range []bool{true, false} {
		s := begin(t, func(c *coordinator.Config) { c.Drain = drain })
		s.expect("cut 1")
		s.read(1, 5, !drain)
		if !drain {
			s.Stop()
		}
		s.finish(1)
		s.expect("process 1", "commit 1")
		s.Owe(true)
		s.commit(1)
		s.expect()
		s.Owe(false)
		s.expect("flush")
		s.Flushed(s.epoch)
		s.expect("exit: <nil>")
		if got := s.Status().Drained; got != drain {
			t.Errorf("drained is %t, want %t", got, drain)
		}
	}
}

func TestIdleTopologyForgetsOldFailures(t *testing.T) {
	s := begin(t, nil)
	s.expect("cut 1")
	for range 10 {
		s.now = s.now.Add(time.Hour)
		s.Failed(s.now, s.epoch, errors.New("connection reset"))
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
	s.Regroup(true)
	s.read(1, 100, true)
	s.expect("process 1")
	s.finish(1)
	s.expect("commit 1")
	s.commit(1)
	s.expect("abort: <nil>", "recover")
	s.Regroup(false)
	s.recoverAt(1)
	s.expect("cut 2")
}

func TestLostWorkerCostsNoAttemptAndNoWait(t *testing.T) {
	s := begin(t, nil)
	for range 10 {
		s.expect("cut 1")
		s.Lost(s.now, s.epoch, errOutage)
		s.expect("abort: outage", "recover")
		s.recoverAt(0)
	}
}

func TestLeaderThatHandsOverLeavesTheJournalToItsHeir(t *testing.T) {
	s := begin(t, nil)
	s.expect("cut 1")
	s.Owe(true)
	s.HandOver(true)
	s.Stop()
	s.read(1, 100, true)
	s.expect("process 1")
	s.finish(1)
	s.expect("commit 1")
	s.commit(1)
	s.expect("exit: <nil>")
}
