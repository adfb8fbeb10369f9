package state

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tine/tine/batch"
)

// Backup writes all that a topology has stored, as of one commit: its tables,
// positions, and the output that sinks have yet to get. It works while the
// topology runs, in this process or another, and takes no epoch.
//
// Commits and folds go on, so the tables are copied while they change. But the
// journal is not trimmed meanwhile, and is copied last, and it overlays whatever
// has changed.
func Backup(ctx context.Context, store Store, topology string, w io.Writer) (BackupInfo, error) {
	b, release, err := beginBackup(ctx, store.Ledger(topology), w)
	if err != nil {
		return BackupInfo{}, err
	}
	defer release()
	catalog, err := ReadCatalog(b.first)
	switch {
	case err != nil:
		return BackupInfo{}, err
	case catalog.Unfinished:
		return BackupInfo{}, errUnfinished
	case len(b.first.Catalog) == 0:
		return BackupInfo{}, batch.Errorf(batch.ErrInvalid, "%s holds nothing of topology %q", store, topology)
	}
	for _, name := range catalog.Names(Events) {
		b.inboxes[name] = &inboxCopy{}
	}
	for _, table := range catalog.stored() {
		if err := b.copyTable(ctx, table); err != nil {
			return BackupInfo{}, err
		}
	}
	if err := b.readJournal(ctx, b.copyEntry); err != nil {
		return BackupInfo{}, err
	}
	for _, name := range catalog.Names(Events) {
		if err := b.finishInbox(ctx, name); err != nil {
			return BackupInfo{}, err
		}
	}
	if err := b.checkEnd(ctx); err != nil {
		return BackupInfo{}, err
	}
	catalog.Paused = false // It says nothing of the data.
	info := BackupInfo{Topology: topology, Store: store.String(), Taken: time.Now().UTC().Truncate(time.Second), Commit: b.last.Commit}
	writeJSON(b.out, lastFrame, manifest{BackupInfo: info, Trimmed: b.first.Trimmed, Marks: b.last.Marks, Catalog: catalog})
	return info, cmp.Or(b.out.err, b.out.Close(), ctx.Err())
}

// ScanLive is [Scan] of some tables in turn, all as of one commit, for a ledger that another process is folding. It
// reads them as [Backup] does, and keeps them in spool, an empty file, until it has the overlay.
func ScanLive(ctx context.Context, ledger Ledger, spool io.ReadWriteSeeker, scans ...TableScan) error {
	b, release, err := beginBackup(ctx, ledger, spool)
	if err != nil {
		return err
	}
	wanted := map[TableID]bool{}
	for i := 0; i < len(scans) && err == nil; i++ {
		wanted[scans[i].Table] = true
		err = b.copyTable(ctx, scans[i].Table)
	}
	overlay := newOverlay()
	if err == nil {
		err = b.readJournal(ctx, func(e Entry, changes []Change) {
			overlay.addAll(changes, func(t TableID) bool { return wanted[t] && e.Commit.TxID > b.first.Fold.Done })
		})
	}
	if err == nil {
		err = b.checkEnd(ctx)
	}
	release()
	writeJSON(b.out, lastFrame, manifest{})
	err = cmp.Or(err, b.out.err, b.out.Close())
	for i := 0; i < len(scans) && err == nil; i++ {
		err = overlay.scan(scans[i].Table, spooled(spool, scans[i].Table), scans[i].Visit)
	}
	return err
}

// TableScan is a table, and the function that gets its rows.
type TableScan struct {
	Table TableID
	Visit func(key, value []byte) error
}

// spooled returns a scan of one table in an archive.
func spooled(archive io.ReadSeeker, table TableID) func(visit func(key, value []byte) error) error {
	return func(visit func(key, value []byte) error) error {
		if _, err := archive.Seek(0, io.SeekStart); err != nil {
			return err
		}
		_, err := readArchive(archive, archiveVisitor{rows: func(of TableID, rows Rows) error {
			if of != table {
				return nil
			}
			return rows.Visit(visit)
		}})
		return err
	}
}

