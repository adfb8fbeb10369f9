package state

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
)

const scanRows = 8192

// Scan passes each row of a table to visit, as of the last commit of a head. It
// needs no epoch and no cache, and writes nothing. If a later fold gets in its
// way, it fails with [ErrOvertaken] or [ErrDiverged]. Rows come in key order.
func Scan(ctx context.Context, ledger Ledger, head Head, table TableID, visit func(key, value []byte) error) error {
	if !table.InGroups() {
		ledger, _ = Split(ledger)
	}
	overlay := newOverlay()
	err := ReadJournal(ctx, ledger, head.Fold.Done, head.Commit, func(_ Entry, changes []Change) {
		overlay.addAll(changes, func(t TableID) bool { return t == table })
	})
	if err != nil {
		return err
	}
	stored := func(visit func(key, value []byte) error) error { return scanFolded(ctx, ledger, head, table, visit) }
	return overlay.scan(table, stored, visit)
}

// scan merges a table's overlay into the rows that stored gives in key order.
func (o *overlay) scan(table TableID, stored func(visit func(key, value []byte) error) error, visit func(key, value []byte) error) error {
	var rows []Rows
	for shard := range batch.Shards {
		rows = append(rows, o.take(table, shard, &o.merger)...)
	}
	return sorted(rows).Over(stored, visit)
}

func scanFolded(ctx context.Context, ledger Ledger, head Head, table TableID, visit func(key, value []byte) error) error {
	for from := []byte(nil); ; {
		page, err := ledger.Scan(ctx, table, from, scanRows)
		if err != nil {
			return err
		}
		if err := page.Fold.Serves(head, head.Fold.Done, head.Commit.TxID); err != nil {
			return err
		}
		if table.InGroups() {
			if err := head.CheckTables(ctx, page.Fold, servers(ledger)...); err != nil {
				return err
			}
		}
		if err := page.Rows.Visit(visit); err != nil {
			return err
		}
		from = page.Next
		if from == nil {
			return nil
		}
	}
}

// HeadReader is a [Ledger], or a group of one.
type HeadReader interface {
	Head(context.Context) (Head, error)
}

// servers lists the root of a ledger, and its groups.
func servers(ledger Ledger) []HeadReader {
	root, groups := Split(ledger)
	all := []HeadReader{root}
	for _, group := range groups {
		all = append(all, group)
	}
	return all
}

// CheckTables returns [ErrDiverged] if rows that have just been read at a cursor may not be those of this head's tables.
//
// A rename, a migration or a restore replaces tables and leaves the cursor as it is. So if the store goes back to before
// one, the cursor does not show that, unless it is past the head's commit. The heads of the servers that were read do.
func (h Head) CheckTables(ctx context.Context, read Cursor, from ...HeadReader) error {
	if read.Done > h.Commit.TxID {
		return nil
	}
	var calls errgroup.Group
	calls.SetLimit(groupsAtOnce)
	for _, server := range from {
		calls.Go(func() error { return h.checkTablesOf(ctx, server) })
	}
	return calls.Wait()
}

func (h Head) checkTablesOf(ctx context.Context, server HeadReader) error {
	stored, err := server.Head(ctx)
	if err != nil || stored.Epoch == h.Epoch || bytes.Equal(stored.Catalog, h.Catalog) {
		return err
	}
	// A group has the stamp in place of the catalog.
	if catalog, err := ReadCatalog(h); err != nil || string(stored.Catalog) != catalog.Stamp {
		return cmp.Or(err, ErrDiverged)
	}
	return nil
}

// ErrOvertaken means that the values of a read's txid are gone. The read can
// start again at the newest commit.
var ErrOvertaken = batch.Mark(batch.ErrTransient, errors.New("the tables have moved past the txid of this read"))
