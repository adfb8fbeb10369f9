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
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// meddled is a store on which something happens between two calls.
type meddled struct {
	state.Store
	// losesAlter has it confirm the next Alter, and forget it.
	losesAlter bool
	// beforeFence runs before each Fence, until it reports that it is done.
	beforeFence func() (done bool)
	// full says whether it has no room for a commit.
	full func() bool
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

func (l meddledLedger) Append(ctx context.Context, epoch batch.Epoch, parent batch.Commit, entry state.Entry) error {
	if l.store.full != nil && l.store.full() {
		return state.ErrFull
	}
	return l.Ledger.Append(ctx, epoch, parent, entry)
}

func move(t *testing.T, store state.Store, table, to string) error {
	return journal.Alter(t.Context(), store.Ledger("test"), 99, state.Move{From: state.TableID{Kind: state.Values, Name: table}, To: to})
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
	failsWith(t, move(t, erases, "sums", "totals"), batch.ErrInvalid, "has yet to finish")
}

func TestAnErasureGoesOnAfterADrop(t *testing.T) {
	for dropped, nextStep := range map[string]string{"list": "lengths", "lengths": "sizes"} {
		store, feed := fileStore(t), tridenttest.NewFeed(event{Customer: "ada"}, event{Customer: "ada"})
		interruptErasure(t, store, feed)
		failsWith(t, move(t, store, "list", "other"), batch.ErrInvalid, "has yet to finish")
		must(t, move(t, store, dropped, ""))

		topology, _ := largeWithStep(feed, nextStep)
		must(t, run(t, topology, store).Close())
		progress := succeeds[*maintenance.Progress](t)(maintenance.ReadProgress(t.Context(), store.Ledger("test"), headOf(t, store)))
		equal(t, len(progress.Unfinished), 0)
		if places := mentions(t, store, "ada"); len(places) > 0 {
			t.Errorf("after a drop of %q, the key is still in %q", dropped, places)
		}
	}
}

// interruptErasure leaves the list of [large] half erased.
func interruptErasure(t *testing.T, store state.Store, feed *tridenttest.Feed[event]) {
	topology, _ := large(feed)
	run(t, topology, store).crash()
	before := headOf(t, store).Commit
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stopsEarly := &meddled{Store: store, beforeFence: func() bool {
		if headOf(t, store).Commit != before {
			cancel()
		}
		return false
	}}
	keys := succeeds[maintenance.Erasure](t)(maintenance.ParseErasure(catalogOf(t, store), query.Erasure{Table: "lengths", Key: "ada"}))
	_, _, err := maintenance.EraseStopped(ctx, stopsEarly.Ledger("test"), keys)
	failsWith(t, err, context.Canceled, "")
}

func TestTheOldProgramRunsOnAStoreThatAMigrationHasFilled(t *testing.T) {
	store, feed := fileStore(t), tridenttest.NewFeed(customers(2)...)
	old, failing := newBills(feed, 1), newBills(feed, 1)
	run(t, old.Topology, store).crash()
	trident.MigrateValues(failing.sums, 1, func(string, int64) (int64, error) { return 0, errors.New("a bug") })
	_, err := tryRun(t, failing.Topology, store)
	failsWith(t, err, batch.ErrMismatch, "a bug")

	feed.Add(customers(2)...)
	full := &meddled{Store: store, full: func() bool { return len(catalogOf(t, store).Migrating) > 0 }}
	old.want(run(t, old.Topology, full), 2, 2)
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