func beginBackup(ctx context.Context, ledger Ledger, w io.Writer) (b *backup, release func(), err error) {
	if release, err = hold(ctx, ledger); err != nil {
		return nil, nil, err
	}
	head, err := ledger.Head(ctx)
	if catalog, _ := ReadCatalog(head); catalog.Moving != nil {
		err = errMoving
	}
	if err == nil {
		err = groupsTogether(ctx, ledger, head)
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	return &backup{
		ledger:  ledger,
		out:     newArchiveWriter(w),
		first:   head,
		last:    head,
		seen:    map[batch.TxID]batch.Commit{},
		inboxes: map[string]*inboxCopy{},
	}, release, nil
}

// holdTime is how long the hold of a process that has died lasts.
const holdTime = 15 * time.Second

// hold keeps a journal from being trimmed until it is released, or ctx ends.
func hold(ctx context.Context, ledger Ledger) (release func(), err error) {
	holder := rand.Uint64()
	if err := ledger.Hold(ctx, holder, holdTime); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for d := holdTime; d > 0; {
			select {
			case <-time.After(holdTime / 5):
			case <-ctx.Done():
				d = 0
			}
			_ = ledger.Hold(context.WithoutCancel(ctx), holder, d) // If the hold lapses, the backup notices the trim.
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}, nil
}

var errChangedDuringBackup = batch.Errorf(batch.ErrTransient,
	"the topology was altered, or its store went back in time, during the backup: take it again")

type backup struct {
	ledger      Ledger
	out         *archiveWriter
	first, last Head
	// seen has the last commit after each page. The journal must have them all, or
	// the pages are of another history.
	seen    map[batch.TxID]batch.Commit
	inboxes map[string]*inboxCopy
}

func (b *backup) copyTable(ctx context.Context, table TableID) error {
	writeJSON(b.out, tableFrame, table)
	page, err := b.readPage(ctx, table, []byte{})
	for more := true; more && err == nil && b.out.err == nil; {
		rows := page.Rows
		more = page.Next != nil
		var reading sync.WaitGroup
		if more { // The next page is read while this one is compressed.
			reading.Go(func() { page, err = b.readPage(ctx, table, page.Next) })
		}
		b.out.frame(rowsFrame, rows)
		reading.Wait()
	}
	return cmp.Or(b.out.err, err)
}

func (b *backup) readPage(ctx context.Context, table TableID, from []byte) (Page, error) {
	for {
		page, err := b.ledger.Scan(ctx, table, from, scanRows)
		if err != nil {
			return Page{}, err
		}
		head, err := b.ledger.Head(ctx)
		if err != nil {
			return Page{}, err
		}
		// The rows of entries that were folded at the start must be in the page, since they are not copied from the journal.
		if !b.follows(head) || head.Trimmed != b.first.Trimmed || page.Fold.Done < b.first.Fold.Done || page.Fold.Begun > head.Commit.TxID {
			return Page{}, errChangedDuringBackup
		}
		// If a recovery came in between, a page that is newer than the previous head may be of lost commits. Read
		// it again.
		trusted := head.Epoch == b.last.Epoch || page.Fold.Begun <= b.last.Commit.TxID
		b.seen[b.last.Commit.TxID] = b.last.Commit
		b.last = head
		if trusted {
			if table.Kind == Events && b.inboxes[table.Name] != nil {
				page = b.inboxes[table.Name].takePage(page)
			}
			return page, nil
		}
	}
}

// follows reports whether a head may have come from the last by commits, folds and appends alone.
func (b *backup) follows(head Head) bool {
	for inbox, puts := range b.last.Puts {
		if head.Puts[inbox] < puts {
			return false
		}
	}
	return (head.Commit == b.last.Commit || head.Commit.TxID > b.last.Commit.TxID) && bytes.Equal(head.Catalog, b.first.Catalog)
}

// checkEnd follows the last read. It fails if any server has been altered, or has gone back, while the reads went on.
func (b *backup) checkEnd(ctx context.Context) error {
	head, err := b.ledger.Head(ctx)
	if err != nil {
		return err
	}
	if !b.follows(head) {
		return errChangedDuringBackup
	}
	return groupsTogether(ctx, b.ledger, head)
}

// copyEntry keeps only the output of an entry that was folded before the backup began. Its rows are in the tables, and may
// have been migrated since.
func (b *backup) copyEntry(e Entry, changes []Change) {
	if e.Commit.TxID <= b.first.Fold.Done {
		changes = slices.DeleteFunc(changes, func(c Change) bool { return c.Table.Kind != Output })
		e = NewEntry(nil, e.Commit, changes)
	}
	b.out.frame(entryFrame, e.Data)
	for _, c := range changes {
		if inbox := b.inboxes[c.Table.Name]; inbox != nil && c.Table.Kind == Positions {
			inbox.notePositions(c.Rows)
		}
	}
}

func (b *backup) readJournal(ctx context.Context, visit func(Entry, []Change)) error {
	err := ReadJournal(ctx, b.ledger, b.first.Trimmed, b.last.Commit, func(e Entry, changes []Change) {
		if seen, ok := b.seen[e.Commit.TxID]; ok && seen != e.Commit {
			b.out.err = errChangedDuringBackup
		}
		visit(e, changes)
	})
	if errors.Is(err, ErrDiverged) {
		return errChangedDuringBackup
	}
	return cmp.Or(err, b.out.err)
}
