package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

// ErrExists means that a restore would overwrite a topology.
var ErrExists = batch.Mark(batch.ErrInvalid, errors.New("the topology exists"))

// RestoreOptions says how a [Restore] treats a topology that the store has already.
type RestoreOptions struct {
	// Overwrite replaces it, and stops it if it is running. Without, the error is [ErrExists].
	Overwrite bool
	// Recall, such as file.Recall, gets a source's restored positions and those that the
	// replaced topology had reached. It returns the positions to change, so that the source
	// notices if the input between is gone. For a source of another kind, it fails with [batch.ErrMismatch].
	Recall func(positions, reached map[string][]byte) (changed map[string][]byte, err error)
}

// Restore loads a backup as a topology of any name, in any store. The topology then
// reads its sources again from the backup's txid. If it replaces one whose inboxes go on from those of the
// backup, their later events are kept, and read again too. [PreviewRestore] says what is discarded.
//
// It checks the whole backup before it changes anything. After an interruption
// nothing runs under that name until a restore or a [Reset] has finished.
func Restore(ctx context.Context, store Store, topology string, backup io.ReadSeeker, o RestoreOptions) (BackupInfo, error) {
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return BackupInfo{}, err
	}
	m, err := inspect(backup)
	if err := cmp.Or(err, batch.CheckName("topology", topology)); err != nil {
		return BackupInfo{}, err
	}
	r := &restore{ledger: store.Ledger(topology), backedUp: m.inboxes}
	allowed := func(head Head, err error) error {
		if catalog, _ := ReadCatalog(head); err == nil && !o.Overwrite && len(head.Catalog) > 0 && !catalog.Unfinished {
			return batch.Errorf(ErrExists, "%s has a topology %q already, at txid %d", store, topology, head.Commit.TxID)
		}
		r.head = head
		return err
	}
	if err := allowed(r.open(ctx)); err != nil { // Check before fencing, so that a refusal stops nothing.
		return BackupInfo{}, err
	}
	if m.mayBeRenamed(r.head) { // That is a refusal too.
		if _, _, err := chooseInboxes(ctx, r.ledger, r.head, m, m.Topology == topology); err != nil {
			return BackupInfo{}, err
		}
	}
	if err := allowed(r.fence(ctx)); err != nil {
		return BackupInfo{}, err
	}
	if r.kept, _, err = chooseInboxes(ctx, r.ledger, r.head, m, m.Topology == topology); err != nil {
		return BackupInfo{}, err
	}
	if err := r.replace(ctx, backup, m, o); err != nil {
		return BackupInfo{}, fmt.Errorf("the restore has not finished, so run it again before you start topology %q: %w", topology, err)
	}
	return m.BackupInfo, nil
}

// Reset deletes all that a topology has stored, so that it starts from nothing. One
// that is running stops.
func Reset(ctx context.Context, store Store, topology string) (err error) {
	r := &restore{ledger: store.Ledger(topology)}
	if _, err := r.open(ctx); err != nil {
		return err
	}
	if r.head, err = r.fence(ctx); err != nil {
		return err
	}
	if err := r.wipe(ctx, batch.Commit{}, nil); err != nil {
		return err
	}
	return r.ledger.Alter(ctx, r.head.Epoch, nil, nil)
}

type restore struct {
	ledger  Ledger
	head    Head
	reached map[string]map[string][]byte // By source.
	// kept has the inboxes that stay as they are, and backedUp those of the backup.
	kept     map[string]keptInbox
	backedUp inboxSummaries
	// regrouped, if set, is to replace ledger, which has another number of groups.
	regrouped Ledger

	// The piece that is being gathered.
	table       TableID
	shards      [batch.Shards]Rows
	rows, bytes int
	last        []byte // The last key added. A key that is not above it, as in the late part of an inbox, begins a new piece.

	// storing writes the piece before, whose rows are in stored.
	storing errgroup.Group
	stored  [batch.Shards]Rows
}

// open reads the head of the topology that is to be replaced, whatever its number of groups.
func (r *restore) open(ctx context.Context) (Head, error) {
	head, err := r.ledger.Head(ctx)
	if other, ok := errors.AsType[*GroupsError](err); ok {
		r.regrouped = r.ledger
		r.ledger = other.Stored
		return r.ledger.Head(ctx)
	}
	return head, err
}

func (r *restore) fence(ctx context.Context) (Head, error) {
	head, err := r.ledger.Fence(ctx, rand.Uint64())
	if errors.Is(err, errGroupsDamaged) {
		return head, nil
	}
	return head, err
}

