package journal_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
)

func output(sink string, records ...string) state.Change {
	c := state.Change{Table: state.TableID{Kind: state.Output, Name: sink}}
	for _, record := range records {
		c.Rows.Put(nil, []byte(record))
	}
	return c
}

func (f *fixture) wantOwed(sink string, want batch.Commit, records ...string) {
	f.Helper()
	if got, owed := f.journal.Owed(sink, 0); got != want || owed != (len(records) > 0) {
		f.Fatalf("sink %s is owed %s (%t), want %s", sink, got, owed, want)
	}
	if len(records) > 0 {
		for _, from := range []string{"memory", "the store"} {
			got, err := f.journal.Output(f.Context(), sink, want)
			f.ok(err)
			var texts []string
			for _, record := range got.All() {
				texts = append(texts, string(record))
			}
			if !slices.Equal(texts, records) || got.Count() != len(records) {
				f.Fatalf("the output for sink %s is %q from %s, want %q", sink, texts, from, records)
			}
		}
	}
}

func TestOutputStaysUntilEachSinkHasIt(t *testing.T) {
	f := newFixture(t)
	wantTrimmed := func(want batch.TxID, owing bool) {
		t.Helper()
		f.fold()
		f.recover()
		got, backlog := f.head().Trimmed, f.journal.Backlog()
		if got != want || backlog != (journal.Backlog{Bytes: backlog.Bytes, Owing: owing}) || (backlog.Bytes > 0) != owing {
			t.Fatalf("trimmed to %d with backlog %+v, want %d", got, backlog, want)
		}
	}
	f.run(put(counts, "k", "1"))
	second := f.run(output("a", "x", ""), output("b", "p"), output("a", "x"))
	f.run(put(counts, "k", "3"))
	fourth := f.run(output("a", "y"))
	fifth := f.run(output("a", "z"))
	wantTrimmed(1, true)
	f.wantOwed("a", second, "x", "", "x")

	f.ok(f.journal.Mark(t.Context(), "a", fourth)) // The sink was ahead of what the store knew.
	f.wantOwed("a", fifth, "z")
	wantTrimmed(1, true)
	f.wantOwed("a", fifth, "z")
	f.wantOwed("b", second, "p")

	f.ok(f.journal.Mark(t.Context(), "b", second))
	wantTrimmed(4, true)
	f.ok(f.journal.Mark(t.Context(), "a", fifth))
	wantTrimmed(5, false)
	f.wantOwed("a", batch.Commit{})
	f.ok(f.journal.Mark(t.Context(), "a", fifth))
	f.wantStored(state.TableID{Kind: state.Output, Name: "a"})
}

func TestStrangeMarksAreRefused(t *testing.T) {
	f := newFixture(t)
	first := f.run(output("out", "1"))
	second := f.run(output("out", "2"))
	silent := f.run()
	last := f.run(output("out", "4"))
	f.ok(f.journal.Mark(t.Context(), "out", second))
	for mark, says := range map[batch.Commit]string{
		{}:                          "behind the journal",
		first:                       "behind the journal",
		{TxID: second.TxID, ID: 99}: "another history",
		silent:                      "another history",
		{TxID: last.TxID, ID: 99}:   "another history",
		{TxID: last.TxID + 1}:       "ahead of the store",
	} {
		wantError(t, f.journal.Mark(t.Context(), "out", mark), batch.ErrMismatch, says)
	}
	f.wantOwed("out", last, "4")
}

func TestSinkKeepsTheJournalFromItsFirstOwedEntryOn(t *testing.T) {
	f := newFixture(t)
	f.run(put(counts, "k", "1"))
	before := f.journal.Backlog().Bytes
	first := f.run(output("out", "x"))
	last := f.run(output("out", "y"))
	f.run(put(counts, "k", "2"))
	want := f.journal.Backlog().Bytes - before
	for range 2 {
		if got, other := f.journal.Kept("out"), f.journal.Kept("other"); got != want || other != 0 {
			t.Errorf("the sinks keep %d and %d bytes, want %d and 0", got, other, want)
		}
		f.fold()
	}
	if next, _ := f.journal.Owed("out", first.TxID); next != last || f.journal.LastOwed("out") != last.TxID {
		t.Errorf("the sink is owed %s after the first, and txid %d last", next, f.journal.LastOwed("out"))
	}
}

// trimsOnce fails every trim but the first.
type trimsOnce struct {
	state.Ledger
	done bool
}

func (l *trimsOnce) Trim(ctx context.Context, epoch batch.Epoch, through batch.Commit) error {
	if l.done {
		return batch.ErrTransient
	}
	l.done = true
	return l.Ledger.Trim(ctx, epoch, through)
}

func TestLongJournalIsTrimmedInSteps(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	large := output("out", strings.Repeat("x", 11<<20))
	f.run(large)
	f.run(large)
	f.run(large)
	f.ok(f.journal.Mark(t.Context(), "out", f.run(output("out", "small"))))
	f.ledger = &trimsOnce{Ledger: f.ledger}
	f.recover()
	wantError(t, f.journal.FoldAndTrim(t.Context(), state.Pace{}), batch.ErrTransient)
	if got, left := f.head().Trimmed, f.journal.Backlog().Bytes; got != 3 || left > 100 {
		t.Errorf("the first step trimmed to txid %d and left %d bytes, want 3 and one small entry", got, left)
	}
}
