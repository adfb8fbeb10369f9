package storetest

import (
	"maps"
	"math/rand/v2"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// noise returns bytes that show it if a part of them is moved.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data) // It never fails.
	return data
}

func commitNeedsItsParent(f *fixture) {
	first := f.commit()
	second := f.commit()
	third := entryAfter(second)
	for _, c := range []struct {
		what   string
		parent batch.Commit
		entry  state.Entry
	}{
		{"a commit on the empty store", batch.Commit{}, state.Entry{Commit: divergent(first)}},
		{"a commit on an older one", first, state.Entry{Commit: divergent(second)}},
		{"a commit on the right txid of another history", divergent(second), third},
		{"a commit on one that the store lacks", third.Commit, entryAfter(third.Commit)},
		{"a commit that skips a txid", second, entryAfter(third.Commit)},
		{"a commit that repeats a txid", second, state.Entry{Commit: divergent(second)}},
	} {
		f.refused(state.ErrDiverged, c.what, func() error { return f.ledger.Append(f.Context(), f.epoch, c.parent, c.entry) })
	}
	f.ok(f.ledger.Append(f.Context(), f.epoch, second, third))
	f.wantHead(state.Head{Epoch: f.epoch, Commit: third.Commit})
	f.wantJournal(entryAfter(batch.Commit{}), entryAfter(first), third)
}

func entriesComeInOrder(f *fixture) {
	var all []state.Entry
	for parent := (batch.Commit{}); len(all) < 12; parent = all[len(all)-1].Commit {
		all = append(all, state.Entry{Commit: entryAfter(parent).Commit, Data: noise(100)})
		f.ok(f.ledger.Append(f.Context(), f.epoch, parent, all[len(all)-1]))
	}
	f.wantJournal(all...)
	for _, c := range []struct {
		from           batch.TxID
		maxBytes, want int
	}{{1, 1, 1}, {3, 100, 1}, {3, 101, 2}, {8, 300, 3}, {10, 1000, 3}, {13, 1000, 0}, {0, 1000, 0}} {
		got := f.entries(c.from, c.maxBytes)
		if len(got) != c.want || len(got) > 0 && got[0].Commit.TxID != c.from {
			f.Errorf("Entries(%d, %d) gave %.8v, want %d entries from that txid on", c.from, c.maxBytes, got, c.want)
		}
	}
}

func entriesOfAnySize(f *fixture) {
	var all []state.Entry
	for _, size := range []int{0, 1, 32 << 10, 9<<20 + 1, 0, 64 << 10} {
		parent := f.head().Commit
		all = append(all, state.Entry{Commit: entryAfter(parent).Commit, Data: noise(size)})
		f.ok(f.ledger.Append(f.Context(), f.epoch, parent, all[len(all)-1]))
	}
	f.wantJournal(all...)
	f.ok(f.ledger.Fold(f.Context(), f.epoch, f.piece(counts, nil)))
	f.ok(f.ledger.Trim(f.Context(), f.epoch, all[3].Commit))
	f.wantJournal(all[4:]...)
}

func trimNeedsAFoldedCommit(f *fixture) {
	trim := func(through batch.Commit) func() error {
		return func() error { return f.ledger.Trim(f.Context(), f.epoch, through) }
	}
	first := f.commit()
	second := f.put(counts, rows{"a": []byte("1")})
	third := f.commit()
	f.refused(state.ErrDiverged, "a trim of an unfolded commit", trim(third))
	f.ok(f.ledger.Fold(f.Context(), f.epoch, state.Piece{After: f.head().Fold, Through: third}))
	f.refused(state.ErrDiverged, "a trim of a commit that is partly folded", trim(third))
	f.refused(state.ErrDiverged, "a trim of another history", trim(divergent(second)))

	want := f.head()
	want.Trimmed = second.TxID
	f.ok(trim(second)())
	f.wantHead(want)
	f.wantJournal(entryAfter(second))
	if got := f.entries(second.TxID, 1<<20); len(got) > 0 {
		f.Fatalf("Entries from a trimmed txid gave %v, want nothing", got)
	}
	f.refused(state.ErrDiverged, "a trim of a commit that is gone", trim(first))

	// The head still knows the last commit when the journal is empty.
	f.ok(f.ledger.Fold(f.Context(), f.epoch, f.piece(counts, nil)))
	f.trimAll()
	f.wantJournal()
	f.commit()
	f.wantJournal(entryAfter(third))
	f.wantTable(counts, rows{"a": []byte("1")})
}

func (f *fixture) wantMarks(want map[string]batch.Commit) {
	f.Helper()
	if got := f.head().Marks; !maps.Equal(got, want) {
		f.Fatalf("the marks are %v, want %v", got, want)
	}
}

func marksOnlyAdvance(f *fixture) {
	mark := func(sink string, through batch.Commit) func() error {
		return func() error { return f.ledger.Mark(f.Context(), f.epoch, sink, through) }
	}
	first := f.commit()
	second := f.commit()
	third := f.put(counts, nil)
	f.ok(mark("a", second)())
	f.ok(mark("b", first)())
	f.refused(state.ErrDiverged, "a mark that goes back", mark("a", first))
	f.refused(state.ErrDiverged, "a mark of another history", mark("a", divergent(third)))
	f.refused(state.ErrDiverged, "a mark past the last commit", mark("a", entryAfter(third).Commit))
	f.ok(mark("a", third)())
	f.trimAll()
	f.refused(state.ErrDiverged, "a mark of a trimmed commit", mark("b", second))
	f.wantMarks(map[string]batch.Commit{"a": third, "b": first})
}
