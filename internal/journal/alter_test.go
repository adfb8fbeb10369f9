package journal_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
)

var (
	lines  = state.TableID{Kind: state.Positions, Name: "lines"}
	totals = state.TableID{Kind: state.Values, Name: "totals"}
	out    = state.TableID{Kind: state.Output, Name: "out"}
)

// stocked has a catalog, rows in the table and the journal, and a sink that is owed nothing.
func stocked(t *testing.T) *fixture {
	f := newFixture(t)
	catalog := state.Catalog{
		Tables:  map[string]state.TableSchema{"counts": {}},
		Sources: []string{"lines", "events"},
		Sinks:   map[string]state.SinkSchema{"out": {}},
	}
	f.ok(f.ledger.Alter(t.Context(), f.head().Epoch, catalog.Encode(), nil))
	f.run(put(counts, "a", "1"), put(counts, "b", "1"))
	f.fold()
	f.ok(f.journal.Mark(t.Context(), "out", f.run(put(counts, "b", "2"), put(lines, "file", "20"), output("out", "x"))))
	return f
}

func (f *fixture) alter(moves ...state.Move) error {
	return journal.Alter(f.Context(), f.ledger, 8, moves...)
}

func (f *fixture) wantNames(want string) {
	f.Helper()
	c, err := state.ReadCatalog(f.head())
	f.ok(err)
	if got := fmt.Sprint(c.Names(state.Values), c.Names(state.Positions), c.Names(state.Output)); got != want {
		f.Fatalf("the catalog has %s, want %s", got, want)
	}
}

func TestAlterDrops(t *testing.T) {
	f := stocked(t)
	f.ok(f.alter(state.Move{From: counts}, state.Move{From: lines}))
	f.wantNames("[] [events] [out]")
	f.wantStored(counts)
	f.wantStored(lines)
	_, err := f.commit()
	wantError(t, err, batch.ErrFenced)
}

func TestAlterRefusesWrongNames(t *testing.T) {
	f := stocked(t)
	wantError(t, f.alter(state.Move{From: lines}, state.Move{From: totals}), batch.ErrInvalid, `no table "totals"`, `"counts"`)
	wantError(t, f.alter(state.Move{From: lines, To: "events"}), batch.ErrInvalid, "already")
	wantError(t, f.alter(state.Move{From: counts, To: "counts"}), batch.ErrInvalid, "already")
	wantError(t, f.alter(state.Move{From: counts, To: "two words"}), batch.ErrInvalid, "cannot name a table")
	f.wantNames("[counts] [events lines] [out]")
	f.run() // A mistake has not stopped the running topology.
}

func TestAlterDiscardsOutputOnlyIfAsked(t *testing.T) {
	f := stocked(t)
	owed := f.run(put(counts, "a", "3"), output("out", "y"))
	wantError(t, f.alter(state.Move{From: counts, To: "totals"}), batch.ErrInvalid, `sink "out" has yet to get`)
	wantError(t, f.alter(state.Move{From: out, To: "feed"}), batch.ErrInvalid, `sink "out" has yet to get`)
	f.recover()
	f.wantOwed("out", owed, "y")

	f.ok(f.alter(state.Move{From: out}))
	f.recover()
	f.wantOwed("out", batch.Commit{})
	f.wantNames("[counts] [events lines] []")
	f.wantStored(counts, "a=3", "b=2")
}

func TestAlterMovesTimersClocksAndEventsWithTheirOwners(t *testing.T) {
	f := stocked(t)
	events := state.TableID{Kind: state.Events, Name: "lines"}
	f.run(put(state.TableID{Kind: state.Timers, Name: "counts"}, "t", "1"), put(state.TableID{Kind: state.Clock, Name: "counts"}, "c", "1"))
	f.ok(f.ledger.Put(t.Context(), f.head().Epoch, state.Basis{Inbox: "lines"}, []state.Change{put(events, "e", "1")}))
	f.ok(f.alter(state.Move{From: counts, To: "totals"}, state.Move{From: lines, To: "logs"}))
	f.wantStored(state.TableID{Kind: state.Timers, Name: "totals"}, "t=1")
	f.wantStored(state.TableID{Kind: state.Clock, Name: "totals"}, "c=1")
	f.wantStored(state.TableID{Kind: state.Events, Name: "logs"}, "e=1")
}

func TestAlterIsRefusedDuringABackup(t *testing.T) {
	f := stocked(t)
	f.ok(f.ledger.Hold(t.Context(), 1, time.Hour))
	wantError(t, f.alter(state.Move{From: counts}), state.ErrHeld)
	f.wantNames("[counts] [events lines] [out]")
}

func TestAcceptedMarkStandsOnlyForTheMarkOfItsTime(t *testing.T) {
	f := stocked(t)
	foreign := batch.Commit{TxID: 50, ID: 9}
	owed := f.run(output("out", "y"))
	wantError(t, journal.AcceptMark(t.Context(), f.ledger, 8, "other", foreign), batch.ErrInvalid, `no sink "other"`)
	f.ok(f.journal.Verify(t.Context())) // A mistake has not stopped the running topology.
	f.ok(journal.AcceptMark(t.Context(), f.ledger, 8, "out", foreign))
	f.recover()
	f.ok(f.journal.Mark(t.Context(), "out", foreign))
	f.wantOwed("out", owed, "y")
	f.ok(f.journal.Mark(t.Context(), "out", owed))
	wantError(t, f.journal.Mark(t.Context(), "out", foreign), batch.ErrMismatch, "--sink out --mark 50-0000000000000009")
}