func (r *restore) refence(ctx context.Context) (err error) {
	r.head, err = Refence(ctx, r.ledger, r.head)
	return err
}

func (r *restore) regroup(ctx context.Context) (err error) {
	if r.regrouped == nil {
		return nil
	}
	if err := r.wipe(ctx, batch.Commit{}, nil); err != nil {
		return err
	}
	r.ledger = r.regrouped
	r.head, err = r.fence(ctx)
	return err
}

func (r *restore) replace(ctx context.Context, backup io.ReadSeeker, m manifest, o RestoreOptions) error {
	if o.Recall != nil {
		if err := r.noteReached(ctx); err != nil {
			return err
		}
	}
	if err := r.regroup(ctx); err != nil {
		return err
	}
	// Rows are loaded as pieces of a fold, which needs its commit in the journal.
	if err := r.wipe(ctx, batch.Commit{TxID: min(m.Trimmed, max(m.Commit.TxID, 1)-1)}, m.Marks); err != nil {
		return err
	}
	// A root that goes back to before the restore must not take groups that are half loaded for its own.
	if _, err := stampGroups(ctx, r.ledger, r.head.Epoch); err != nil {
		return err
	}
	if err := r.load(ctx, backup, m); err != nil {
		return err
	}
	if err := r.recall(ctx, m.Catalog.Sources, o); err != nil {
		return err
	}
	if err := Fold(ctx, r.ledger, r.head, Pace{}, func(at Cursor) { r.head.Fold = at }); err != nil {
		return err
	}
	if err := r.trim(ctx); err != nil {
		return err
	}
	if err := r.refence(ctx); err != nil {
		return err
	}
	stamp, err := stampGroups(ctx, r.ledger, r.head.Epoch)
	if err != nil {
		return err
	}
	m.Catalog.Stamp = stamp
	m.Catalog = r.withKeptInboxes(m.Catalog)
	return r.ledger.Alter(ctx, r.head.Epoch, m.Catalog.Encode(), nil)
}

// noteReached saves the source positions of the topology that is being replaced, as far as damage lets them be
// read.
func (r *restore) noteReached(ctx context.Context) error {
	catalog, _ := ReadCatalog(r.head)
	r.reached = map[string]map[string][]byte{}
	maps.Copy(r.reached, catalog.Reached)
	for _, source := range catalog.Sources {
		positions, err := ReadPositions(ctx, r.ledger, r.head, source)
		r.reached[source] = positions
		if err != nil && !batch.Permanent(err) {
			return err
		}
	}
	return nil
}

func (r *restore) recall(ctx context.Context, sources []string, o RestoreOptions) error {
	var changes []Change
	for _, source := range sources {
		if len(r.reached[source]) == 0 {
			continue
		}
		positions, err := ReadPositions(ctx, r.ledger, r.head, source)
		if err != nil {
			return err
		}
		changed, err := o.Recall(positions, r.reached[source])
		if err != nil && !errors.Is(err, batch.ErrMismatch) {
			return err
		}
		changes = append(changes, PositionChanges(source, changed)...)
	}
	if len(changes) == 0 {
		return nil
	}
	commit, err := CommitAlone(ctx, r.ledger, r.head, changes)
	r.head.Commit = commit
	return err
}

// trim drops the entries before the first whose output a sink has yet to get.
func (r *restore) trim(ctx context.Context) error {
	var delivered []batch.Commit
	owed := false
	err := ReadJournal(ctx, r.ledger, r.head.Trimmed, r.head.Commit, func(e Entry, changes []Change) {
		owed = owed || slices.ContainsFunc(changes, func(c Change) bool {
			return c.Table.Kind == Output && e.Commit.TxID > r.head.Marks[c.Table.Name].TxID
		})
		if !owed {
			delivered = append(delivered, e.Commit)
		}
	})
	for some := range slices.Chunk(delivered, 100) { // So that no one call holds up the store's other users.
		if err == nil {
			err = r.ledger.Trim(ctx, r.head.Epoch, some[len(some)-1])
		}
	}
	if errors.Is(err, ErrHeld) {
		return nil
	}
	return err
}

// withKeptInboxes gives a catalog the inboxes that are kept, with the types that their events have by now.
func (r *restore) withKeptInboxes(c Catalog) Catalog {
	for name, inbox := range r.kept {
		if c.Inboxes == nil {
			c.Inboxes = map[string]codec.Schema{}
		}
		c.Inboxes[name] = inbox.schema
		if !slices.Contains(c.Sources, name) {
			c.Sources = append(c.Sources, name)
		}
	}
	return c
}

