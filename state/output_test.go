package state_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
)

func (r *rig) wantOwed(sink string, want batch.Commit, records ...string) {
	r.Helper()
	if got, owed := r.journal.Owed(sink, 0); got != want || owed != (len(records) > 0) {
		r.Fatalf("sink %s is owed %s (%t), want %s", sink, got, owed, want)
	}
	if len(records) > 0 {
		got, err := r.journal.Output(r.Context(), sink, want)
		if r.ok(err); !bytes.Equal(got, output(sink, records...).Rows) {
			r.Fatalf("the output for sink %s is %q, want %q", sink, got, records)
		}
	}
}

func TestOutputStaysUntilEachSinkHasIt(t *testing.T) {
	r := newRig(t, roomy)
	wantTrimmed := func(want batch.TxID, owing bool) {
		t.Helper()
		r.fold()
		r.ok(r.recover())
		got, backlog := r.head().Trimmed, r.journal.Backlog()
		if got != want || backlog != (journal.Backlog{Bytes: backlog.Bytes, Owing: owing}) || (backlog.Bytes > 0) != owing {
			t.Fatalf("trimmed to %d with backlog %+v, want %d", got, backlog, want)
		}
	}
	r.run(rows{"k": "1"})
	second := r.run(nil, output("a", "x", ""), output("b", "p"), output("a", "x"))
	r.run(rows{"k": "3"})
	fourth := r.run(nil, output("a", "y"))
	fifth := r.run(nil, output("a", "z"))
	wantTrimmed(1, true)
	r.wantOwed("a", second, "x", "", "x")

	r.ok(r.journal.Mark(t.Context(), "a", fourth)) // The sink was ahead of what the store knew.
	r.wantOwed("a", fifth, "z")
	wantTrimmed(1, true)
	r.wantOwed("a", fifth, "z")
	r.wantOwed("b", second, "p")

	r.ok(r.journal.Mark(t.Context(), "b", second))
	wantTrimmed(4, true)
	r.ok(r.journal.Mark(t.Context(), "a", fifth))
	wantTrimmed(5, false)
	r.wantOwed("a", batch.Commit{})
	r.ok(r.journal.Mark(t.Context(), "a", fifth))
	r.wantStored(state.TableID{Kind: state.Output, Name: "a"}, nil)
}

func TestStrangeMarksAreRefused(t *testing.T) {
	r := newRig(t, roomy)
	first, second, silent, last := r.run(nil, output("out", "1")), r.run(nil, output("out", "2")), r.run(nil), r.run(nil, output("out", "4"))
	r.ok(r.journal.Mark(t.Context(), "out", second))
	for mark, says := range map[batch.Commit]string{
		{}:                          "behind the journal",
		first:                       "behind the journal",
		{TxID: second.TxID, ID: 99}: "another history",
		silent:                      "another history",
		{TxID: last.TxID, ID: 99}:   "another history",
		{TxID: last.TxID + 1}:       "ahead of the store",
	} {
		wantError(t, r.journal.Mark(t.Context(), "out", mark), batch.ErrMismatch, says)
	}
	r.wantOwed("out", last, "4")
}

func TestLongJournalIsTrimmedInSteps(t *testing.T) {
	t.Parallel()
	r, large := newRig(t, roomy), output("out", strings.Repeat("x", 11<<20))
	r.run(nil, large)
	r.run(nil, large)
	r.run(nil, large)
	r.ok(r.journal.Mark(t.Context(), "out", r.run(nil, output("out", "small"))))
	r.ok(r.foldAt(state.Pace{}))
	r.ledger.failIn(1, false)
	wantError(t, r.journal.Trim(t.Context()), errOutage)
	if got, left := r.head().Trimmed, r.journal.Backlog().Bytes; got != 3 || left > 100 {
		t.Errorf("the first step trimmed to txid %d and left %d bytes, want 3 and one small entry", got, left)
	}
}
