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

func resetKeepsWhatItIsToldTo(f *fixture) {
	ids := state.TableID{Kind: state.IDs, Name: inbox.Name}
	longer := state.TableID{Kind: inbox.Kind, Name: inbox.Name + "2"}
	many := numbered("key ", 500)
	for puts, table := range []state.TableID{inbox, ids, longer} {
		f.ok(f.ledger.Put(f.Context(), f.epoch, state.Basis{Inbox: inbox.Name, Puts: uint64(puts)}, changes(table, many)))
	}
	f.put(counts, many)
	f.ok(f.ledger.Reset(f.Context(), f.epoch, batch.Commit{}, nil, inbox, ids))
	f.reopen()
	f.fence(token)
	f.put(counts, rows{"a": []byte("1")})
	f.wantTable(counts, rows{"a": []byte("1"), "key 1": nil})
	f.wantTable(inbox, many)
	f.wantTable(ids, many)
	f.wantTable(longer, rows{"key 1": nil})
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
