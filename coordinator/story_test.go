package coordinator_test

import (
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
	cfg     coordinator.Config
	sinks   int
	changes int // The bytes that each task hands over.
}

func begin(t *testing.T, change func(*coordinator.Config)) *story {
	return beginWithSinks(t, 0, change)
}

func beginWithSinks(t *testing.T, sinks int, change func(*coordinator.Config)) *story {
	cfg := coordinator.Config{
		Sources:  []coordinator.Source{{}},
		Stages:   []coordinator.Stage{{Name: "split", Tasks: 1}, {Name: "count", Tasks: 1}},
		Limit:    batch.Limit{Records: 100, Bytes: 1000},
		InFlight: 4, Crowd: 1_000_000, Timeout: 30 * time.Second, Attempts: 3, JournalBytes: 1000, EvictingBytes: 100,
	}
	if change != nil {
		change(&cfg)
	}
	s := &story{T: t, Machine: coordinator.New(cfg), cfg: cfg, sinks: sinks, now: time.Unix(1, 0)}
	s.expect("recover")
	s.recoverAt(0)
	return s
}

func describe(action coordinator.Action) string {
	switch a := action.(type) {
	case coordinator.Cut:
		if a.ForJob {
			return fmt.Sprint("job ", a.Attempt.TxID, " of ", a.Size)
		}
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
	case coordinator.Publish:
		return fmt.Sprint("publish ", a.Attempt.TxID)
	case coordinator.Deliver:
		if a.Hurry {
			return fmt.Sprint("hurry sink ", a.Sink)
		}
		return fmt.Sprint("deliver to sink ", a.Sink)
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
	s.tell(coordinator.Recovered{Epoch: s.epoch, Committed: committed, Config: s.cfg, Output: make([]batch.TxID, s.sinks)})
}

func (s *story) read(txid batch.TxID, records int, more bool) {
	s.tell(coordinator.Read{Attempt: s.attempt(txid), Records: records, More: more})
}

func (s *story) finish(txid batch.TxID) {
	s.tell(coordinator.Prepared{Attempt: s.attempt(txid), Stage: 0, Changes: s.changes})
	s.tell(coordinator.Prepared{Attempt: s.attempt(txid), Stage: 1, Changes: s.changes})
}

func (s *story) tell(event coordinator.Event) { s.Step(s.now, event) }

// commit answers a Commit, and then the Publish that must follow. The batch has output for the given sinks.
func (s *story) commit(txid batch.TxID, sinks ...int) {
	s.Helper()
	s.tell(coordinator.Committed{Attempt: s.attempt(txid)})
	if got, want := describe(s.Next(s.now)), fmt.Sprint("publish ", txid); got != want {
		s.Fatalf("got %q, want %q", got, want)
	}
	s.tell(coordinator.Published{Attempt: s.attempt(txid), Output: sinks})
}

// run takes a batch of 5 records, whose cut has been asked for, up to its Commit.
func (s *story) run(txid batch.TxID, more bool) {
	s.Helper()
	s.read(txid, 5, more)
	s.finish(txid)
	for _, want := range []string{"process", "commit"} {
		if got := describe(s.Next(s.now)); got != fmt.Sprint(want, " ", txid) {
			s.Fatalf("got %q, want %q", got, want)
		}
	}
}

// delivered says that the first sink has the output of txid 1.
func (s *story) delivered() {
	s.tell(coordinator.Delivered{Epoch: s.epoch, Mark: 1, Healed: true})
}

func (s *story) journalHas(bytes int) {
	s.tell(coordinator.Measured{JournalBytes: bytes, Unfolded: bytes})
}

func (s *story) folded() {
	s.journalHas(0)
	s.tell(coordinator.Folded{Epoch: s.epoch})
}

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
