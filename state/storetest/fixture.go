package storetest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

var (
	counts = state.TableID{Kind: state.Values, Name: "counts"}
	totals = state.TableID{Kind: state.Values, Name: "totals"}
	lines  = state.TableID{Kind: state.Positions, Name: "lines"}
	timers = state.TableID{Kind: state.Timers, Name: "windows"}
)

// rows is the content of a table, or changes to it, where nil is a deletion.
type rows map[string][]byte

func numbered(prefix string, n int) rows {
	r := rows{}
	for i := range n {
		r[fmt.Sprint(prefix, i)] = fmt.Append(nil, "value ", i)
	}
	return r
}

// changes puts rows in the order that a piece has them.
func changes(table state.TableID, r rows) (all []state.Change) {
	byShard := func(a, b string) int {
		return cmp.Or(cmp.Compare(batch.ShardOf([]byte(a)), batch.ShardOf([]byte(b))), cmp.Compare(a, b))
	}
	for _, key := range slices.SortedFunc(maps.Keys(r), byShard) {
		if shard := batch.ShardOf([]byte(key)); len(all) == 0 || all[len(all)-1].Shard != shard {
			all = append(all, state.Change{Table: table, Shard: shard})
		}
		all[len(all)-1].Rows.Set([]byte(key), r[key])
	}
	return all
}

// entryAfter has an id with its top bit set, which a float or a signed number would lose.
func entryAfter(parent batch.Commit) state.Entry {
	txid := parent.TxID + 1
	return state.Entry{Commit: batch.Commit{TxID: txid, ID: 1<<63 + uint64(txid)}, Data: fmt.Append(nil, "entry ", txid)}
}

// divergent is a commit of another history, with the same txid.
func divergent(c batch.Commit) batch.Commit { return batch.Commit{TxID: c.TxID, ID: c.ID ^ 1} }

// fixture is a writer of one topology. Its methods end the test on a failure.
type fixture struct {
	*testing.T
	open     Open
	dir      string
	store    state.Store
	topology string
	ledger   state.Ledger
	epoch    batch.Epoch
}

const token = 1<<63 + 1

func newFixture(t *testing.T, open Open) *fixture {
	f := &fixture{T: t, open: open, dir: t.TempDir()}
	f.store = open(t, f.dir)
	t.Cleanup(func() { f.ok(f.store.Close()) })
	f.use("main")
	return f
}

// use turns to a topology, and takes an epoch of it.
func (f *fixture) use(topology string) {
	f.Helper()
	f.topology = topology
	f.ledger = f.store.Ledger(topology)
	f.fence(token)
}

func (f *fixture) reopen() {
	f.Helper()
	f.ok(f.store.Close())
	f.store = f.open(f.T, f.dir)
	f.ledger = f.store.Ledger(f.topology)
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) head() state.Head {
	f.Helper()
	head, err := f.ledger.Head(f.Context())
	f.ok(err)
	return head
}

func (f *fixture) fence(token uint64) state.Head {
	f.Helper()
	head, err := f.ledger.Fence(f.Context(), token)
	f.ok(err)
	f.epoch = head.Epoch
	return head
}

func (f *fixture) commit() batch.Commit {
	f.Helper()
	parent := f.head().Commit
	entry := entryAfter(parent)
	f.ok(f.ledger.Append(f.Context(), f.epoch, parent, entry))
	return entry.Commit
}

// piece returns the one piece of a fold through the last commit.
func (f *fixture) piece(table state.TableID, r rows) state.Piece {
	f.Helper()
	head := f.head()
	return state.Piece{After: head.Fold, Through: head.Commit, Last: true, Changes: changes(table, r)}
}

// put commits and folds.
func (f *fixture) put(table state.TableID, r rows) batch.Commit {
	f.Helper()
	commit := f.commit()
	f.ok(f.ledger.Fold(f.Context(), f.epoch, f.piece(table, r)))
	return commit
}

func (f *fixture) trimAll() {
	f.Helper()
	f.ok(f.ledger.Trim(f.Context(), f.epoch, f.head().Commit))
}

func (f *fixture) entries(from batch.TxID, maxBytes int) []state.Entry {
	f.Helper()
	entries, err := f.ledger.Entries(f.Context(), from, maxBytes)
	f.ok(err)
	return entries
}

