package state_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
)

var (
	lines = state.TableID{Kind: state.Positions, Name: "lines"}
	logs  = state.TableID{Kind: state.Positions, Name: "logs"}
	out   = state.TableID{Kind: state.Output, Name: "out"}
)

// stocked has the sample catalog, rows in the table and the journal, and a sink that is owed nothing.
func stocked(t *testing.T) *rig {
	r := newRig(t, roomy)
	r.ok(r.ledger.Alter(t.Context(), r.head().Epoch, sampleCatalog(t).Encode(), nil))
	r.run(rows{"a": "1", "b": "1"})
	r.fold()
	r.ok(r.journal.Mark(t.Context(), "out", r.run(rows{"b": "2"}, append(rows{"file": "20"}.changes(lines), output("out", "x"))...)))
	return r
}

func (r *rig) alter(moves ...state.Move) error {
	return journal.Alter(r.Context(), r.ledger, 8, moves...)
}

func (r *rig) wantNames(want string) {
	r.Helper()
	c, err := state.ReadCatalog(r.head())
	r.ok(err)
	if got := fmt.Sprint(c.Names(state.Values), c.Names(state.Positions), c.Names(state.Output)); got != want {
		r.Fatalf("the catalog has %s, want %s", got, want)
	}
}

func TestAlterRenamesAllOrNone(t *testing.T) {
	for _, after := range []bool{false, true} {
		for call, failed := 0, true; failed; call++ {
			r := stocked(t)
			r.ledger.failIn(call, after)
			err := r.alter(state.Move{From: counts, To: "totals"}, state.Move{From: lines, To: "logs"}, state.Move{From: out, To: "feed"})
			if failed = errors.Is(err, errOutage); !failed {
				r.ok(err)
			}
			table, source, names := totals, logs, "[totals] [events logs] [feed]"
			if failed && r.head().Marks["out"].TxID == 2 {
				table, source, names = counts, lines, "[counts] [events lines] [out]"
			} else if marks := r.head().Marks; len(marks) != 1 || marks["feed"].TxID != 2 {
				t.Fatalf("the marks are %v", marks)
			}
			r.wantNames(names)
			r.wantStored(table, rows{"a": "1", "b": "2"})
			r.wantStored(source, rows{"file": "20"})
		}
	}
}

func TestAlterDrops(t *testing.T) {
	r := stocked(t)
	r.ok(r.alter(state.Move{From: counts}, state.Move{From: lines}))
	r.wantNames("[] [events] [out]")
	r.wantStored(counts, nil)
	r.wantStored(lines, nil)
	wantError(t, r.commit(nil), batch.ErrFenced)
}

func TestAlterRefusesWrongNames(t *testing.T) {
	r := stocked(t)
	wantError(t, r.alter(state.Move{From: lines}, state.Move{From: totals}), batch.ErrInvalid, `no table "totals"`, `"counts"`)
	wantError(t, r.alter(state.Move{From: lines, To: "events"}), batch.ErrInvalid, "already")
	wantError(t, r.alter(state.Move{From: counts, To: "counts"}), batch.ErrInvalid, "already")
	wantError(t, r.alter(state.Move{From: counts, To: "two words"}), batch.ErrInvalid, "cannot name a table")
	r.wantNames("[counts] [events lines] [out]")
	r.ok(r.commit(nil)) // A mistake has not stopped the running topology.
}

func TestAlterDiscardsOutputOnlyIfAsked(t *testing.T) {
	r := stocked(t)
	owed := r.run(rows{"a": "3"}, output("out", "y"))
	wantError(t, r.alter(state.Move{From: counts, To: "totals"}), batch.ErrInvalid, `sink "out" has yet to get`)
	wantError(t, r.alter(state.Move{From: out, To: "feed"}), batch.ErrInvalid, `sink "out" has yet to get`)
	r.ok(r.recover())
	r.wantOwed("out", owed, "y")

	r.ok(r.alter(state.Move{From: out}))
	r.ok(r.recover())
	r.wantOwed("out", batch.Commit{})
	r.wantNames("[counts] [events lines] []")
	r.wantStored(counts, rows{"a": "3", "b": "2"})
}
