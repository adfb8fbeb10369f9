package storetest

import (
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

func resetLeavesOnlyTheCatalog(f *fixture) {
	for _, w := range everyWrite(f) {
		f.ok(w.send(f.epoch))
	}
	f.put(lines, rows{"a": []byte("1")})
	base := batch.Commit{TxID: 1, ID: 99}
	old := f.epoch
	before := f.head()
	marks := map[string]batch.Commit{"new": base}
	reset := func() error { return f.ledger.Reset(f.Context(), old, base, marks) }
	f.ok(reset())
	f.reopen()

	f.epoch.Count++
	f.wantHead(state.Head{
		Epoch: f.epoch, Commit: base, Fold: state.Cursor{Done: 1, Begun: 1, ID: base.ID, Pieces: before.Fold.Pieces},
		Trimmed: 1, Marks: marks, Catalog: before.Catalog,
	})
	f.wantJournal()
	f.wantTable(lines, rows{"a": nil})
	f.put(counts, rows{"b": []byte("2")})
	f.resent("a reset", reset)
	f.wantTable(counts, rows{"a": nil, "b": []byte("2")})
	f.wantJournal(entryAfter(base))
	f.fence(token + 1)
	f.refused(batch.ErrFenced, "a reset", reset)
}

func holdsStopOnlyTrims(f *fixture) {
	other := f.store.Ledger("other")
	f.ok(other.Hold(f.Context(), 1, time.Hour))
	f.put(counts, nil)
	f.trimAll()
	for _, holder := range []uint64{1, token} {
		f.ok(f.ledger.Hold(f.Context(), holder, time.Hour))
	}
	f.fence(token + 1)
	last := f.put(counts, rows{"a": []byte("1")})
	for _, holder := range []uint64{token, 1} {
		f.refused(state.ErrHeld, "a trim", func() error { return f.ledger.Trim(f.Context(), f.epoch, last) })
		f.ok(f.ledger.Hold(f.Context(), holder, 0))
	}
	f.trimAll()
}
