package storetest

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// model is a ledger in maps. It makes random writes, some of which must be
// refused, and expects the store to do as it does.
type model struct {
	*fixture
	random  *rand.Rand
	want    state.Head
	journal []state.Entry
	tables  map[state.TableID]rows
}

func agreesWithAModel(f *fixture) {
	for seed := range uint64(2) {
		f.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := model{fixture: newFixture(t, f.open), random: rand.New(rand.NewPCG(seed, 0))}
			m.want = state.Head{Epoch: m.epoch, Marks: map[string]batch.Commit{}}
			m.tables = map[state.TableID]rows{counts: {}, totals: {}, timers: {}}
			steps := []func(){m.append, m.append, m.append, m.fold, m.fold, m.fold, m.fold, m.mark, m.trim, m.trim, m.rename, m.restart}
			for range 200 {
				steps[m.random.IntN(len(steps))]()
				m.wantHead(m.want)
				m.wantJournal(m.journal...)
			}
			for table, want := range m.tables {
				m.wantTable(table, want)
			}
		})
	}
}

func (m *model) rarely() bool { return m.random.IntN(8) == 0 }

// pick returns a commit, mostly the last, and whether the journal holds it.
func (m *model) pick() (batch.Commit, bool) {
	switch {
	case m.rarely():
		return divergent(m.want.Commit), false
	case len(m.journal) > 0 && m.random.IntN(3) == 0:
		return m.journal[m.random.IntN(len(m.journal))].Commit, true
	}
	return m.want.Commit, len(m.journal) > 0
}

// checkWrite checks the outcome of a write, and reports whether it was to be applied.
func (m *model) checkWrite(what string, valid bool, err error) bool {
	m.Helper()
	if valid && err != nil || !valid && !errors.Is(err, state.ErrDiverged) {
		m.Fatalf("%s at %+v: got error %v, though its conditions holding is %t", what, m.want, err, valid)
	}
	return valid
}

func (m *model) append() {
	parent, _ := m.pick()
	entry := state.Entry{Commit: batch.Commit{TxID: parent.TxID + 1, ID: m.random.Uint64()}, Data: noise(m.random.IntN(3000))}
	if m.checkWrite("a commit", parent == m.want.Commit, m.ledger.Append(m.Context(), m.epoch, parent, entry)) {
		m.want.Commit = entry.Commit
		m.journal = append(m.journal, entry)
	}
}

func (m *model) fold() {
	through, held := m.pick()
	piece := state.Piece{After: m.want.Fold, Through: through, Last: m.random.IntN(3) > 0}
	if m.rarely() {
		piece.After.Pieces++
	}
	changed := map[state.TableID]rows{}
	for _, table := range []state.TableID{counts, totals, timers} {
		changed[table] = rows{}
		deletions := m.random.Float64()
		for range m.random.IntN(60) {
			key := fmt.Sprint(m.random.IntN(150))
			changed[table][key] = nil
			if m.random.Float64() > deletions {
				changed[table][key] = noise(m.random.IntN(1 << m.random.IntN(12)))
			}
		}
		piece.Changes = append(piece.Changes, changes(table, changed[table])...)
	}
	valid := held && piece.After == m.want.Fold && through.TxID >= m.want.Fold.Begun
	if m.checkWrite("a fold", valid, m.ledger.Fold(m.Context(), m.epoch, piece)) {
		m.want.Fold = piece.Next()
		for table, r := range changed {
			maps.Copy(m.tables[table], r)
		}
	}
	table := []state.TableID{counts, totals, timers}[m.random.IntN(3)]
	m.wantTable(table, m.tables[table])
}

func (m *model) mark() {
	through, held := m.pick()
	sink := fmt.Sprint("sink", m.random.IntN(2))
	if through == m.want.Marks[sink] {
		return // That is a resent write, with either outcome.
	}
	if m.checkWrite("a mark", held && through.TxID > m.want.Marks[sink].TxID, m.ledger.Mark(m.Context(), m.epoch, sink, through)) {
		m.want.Marks[sink] = through
	}
}

func (m *model) trim() {
	through, held := m.pick()
	if len(m.journal) == 0 {
		return
	}
	if m.checkWrite("a trim", held && through.TxID <= m.want.Fold.Done, m.ledger.Trim(m.Context(), m.epoch, through)) {
		m.journal = m.journal[through.TxID-m.want.Trimmed:]
		m.want.Trimmed = through.TxID
	}
}

func (m *model) rename() {
	catalog := noise(20 + m.random.IntN(20))
	err := m.ledger.Alter(m.Context(), m.epoch, catalog, []state.Move{{From: counts, To: totals.Name}})
	if m.checkWrite("a move", m.want.Fold.Done == m.want.Commit.TxID, err) {
		m.tables[totals] = m.tables[counts]
		m.tables[counts] = rows{}
		m.want.Catalog = catalog
		m.want.Epoch.Count++
		m.restart()
	}
}

func (m *model) restart() {
	m.reopen()
	m.want.Epoch = batch.Epoch{Count: m.want.Epoch.Count + 1, Token: m.random.Uint64()}
	m.fence(m.want.Epoch.Token)
}
