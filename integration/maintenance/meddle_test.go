package maintenance

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/maintenance"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident/tridenttest"
)

// meddled is a store on which something happens between two calls.
type meddled struct {
	state.Store
	// losesAlter has it confirm the next Alter, and forget it.
	losesAlter bool
	// beforeFence runs before each Fence, until it reports that it is done.
	beforeFence func() (done bool)
}

func (s *meddled) Ledger(name string) state.Ledger { return meddledLedger{s.Store.Ledger(name), s} }

type meddledLedger struct {
	state.Ledger
	store *meddled
}

func (l meddledLedger) Alter(ctx context.Context, epoch batch.Epoch, catalog []byte, moves []state.Move) error {
	if l.store.losesAlter {
		l.store.losesAlter = false
		return nil
	}
	return l.Ledger.Alter(ctx, epoch, catalog, moves)
}

func (l meddledLedger) Fence(ctx context.Context, token uint64) (state.Head, error) {
	if l.store.beforeFence != nil && l.store.beforeFence() {
		l.store.beforeFence = nil
	}
	return l.Ledger.Fence(ctx, token)
}

func headOf(t *testing.T, store state.Store) state.Head {
	return succeeds[state.Head](t)(store.Ledger("test").Head(t.Context()))
}

func catalogOf(t *testing.T, store state.Store) state.Catalog {
	return succeeds[state.Catalog](t)(state.ReadCatalog(headOf(t, store)))
}

func TestNothingIsCommittedToTablesThatTheCatalogHasLost(t *testing.T) {
	store := fileStore(t)
	run(t, newBills(tridenttest.NewFeed(customers(1)...), 1).Topology, &meddled{Store: store, losesAlter: true})
	must(t, catalogOf(t, store).Has(state.TableID{Kind: state.Values, Name: "sums"}))
}

func TestARestoreEmptiesNothingIfTheStoreForgetsThatItHasBegun(t *testing.T) {
	store, feed := fileStore(t), tridenttest.NewFeed(customers(1)...)
	run(t, newBills(feed, 1).Topology, store).crash()
	var backup bytes.Buffer
	succeeds[state.BackupInfo](t)(state.Backup(t.Context(), store, "test", &backup))
	feed.Add(customers(1)...)
	run(t, newBills(feed, 1).Topology, store).crash()
	before := headOf(t, store).Commit

	forgets := &meddled{Store: store, losesAlter: true}
	_, err := state.Restore(t.Context(), forgets, "test", bytes.NewReader(backup.Bytes()), state.RestoreOptions{Overwrite: true})
	failsWith(t, err, state.ErrDiverged, "run it again")
	equal(t, headOf(t, store).Commit, before)
}

func TestAMigrationDoesNotUndoACommandThatComesBetweenItsEpochs(t *testing.T) {
	store, feed := fileStore(t), tridenttest.NewFeed(customers(1)...)
	run(t, newBills(feed, 1).Topology, store).crash()
	pauses := &meddled{Store: store, beforeFence: func() bool {
		return len(catalogOf(t, store).Migrating) > 0 && journal.Pause(t.Context(), store.Ledger("test"), 99, true) == nil
	}}
	succeeds[running](t)(tryRun(t, newBills(feed, 2).Topology, pauses))
	equal(t, catalogOf(t, store).Tables["sums"].Version, 2)
	equal(t, catalogOf(t, store).Paused, true)
}

func TestARenameSeesAnErasureThatBeginsJustBeforeIt(t *testing.T) {
	store := fileStore(t)
	run(t, newBills(tridenttest.NewFeed(customers(1)...), 1).Topology, store).crash()
	erases := &meddled{Store: store, beforeFence: func() bool { return eraseStopped(t, store, query.Erasure{Table: "sums", Key: "customer 0"}) }}
	rename := state.Move{From: state.TableID{Kind: state.Values, Name: "sums"}, To: "totals"}
	failsWith(t, journal.Alter(t.Context(), erases.Ledger("test"), 99, rename), batch.ErrInvalid, "has yet to finish")
}

// unfoldable is a store whose groups take no piece. They answer with err, which may be nil.
type unfoldable struct {
	state.Store
	err error
}

func (s unfoldable) Ledger(name string) state.Ledger {
	return wrapGroups(s.Store.Ledger(name), func(group state.Group) state.Group { return unfoldableGroup{group, s.err} })
}

type unfoldableGroup struct {
	state.Group
	err error
}

func (g unfoldableGroup) Fold(context.Context, batch.Epoch, state.Piece) error { return g.err }

func TestAMigrationReportsAGroupThatIsDamaged(t *testing.T) {
	t.Parallel()
	store, feed := groupedStores(t, 2)(t), tridenttest.NewFeed(customers(2)...)
	run(t, newBills(feed, 1).Topology, store).crash()
	_, err := tryRun(t, newBills(feed, 2).Topology, unfoldable{store, batch.Mark(batch.ErrCorrupt, errors.New("a table is gone"))})
	failsWith(t, err, batch.ErrCorrupt, "a table is gone")
}

func TestAnErasureCommitsNothingOnAFoldThatAGroupHasLost(t *testing.T) {
	t.Parallel()
	store := groupedStores(t, 2)(t)
	run(t, visits(tridenttest.NewFeed(customers(2)...), itself, nil), store).crash()
	ledger := store.Ledger("test")
	head := succeeds[state.Head](t)(ledger.Fence(t.Context(), 99))
	unfolded := succeeds[batch.Commit](t)(state.CommitAlone(t.Context(), ledger, head, nil))

	keys := succeeds[maintenance.Erasure](t)(maintenance.ParseErasure(catalogOf(t, store), query.Erasure{Table: "visits", Key: "customer 0"}))
	_, _, err := maintenance.EraseStopped(t.Context(), unfoldable{Store: store}.Ledger("test"), keys)
	failsWith(t, err, state.ErrDiverged, "")
	equal(t, headOf(t, store).Commit, unfolded)
}