// scan reads a whole table, and calls between after each page but the last.
func (f *fixture) scan(table state.TableID, limit int, between func()) (keys []string, found rows) {
	f.Helper()
	found = rows{}
	for from := []byte(nil); ; between() {
		page, err := f.ledger.Scan(f.Context(), table, from, limit)
		f.ok(err)
		for key, value := range page.Rows.All() {
			keys = append(keys, string(key))
			found[string(key)] = value
		}
		from = page.Next
		if from == nil {
			return keys, found
		}
	}
}

// wantTable checks a table by Scan and by Get. Keys with a nil value must be absent.
func (f *fixture) wantTable(table state.TableID, want rows) {
	f.Helper()
	scanned, found := f.scan(table, 500, func() {})
	var keys [][]byte
	for key := range want {
		keys = append(keys, []byte(key))
	}
	values, _, err := f.ledger.Get(f.Context(), table, keys)
	f.ok(err)
	if len(values) != len(keys) {
		f.Fatalf("%s: Get gave %d values for %d keys", table, len(values), len(keys))
	}
	present := 0
	for i, key := range keys {
		value := want[string(key)]
		if !same(values[i], value) || !same(found[string(key)], value) {
			f.Fatalf("%s, key %.40q: Get gave %s and Scan %s, want %s", table, key, show(values[i]), show(found[string(key)]), show(value))
		}
		if value != nil {
			present++
		}
	}
	if len(scanned) != present {
		f.Fatalf("%s: Scan gave %d rows, want %d", table, len(scanned), present)
	}
}

func same(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func show(value []byte) string {
	if value == nil {
		return "nothing"
	}
	return fmt.Sprintf("%.40q (%d bytes)", value, len(value))
}

// wantHead compares as text, so that a store may choose between nil and empty.
func (f *fixture) wantHead(want state.Head) {
	f.Helper()
	if got := f.head(); fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", want) {
		f.Fatalf("the head is\n%+v, want\n%+v", got, want)
	}
}

// wantJournal checks all that the journal holds.
func (f *fixture) wantJournal(want ...state.Entry) {
	f.Helper()
	var got []state.Entry
	for from := f.head().Trimmed + 1; len(got) <= len(want); {
		more := f.entries(from, 1<<20)
		if len(more) == 0 {
			break
		}
		got = append(got, more...)
		from += batch.TxID(len(more))
	}
	if len(got) != len(want) {
		f.Fatalf("the journal has %d entries, want %d", len(got), len(want))
	}
	for i, e := range got {
		if e.Commit != want[i].Commit || !bytes.Equal(e.Data, want[i].Data) {
			f.Fatalf("the journal has %s for %s, want %s for %s", show(e.Data), e.Commit, show(want[i].Data), want[i].Commit)
		}
	}
}

// contents returns all that the suite's tests write to a ledger.
func (f *fixture) contents() string {
	f.Helper()
	head := f.head()
	text := fmt.Appendf(nil, "%+v\n%v", head, f.entries(head.Trimmed+1, 1<<20))
	for _, table := range []state.TableID{counts, totals, lines, timers} {
		_, found := f.scan(table, 500, func() {})
		text = fmt.Appendf(text, "\n%s: %q", table, found)
	}
	return string(text)
}

// wantNoChange checks that a write changes nothing, and returns its error.
func (f *fixture) wantNoChange(what string, write func() error) error {
	f.Helper()
	before := f.contents()
	err := write()
	if after := f.contents(); after != before {
		f.Fatalf("%s (error: %v) changed the ledger from\n%s\nto\n%s", what, err, before, after)
	}
	return err
}

func (f *fixture) refused(kind error, what string, write func() error) {
	f.Helper()
	if err := f.wantNoChange(what, write); !errors.Is(err, kind) {
		f.Fatalf("%s: got error %v, want %q", what, err, kind)
	}
}

// resent checks a write that has been applied already. A store may refuse it or not.
func (f *fixture) resent(what string, write func() error) {
	f.Helper()
	if err := f.wantNoChange(what+" that is sent again", write); err != nil && !errors.Is(err, state.ErrDiverged) {
		f.Fatalf("%s that is sent again: got error %v, want none or %q", what, err, state.ErrDiverged)
	}
}
