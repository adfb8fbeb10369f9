package state_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/state"
)

// model keeps a copy of the tables for every txid, and takes random steps.
type model struct {
	*rig
	random   *rand.Rand
	keys     []string
	history  []map[state.TableID]rows // By txid, those that are only prepared too.
	prepared [][]state.Change
	pins     []pin
	evicted  bool
}

type pin struct {
	txid  batch.TxID
	unpin func()
}

var tables = []state.TableID{counts, totals}

func TestJournalAndCacheAgreeWithAModel(t *testing.T) {
	// An empty cache of two tables takes 33 kB.
	for i, budget := range []int{0, 42_000, 55_000, roomy} {
		for seed := 2 * i; seed < 2*i+2; seed++ {
			t.Run(fmt.Sprintf("budget %d seed %d", budget, seed), func(t *testing.T) {
				t.Parallel()
				m := model{rig: newRig(t, budget), random: rand.New(rand.NewPCG(uint64(seed), 0))}
				m.keys, m.history = append(crowded(150, 3), ""), []map[state.TableID]rows{{}}
				steps := []func(){m.prepareNext, m.prepareNext, m.prepareNext, m.commitNext, m.commitNext, m.commitNext, m.pin, m.readPins, m.page, m.unpin, m.fold, m.trim}
				for range 400 {
					steps[m.random.IntN(len(steps))]()
					if m.evicted = m.evicted || m.cache.Evicting(); m.random.IntN(40) == 0 {
						if m.heirloom = nil; m.random.IntN(3) > 0 {
							m.heirloom = m.cache
						}
						m.crash()
					}
				}
				m.heirloom = nil
				if m.crash(); m.evicted != (budget != roomy) {
					t.Errorf("evicted: %t", m.evicted)
				}
			})
		}
	}
}

func (m *model) prepareNext() {
	if len(m.prepared) == 4 {
		return
	}
	txid, next := batch.TxID(len(m.history)), map[state.TableID]rows{}
	var changes []state.Change
	for _, table := range tables {
		before, changed, deletions := m.history[txid-1][table], rows{}, m.random.Float64()*0.7
		var keys []string
		want := rows{}
		for range m.random.IntN(40) {
			key := m.keys[m.random.IntN(len(m.keys))]
			keys, want[key] = append(keys, key), before.get(key)
			if changed[key] = gone; m.random.Float64() > deletions {
				changed[key] = strings.Repeat(fmt.Sprint(txid, ","), m.random.IntN([]int{3, 60}[len(key)%2])) // Short ones fit their old cells.
			}
		}
		got, err := m.read(table, txid, keys...)
		m.ok(err)
		m.wantRows(fmt.Sprint("preparing txid ", txid), got, want)
		next[table], changes = before.with(changed), append(changes, changed.changes(table)...)
	}
	m.prepare(txid, changes)
	m.history, m.prepared = append(m.history, next), append(m.prepared, changes)
}

func (m *model) commitNext() {
	if len(m.prepared) > 0 {
		m.ok(m.commit(m.prepared[0]))
		m.prepared = m.prepared[1:]
	}
}

func (m *model) pin() {
	txid, unpin := m.cache.Pin()
	if m.pins = append(m.pins, pin{txid, unpin}); txid != m.next()-1 {
		m.Fatalf("pinned txid %d, want the last commit, %d", txid, m.next()-1)
	}
	if len(m.pins) > 3 {
		m.unpin()
	}
}

func (m *model) unpin() {
	for m.readPins(); len(m.pins) > 0; m.pins = m.pins[1:] {
		if m.pins[0].unpin(); m.random.IntN(2) == 0 {
			m.pins = m.pins[1:]
			return
		}
	}
}

func (m *model) readPins() {
	for _, p := range m.pins {
		table := tables[m.random.IntN(len(tables))]
		got, err := m.read(table, p.txid, m.keys...)
		m.ok(err)
		m.wantRows(fmt.Sprint("reading at txid ", p.txid), got, m.history[p.txid][table])
	}
}

func (m *model) page() {
	table, prefix, limit := tables[m.random.IntN(len(tables))], []string{"", "1", "27"}[m.random.IntN(3)], 1+m.random.IntN(40)
	var got, want []string
	for from := []byte{}; from != nil; {
		txid, page, next, err := m.cache.Table(table).Page(m.Context(), []byte(prefix), from, limit, func(w cache.Range) ([]state.Page, error) {
			part, err := m.cache.Table(table).Changed(w)
			return []state.Page{part}, err
		})
		m.ok(err)
		before := len(got)
		for key, value := range page.All() {
			got = append(got, string(key)+" "+string(value))
		}
		if from = next; txid != m.next()-1 || len(got)-before > limit {
			m.Fatalf("a page of at most %d has %d rows at txid %d", limit, len(got)-before, txid)
		}
	}
	committed := m.history[m.next()-1][table]
	for _, key := range slices.Sorted(maps.Keys(committed)) {
		if strings.HasPrefix(key, prefix) {
			want = append(want, key+" "+committed[key])
		}
	}
	if !slices.Equal(got, want) {
		m.Fatalf("pages with the prefix %q:\n got %.20q\nwant %.20q", prefix, got, want)
	}
}

func (m *model) fold() {
	m.ok(m.foldAt(state.Pace{Urgency: func() state.Urgency { return state.Urgency(m.next() % 3) }}))
}

func (m *model) trim() {
	m.ok(m.journal.Trim(m.Context()))
	if ours, stored := m.journal.Head(), m.head(); fmt.Sprintf("%+v", ours) != fmt.Sprintf("%+v", stored) || ours.Trimmed != ours.Fold.Done {
		m.Fatalf("after a trim the journal's head is %+v, and the store's %+v", ours, stored)
	}
}

func (m *model) crash() {
	backlog := m.journal.Backlog()
	m.history, m.prepared, m.pins = m.history[:m.next()], nil, nil
	if m.ok(m.recover()); m.journal.Backlog() != backlog {
		m.Fatalf("a recovery changed the backlog from %+v to %+v", backlog, m.journal.Backlog())
	}
	for _, table := range tables {
		m.wantStored(table, m.history[len(m.history)-1][table])
	}
	m.pin()
	m.readPins()
}
