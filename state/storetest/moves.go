package storetest

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

func sink(name string) state.TableID { return state.TableID{Kind: state.Output, Name: name} }

// move makes some moves, and takes a new epoch for the one that they end.
func (f *fixture) move(moves ...state.Move) {
	f.Helper()
	want := f.head()
	f.ok(f.ledger.Alter(f.Context(), f.epoch, []byte("moved"), moves))
	want.Epoch.Count++
	want.Catalog = []byte("moved")
	want.Marks = f.head().Marks
	f.wantHead(want)
	f.fence(token)
}

func moveWaitsForTheJournal(f *fixture) {
	refused := func(from state.TableID) {
		f.refused(state.ErrDiverged, "a move", func() error {
			return f.ledger.Alter(f.Context(), f.epoch, []byte("moved"), []state.Move{{From: from, To: "other"}})
		})
	}
	f.put(counts, rows{"a": []byte("1")})
	refused(sink("old"))
	f.move(state.Move{From: counts, To: totals.Name})
	f.wantTable(totals, rows{"a": []byte("1")})
	f.commit()
	refused(totals)
	want := f.head()
	want.Catalog = []byte("\x00\xff any bytes")
	f.ok(f.ledger.Alter(f.Context(), f.epoch, want.Catalog, nil))
	f.wantHead(want)
}

func movesRenameAndDrop(f *fixture) {
	many := numbered("key ", 500)
	few := rows{"a": []byte("1")}
	namesake := state.TableID{Kind: state.Positions, Name: counts.Name}
	f.put(counts, many)
	f.put(namesake, few)
	f.put(timers, few)
	last := f.put(lines, few)
	for _, name := range []string{"old", "gone", counts.Name} {
		f.ok(f.ledger.Mark(f.Context(), f.epoch, name, last))
	}
	f.trimAll()
	f.move(state.Move{From: counts, To: totals.Name}, state.Move{From: lines}, state.Move{From: timers, To: "later"},
		state.Move{From: sink("old"), To: "new"}, state.Move{From: sink("gone")})
	f.reopen()
	f.wantTable(totals, many)
	f.wantTable(namesake, few)
	f.wantTable(state.TableID{Kind: state.Timers, Name: "later"}, few)
	f.wantMarks(map[string]batch.Commit{"new": last, counts.Name: last})
	for _, vacated := range []state.TableID{counts, lines, timers} {
		f.put(vacated, rows{"b": []byte("2")})
		f.wantTable(vacated, rows{"a": nil, "key 1": nil, "b": []byte("2")})
	}
	f.wantTable(totals, many)
}

func moveReplacesItsTarget(f *fixture) {
	first := f.put(counts, rows{"a": []byte("1")})
	second := f.put(totals, rows{"b": []byte("2")})
	f.ok(f.ledger.Mark(f.Context(), f.epoch, "a", first))
	f.ok(f.ledger.Mark(f.Context(), f.epoch, "b", second))
	f.trimAll()
	for _, moves := range [][]state.Move{
		{{From: counts, To: totals.Name}, {From: sink("a"), To: "b"}},
		{{From: totals, To: totals.Name}, {From: sink("b"), To: "b"}},
	} {
		f.move(moves...)
		f.wantTable(totals, rows{"a": []byte("1"), "b": nil})
		f.wantMarks(map[string]batch.Commit{"b": first})
	}
	// A table with no rows, and a sink with no mark, replace too.
	f.move(state.Move{From: counts, To: totals.Name}, state.Move{From: sink("a"), To: "b"})
	f.wantTable(totals, rows{"a": nil})
	f.wantMarks(nil)
}

func resentMovesApplyOnce(f *fixture) {
	f.put(counts, rows{"a": []byte("1")})
	f.put(totals, rows{"b": []byte("2")})
	f.trimAll()
	alter := func() error {
		return f.ledger.Alter(f.Context(), f.epoch, []byte("moved"), []state.Move{{From: totals}, {From: counts, To: totals.Name}})
	}
	f.ok(alter())
	f.resent("a drop with a rename", alter)
	f.wantTable(totals, rows{"a": []byte("1"), "b": nil})
}
