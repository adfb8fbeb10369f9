package storetest

import (
	"errors"
	"slices"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

type write struct {
	what string
	send func(batch.Epoch) error
}

// everyWrite returns a write of each kind. All their conditions hold now, and
// go on holding if they are sent in order, so only an epoch can get one refused.
func everyWrite(f *fixture) []write {
	f.Helper()
	folded := f.put(counts, rows{"a": []byte("1")})
	last := f.commit()
	ctx := f.Context()
	piece := f.piece(counts, rows{"a": []byte("2")})
	return []write{
		{"a commit", func(e batch.Epoch) error { return f.ledger.Append(ctx, e, last, entryAfter(last)) }},
		{"a fold", func(e batch.Epoch) error { return f.ledger.Fold(ctx, e, piece) }},
		{"a put", func(e batch.Epoch) error {
			return f.ledger.Put(ctx, e, state.Basis{Inbox: inbox.Name}, changes(inbox, rows{"a": []byte("1")}))
		}},
		{"a mark", func(e batch.Epoch) error { return f.ledger.Mark(ctx, e, "out", last) }},
		{"a trim", func(e batch.Epoch) error { return f.ledger.Trim(ctx, e, folded) }},
		{"an alter", func(e batch.Epoch) error { return f.ledger.Alter(ctx, e, []byte("catalog"), nil) }},
	}
}

func (f *fixture) wantTopologies(want ...string) {
	f.Helper()
	got, err := f.store.Topologies(f.Context())
	f.ok(err)
	if !slices.Equal(got, want) {
		f.Fatalf("the topologies are %q, want %q", got, want)
	}
}

func unknownTopologyIsEmpty(f *fixture) {
	writes := everyWrite(f)
	f.ledger = f.store.Ledger("unknown")
	f.wantHead(state.Head{})
	f.wantJournal()
	f.wantTable(counts, rows{"a": nil})
	// This is how a store that has lost everything looks to a writer: not a rival writer, but a reason to recover.
	for _, w := range writes {
		f.refused(state.ErrDiverged, w.what, func() error { return w.send(f.epoch) })
	}
	f.wantTopologies("main")
}

func fenceChangesOnlyTheEpoch(f *fixture) {
	f.wantHead(state.Head{Epoch: batch.Epoch{Count: 1, Token: token}})
	for _, w := range everyWrite(f) {
		f.ok(w.send(f.epoch))
	}
	want := f.head()
	for _, token := range []uint64{token, 7} {
		want.Epoch = batch.Epoch{Count: want.Epoch.Count + 1, Token: token}
		f.wantHead(f.fence(token))
		f.wantHead(want)
	}
}

func replacedWriterIsFenced(f *fixture) {
	writes := everyWrite(f)
	paused := f.epoch
	f.fence(token + 1)
	for _, w := range writes {
		f.refused(batch.ErrFenced, w.what+" before the new writer's", func() error { return w.send(paused) })
		f.ok(w.send(f.epoch))
		f.refused(batch.ErrFenced, w.what+" after the new writer's", func() error { return w.send(paused) })
	}
	f.put(counts, nil)
	f.trimAll()
	f.refused(batch.ErrFenced, "a move", func() error {
		return f.ledger.Alter(f.Context(), paused, nil, []state.Move{{From: counts}})
	})
}

func epochsAreComparedWhole(f *fixture) {
	writes := everyWrite(f)
	count := f.fence(token).Epoch.Count
	for _, c := range []struct {
		whose string
		epoch batch.Epoch
		want  error
	}{
		{"the writer's own last epoch", batch.Epoch{Count: count - 1, Token: token}, state.ErrDiverged},
		{"another writer with the same count", batch.Epoch{Count: count, Token: token + 1}, batch.ErrFenced},
		{"an epoch that the store has lost", batch.Epoch{Count: count + 1, Token: token}, state.ErrDiverged},
		{"another writer's epoch that the store has lost", batch.Epoch{Count: count + 1, Token: token + 1}, state.ErrDiverged},
		{"no epoch", batch.Epoch{}, batch.ErrFenced},
	} {
		for _, w := range writes {
			f.refused(c.want, w.what+" under "+c.whose, func() error { return w.send(c.epoch) })
		}
	}
}

func resentWritesApplyOnce(f *fixture) {
	writes := everyWrite(f)
	for _, w := range writes {
		f.ok(w.send(f.epoch))
		f.resent(w.what, func() error { return w.send(f.epoch) })
	}
	// A copy may also arrive after later writes.
	newer := f.put(counts, rows{"a": []byte("3")})
	f.ok(f.ledger.Mark(f.Context(), f.epoch, "out", newer))
	for range 2 {
		for _, w := range writes {
			f.resent(w.what, func() error { return w.send(f.epoch) })
		}
		f.put(counts, nil)
		f.trimAll()
	}
}

func racingWritersHaveOneWinner(f *fixture) {
	const writers = 8
	var group sync.WaitGroup
	var errs [writers]error
	var entries [writers]state.Entry
	for i := range writers {
		entries[i] = state.Entry{Commit: batch.Commit{TxID: 1, ID: uint64(i)}, Data: []byte{byte(i)}}
		group.Go(func() { errs[i] = f.ledger.Append(f.Context(), f.epoch, batch.Commit{}, entries[i]) })
	}
	group.Wait()
	var won []state.Entry
	for i, err := range errs {
		if !errors.Is(err, state.ErrDiverged) {
			f.ok(err)
			won = append(won, entries[i])
		}
	}
	if len(won) != 1 {
		f.Fatalf("%d commits on one parent were taken", len(won))
	}
	f.wantJournal(won...)

	var heads [writers]state.Head
	for i := range writers {
		group.Go(func() { heads[i], errs[i] = f.ledger.Fence(f.Context(), uint64(i)) })
	}
	group.Wait()
	f.ok(errors.Join(errs[:]...))
	seen := map[uint64]bool{f.epoch.Count: true}
	for _, head := range heads {
		if seen[head.Epoch.Count] {
			f.Fatalf("epoch %d was handed out twice", head.Epoch.Count)
		}
		seen[head.Epoch.Count] = true
	}
}

func topologiesAreIsolated(f *fixture) {
	writes := everyWrite(f)
	epoch := f.epoch
	before := f.contents()
	for _, name := range []string{"main.counts", "mai", "Main"} {
		f.use(name)
		f.wantHead(state.Head{Epoch: epoch})
		f.wantTable(counts, rows{"a": nil})
		f.ok(f.ledger.Mark(f.Context(), f.epoch, "out", f.put(counts, rows{"a": []byte(name)})))
		f.trimAll()
		f.ok(f.ledger.Alter(f.Context(), f.epoch, []byte(name), []state.Move{{From: counts}}))
		f.fence(token + 1)
	}
	f.wantTopologies("Main", "mai", "main", "main.counts")
	f.ledger = f.store.Ledger("main")
	if f.contents() != before {
		f.Fatalf("other topologies changed this one from\n%s\nto\n%s", before, f.contents())
	}
	for _, w := range writes {
		f.ok(w.send(epoch))
	}
}

func writesSurviveReopening(f *fixture) {
	for _, w := range everyWrite(f) {
		f.ok(w.send(f.epoch))
		before := f.contents()
		f.reopen()
		if f.contents() != before {
			f.Fatalf("after %s, reopening changed the ledger from\n%s\nto\n%s", w.what, before, f.contents())
		}
	}
	f.wantTopologies("main")
}
