package state_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
)

func codecOf[V any](r *rig) *codec.Codec[V] {
	codec, err := codec.New[V]()
	r.ok(err)
	return codec
}

func encoded[V any](r *rig, value V) string {
	data, err := codecOf[V](r).Append(nil, &value)
	r.ok(err)
	return string(data)
}

type order struct {
	Items map[string][]uint8
	Cents []int16
	At    *time.Time
}

// checked is a rig with a catalog, an inbox of three events, and folded and unfolded commits.
type checked struct {
	*rig
	inbox *inbox.Inbox
}

func newChecked(t *testing.T) checked {
	r := newRig(t, roomy)
	text, number := codecOf[string](r).Schema(), codecOf[int8](r).Schema()
	catalog := state.Catalog{
		Tables:  map[string]state.TableSchema{"counts": {Key: text, Value: number}, "totals": {Key: number, Value: codecOf[order](r).Schema()}},
		Sources: []string{"in"}, Inboxes: map[string]codec.Schema{"in": number}, Sinks: map[string]state.SinkSchema{"out": {Record: number}},
	}
	r.ok(r.ledger.Alter(t.Context(), r.head().Epoch, catalog.Encode(), nil))
	inbox, err := inbox.Open(t.Context(), inbox.Config{
		Ledger: r.ledger, Epoch: r.head().Epoch, Name: "in", Committed: func() batch.TxID { return 0 }, Remember: time.Hour, Now: time.Now,
	})
	r.ok(err)
	c := checked{r, inbox}
	for _, event := range []string{"1", "2", "3"} {
		c.add(event)
	}
	r.run(rows{"a": "1", "b": "2"}, state.PositionChanges(state.HistorySource, history.History{r.era}.Rows())...)
	r.fold()
	r.run(rows{"a": gone}, append(rows{"7": encoded(r, order{Cents: []int16{5}, At: new(time.Now())})}.changes(totals), output("out", "1", "2"))...)
	return c
}

func (c checked) add(event string) {
	w, err := c.inbox.Add(c.Context(), [][]inbox.Event{{{ID: event, Data: []byte(event), Digest: 1}}}, time.Now(), false)
	c.ok(err)
	c.inbox.Publish(w)
}

// sweep deletes the first events, and with counted commits them before.
func (c checked) sweep(events uint64, counted bool) {
	place := inboxrow.Place{Passed: events, Group: events}
	if counted {
		c.run(nil, state.PositionChanges("in", map[string][]byte{inboxrow.Partition: place.Encode()})...)
	}
	c.inbox.Done(place)
	_, err := c.inbox.Sweep(c.Context(), time.Now())
	c.ok(err)
}

// meddling is a store that calls a function before each read of a table or the journal.
type meddling struct {
	state.Store
	before func()
}

type meddled struct {
	state.Ledger
	before func()
}

func (m meddling) Ledger(name string) state.Ledger { return meddled{m.Store.Ledger(name), m.before} }

func (m meddled) Scan(ctx context.Context, table state.TableID, from []byte, limit int) (state.Page, error) {
	m.before()
	return m.Ledger.Scan(ctx, table, from, limit)
}

func (m meddled) Entries(ctx context.Context, from batch.TxID, _ int) ([]state.Entry, error) {
	m.before()
	return m.Ledger.Entries(ctx, from, 1)
}

func (c checked) check(before func()) state.Report {
	c.Helper()
	report, err := state.Check(c.Context(), meddling{c.store, before}, "main", state.CheckOptions{})
	c.ok(err)
	return report
}

func TestCheckCounts(t *testing.T) {
	report := newChecked(t).check(func() {})
	want := []state.Part{{Kind: state.Values, Name: "counts", Rows: 2, Changes: 1}, {Kind: state.Output, Name: "out", Changes: 2}}
	if len(report.Damage) > 0 || report.TxID != 2 || report.Entries != 1 || !slices.Contains(report.Parts, want[0]) || !slices.Contains(report.Parts, want[1]) {
		t.Errorf("got %+v", report)
	}
}

func TestCheckNamesDamage(t *testing.T) {
	total := func(c checked, key, value string) { c.run(nil, rows{key: value}.changes(totals)...) }
	for want, damage := range map[string]func(checked){
		`table counts: the key "x" has a value that is no int8`: func(c checked) { c.run(rows{"x": "300"}) },
		`table counts: the key "y"`:                             func(c checked) { c.run(rows{"y": "true"}); c.fold() },
		`table totals: the key "x" is no int8`:                  func(c checked) { total(c, "x", encoded(c.rig, order{})) },
		`table totals: the key "1"`:                             func(c checked) { total(c, "1", "\xff") },
		`table totals: the key "2"`:                             func(c checked) { total(c, "2", encoded(c.rig, struct{ Cents []string }{[]string{"5"}})) },
		`table totals: the key "3"`:                             func(c checked) { total(c, "3", encoded(c.rig, struct{ Other int }{})) },
		"sink out: the journal has output that is no int8":      func(c checked) { c.run(nil, output("out", "x")) },
		"catalog: it lacks sink other":                          func(c checked) { c.run(nil, output("other", "1")) },
		"catalog: the store is damaged":                         func(c checked) { c.ok(c.ledger.Alter(c.Context(), c.head().Epoch, []byte("{"), nil)) },
		"catalog: the type of table totals": func(c checked) {
			c.ok(c.ledger.Alter(c.Context(), c.head().Epoch, []byte(strings.ReplaceAll(string(c.head().Catalog), `"list"`, `"map"`)), nil))
		},
		"journal: the entry of txid 3": func(c checked) {
			stored, err := c.journal.Commit(c.Context(), batch.Commit{TxID: 3, ID: 1}, nil)
			c.ok(err)
			c.journal.Publish(stored)
			c.run(nil)
		},
		"inbox in: event 2 is missing": func(c checked) { c.sweep(2, false) },
		"inbox in: event 3 is missing": func(c checked) { c.sweep(1, true); c.sweep(3, false) },
		"has event 4, which is no int": func(c checked) { c.add("x") },
	} {
		c := newChecked(t)
		damage(c)
		if got := c.check(func() {}).Damage; len(got) != 1 || !strings.Contains(got[0].Part+": "+got[0].Problem, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCheckIsNotMisledByARunningTopology(t *testing.T) {
	deliver := func(c checked) {
		owed, _ := c.journal.Owed("out", 0)
		c.ok(c.journal.Mark(c.Context(), "out", owed))
	}
	for name, meddle := range map[string]func(checked){
		"sweep": func(c checked) { deliver(c); c.add("4"); c.sweep(4, true); c.fold() },
		"restart": func(c checked) {
			deliver(c)
			c.ok(c.recover())
			c.run(nil, state.PositionChanges(state.HistorySource, history.History{c.era}.Rows())...)
			c.fold()
			c.run(rows{"c": "3"})
		},
		"rename": func(c checked) {
			deliver(c)
			c.ok(journal.Alter(c.Context(), c.ledger, 9, state.Move{From: counts}, state.Move{From: totals, To: "counts"}))
		},
		"reset": func(c checked) { c.ok(state.Reset(c.Context(), c.store, "main")) },
	} {
		for at, reads := 0, 1; at < reads; at++ {
			c := newChecked(t)
			c.run(rows{"b": "3"})
			reads = 0
			report := c.check(func() {
				if reads++; reads == at+1 {
					meddle(c)
				}
			})
			if len(report.Damage) > 0 {
				t.Errorf("with a %s before read %d: got %q", name, at, report.Damage)
			}
		}
	}
}
