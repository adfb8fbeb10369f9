package state

import (
	"context"
	"errors"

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
		if err := page.Rows.Visit(visit); err != nil {
			return err
		}
		from = page.Next
		if from == nil {
			return nil
		}
	}
}

// ErrOvertaken means that the values of a read's txid are gone. The read can
// start again at the newest commit.
var ErrOvertaken = batch.Mark(batch.ErrTransient, errors.New("the tables have moved past the txid of this read"))