// wipe leaves the ledger unfinished, and empty but for the inboxes that are kept.
func (r *restore) wipe(ctx context.Context, base batch.Commit, marks map[string]batch.Commit) error {
	unfinished := r.withKeptInboxes(Catalog{Unfinished: true, Reached: r.reached})
	r.head.Catalog = unfinished.Encode()
	if err := r.ledger.Alter(ctx, r.head.Epoch, r.head.Catalog, nil); err != nil {
		return err
	}
	if err := r.refence(ctx); err != nil {
		return err
	}
	var keep []TableID
	for name, inbox := range r.kept {
		keep = append(keep, TableID{Events, name})
		if inbox.indexed {
			keep = append(keep, TableID{IDs, name})
		}
	}
	if err := r.ledger.Reset(ctx, r.head.Epoch, base, marks, keep...); err != nil {
		return err
	}
	r.head.Reset(base, marks)
	return nil
}

func (r *restore) load(ctx context.Context, backup io.ReadSeeker, m manifest) error {
	pass := func(visit archiveVisitor) error {
		if _, err := backup.Seek(0, io.SeekStart); err != nil {
			return err
		}
		again, err := readArchive(backup, visit)
		if err == nil && again.Commit != m.Commit {
			return damagedBackup(errors.New("it changed while it was read"))
		}
		return err
	}
	commit := func(e Entry) error {
		parent := r.head.Commit
		r.head.Commit = e.Commit
		return r.ledger.Append(ctx, r.head.Epoch, parent, e)
	}
	var err error
	switch {
	case m.Trimmed == m.Commit.TxID && m.Trimmed > 0:
		err = commit(NewEntry(nil, m.Commit, nil))
	case len(m.entries) > 0:
		for i := 0; i < len(m.entries) && err == nil; i++ {
			err = commit(m.entries[i])
		}
		clear(m.entries)
	default:
		err = pass(archiveVisitor{rows: func(TableID, Rows) error { return nil }, entry: commit})
	}
	if err == nil {
		err = pass(archiveVisitor{
			rows:  func(table TableID, rows Rows) error { return r.add(ctx, table, rows) },
			entry: func(Entry) error { return nil },
		})
	}
	if err == nil {
		err = r.flush(ctx)
	}
	return cmp.Or(err, r.storing.Wait())
}

// loadBytes is the size of a piece that goes to a file. Each piece costs a sync, and rewrites a page of every shard.
const loadBytes = 8 << 20

func (r *restore) add(ctx context.Context, table TableID, rows Rows) error {
	traits := r.ledger.Traits()
	maxRows, maxBytes := traits.PieceRows, loadBytes
	if traits.Shared {
		maxBytes = awaitedBytes // A larger call would hold up the server's other users.
	}
	inbox, isKept := r.kept[table.Name]
	for key, value := range rows.All() {
		if isKept && (table.Kind == Events || table.Kind == IDs) && !inbox.lacks(table, key, r.backedUp.of(table.Name).done) {
			continue
		}
		if table != r.table || r.rows == maxRows || r.bytes >= maxBytes || string(key) <= string(r.last) {
			if err := r.flush(ctx); err != nil {
				return err
			}
		}
		r.shards[batch.ShardOf(key)].Put(key, value)
		r.last = append(r.last[:0], key...)
		r.table = table
		r.rows++
		r.bytes += len(key) + len(value)
	}
	return nil
}

// flush begins to store the piece that has been gathered, once the one before is stored.
func (r *restore) flush(ctx context.Context) error {
	if err := r.storing.Wait(); err != nil {
		return err
	}
	piece := Piece{After: r.head.Fold, Through: r.head.Commit, Loads: true}
	for shard, rows := range r.shards {
		if len(rows) > 0 {
			piece.Changes = append(piece.Changes, Change{Table: r.table, Shard: batch.Shard(shard), Rows: rows})
			r.shards[shard], r.stored[shard] = r.stored[shard][:0], rows
		}
	}
	r.rows, r.bytes = 0, 0
	epoch := r.head.Epoch
	switch {
	case r.table.Kind == Events || r.table.Kind == IDs:
		on := Basis{Inbox: r.table.Name, Puts: r.head.Puts[r.table.Name]}
		r.storing.Go(func() error { return r.ledger.Put(ctx, epoch, on, piece.Changes) })
		return r.head.Put(on)
	case piece.Through.TxID == 0:
		return nil
	}
	r.head.Fold = piece.Next()
	r.storing.Go(func() error { return r.ledger.Fold(ctx, epoch, piece) })
	return nil
}
