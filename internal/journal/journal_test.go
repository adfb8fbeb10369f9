package journal_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

// The tests of package state add a cache, and fail each call to the store in turn.

var counts = state.TableID{Kind: state.Values, Name: "counts"}

// fixture is a journal on a real file.
type fixture struct {
	*testing.T
	ledger  state.Ledger
	journal *journal.Journal
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t}
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
	f.ok(err)
	t.Cleanup(func() { f.ok(store.Close()) })
	f.ledger = store.Ledger("main")
	f.recover()
	return f
}

func (f *fixture) ok(err error) {
	f.Helper()
	wantError(f.T, err, nil)
}

func wantError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q does not say %q", err, part)
		}
	}
}

func (f *fixture) recover() {
	head, err := f.ledger.Fence(f.Context(), 7)
	f.ok(err)
	f.journal, _, err = journal.Recover(f.Context(), f.ledger, head)
	f.ok(err)
}

func (f *fixture) head() state.Head {
	head, err := f.ledger.Head(f.Context())
	f.ok(err)
	return head
}

func (f *fixture) commit(changes ...state.Change) (journal.Stored, error) {
	return f.journal.Commit(f.Context(), batch.Commit{TxID: f.head().Commit.TxID + 1, ID: 7}, changes)
}

// run commits and publishes a batch.
func (f *fixture) run(changes ...state.Change) batch.Commit {
	f.Helper()
	stored, err := f.commit(changes...)
	f.ok(err)
	f.journal.Publish(stored)
	return stored.Commit
}

func (f *fixture) fold() { f.ok(f.journal.FoldAndTrim(f.Context(), state.Pace{})) }

func put(table state.TableID, key, value string) state.Change {
	return state.ChangesOf(table, map[string][]byte{key: []byte(value)})[0]
}

// wantStored checks a table's rows, given as "key=value", as a reader with no journal sees them.
func (f *fixture) wantStored(table state.TableID, want ...string) {
	f.Helper()
	var got []string
	f.ok(state.Scan(f.Context(), f.ledger, f.head(), table, func(key, value []byte) error {
		got = append(got, fmt.Sprintf("%s=%s", key, value))
		return nil
	}))
	if !slices.Equal(got, want) {
		f.Fatalf("%s has %s, want %s", table, got, want)
	}
}

func TestCommitIsStoredAtOnceAndUsedOnlyWhenPublished(t *testing.T) {
	f := newFixture(t)
	wantSeen := func(want batch.TxID) {
		t.Helper()
		f.fold()
		rows := 0
		scanned, err := f.journal.Scan(t.Context(), counts, func(_ batch.TxID, _, _ []byte) error {
			rows++
			return nil
		})
		f.ok(errors.Join(err, f.journal.Verify(t.Context())))
		folded := f.head().Fold.Done
		owed := f.journal.LastOwed("out")
		if scanned != want || rows != int(want) || folded != want || owed != want {
			t.Errorf("a scan has %d rows at txid %d, the fold is at %d and the output at %d, want %d", rows, scanned, folded, owed, want)
		}
	}
	first, err := f.commit(put(counts, "a", "1"), output("out", "x"))
	f.ok(err)
	second, err := f.commit(put(counts, "b", "2"), output("out", "y"))
	f.ok(err)
	f.wantStored(counts, "a=1", "b=2")
	wantSeen(0)
	f.journal.Publish(first)
	wantSeen(1)
	f.journal.Publish(second)
	wantSeen(2)
}

func TestSinceReplaysOnlyWhatIsStillInTheJournal(t *testing.T) {
	f := newFixture(t)
	f.run()
	f.fold()
	want := []batch.Commit{f.run(), f.run()}
	var got []batch.Commit
	visit := func(c batch.Commit, _ []state.Change) { got = append(got, c) }
	f.ok(f.journal.Since(t.Context(), 1, visit))
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	wantError(t, f.journal.Since(t.Context(), 0, visit), state.ErrDiverged)
}

func TestHoldPutsOffATrimWithoutAnError(t *testing.T) {
	f := newFixture(t)
	f.run(put(counts, "a", "1"))
	f.ok(f.ledger.Hold(t.Context(), 1, time.Hour))
	f.fold()
	if b := f.journal.Backlog(); b.Bytes == 0 || b.Unfolded != 0 {
		t.Errorf("under a hold the backlog is %+v", b)
	}
	f.ok(f.ledger.Hold(t.Context(), 1, 0))
	f.fold()
	if b := f.journal.Backlog(); b != (journal.Backlog{}) {
		t.Errorf("after the hold the backlog is %+v", b)
	}
}

func TestRetiringAJournalStopsItsScans(t *testing.T) {
	f := newFixture(t)
	f.run(put(counts, "a", "1"), put(counts, "b", "1"))
	_, err := f.journal.Scan(t.Context(), counts, func(_ batch.TxID, key, _ []byte) error {
		if string(key) != "a" {
			t.Errorf("the scan went on to %s", key)
		}
		f.journal.Retire()
		return nil
	})
	wantError(t, err, state.ErrOvertaken)
}

func TestPauseOutlastsARecovery(t *testing.T) {
	f := newFixture(t)
	f.ok(f.journal.Pause(t.Context(), true))
	f.ok(f.journal.DropSeen(t.Context()))
	f.recover()
	if !f.journal.Paused() {
		t.Error("the pause is lost")
	}
	f.ok(journal.Pause(t.Context(), f.ledger, 8, false))
	f.recover()
	if f.journal.Paused() {
		t.Error("it is still paused")
	}
}
