package state

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/keymap"
)

const scanRows = 8192

// Scan is the function [Scan] at the last commit, which it returns. A later fold
// waits for it, for as long as that fold's patience lasts.
func (j *Journal) Scan(ctx context.Context, table TableID, visit func(key, value []byte) error) (batch.TxID, error) {
	done := make(chan struct{})
	j.mu.Lock()
	head := j.head
	j.scans.Store(done, head.Commit.TxID)
	j.mu.Unlock()
	defer func() {
		j.scans.Delete(done)
		close(done)
	}()
	current := func() error {
		if j.retired.Load() {
			return ErrOvertaken
		}
		return nil
	}
	err := Scan(ctx, j.ledger, head, table, func(key, value []byte) error {
		if err := current(); err != nil {
			return err
		}
		return visit(key, value)
	})
	return head.Commit.TxID, cmp.Or(err, current())
}

func (j *Journal) awaitScans(ctx context.Context, before batch.TxID, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for done, txid := range j.scans.Range {
		if txid.(batch.TxID) < before {
			select {
			case <-done.(chan struct{}):
			case <-ctx.Done():
				j.scans.Delete(done) // It is overtaken, so no later fold need wait.
			}
		}
	}
}

// Scan passes each row of a table to visit, as of the last commit of a head. It
// needs no epoch and no cache, and writes nothing. If a later fold gets in its
// way, it fails with [ErrOvertaken] or [ErrDiverged]. Rows come in key order.
func Scan(ctx context.Context, ledger Ledger, head Head, table TableID, visit func(key, value []byte) error) error {
	overlay := newOverlay()
	err := readJournal(ctx, ledger, head.Fold.Done, head.Commit, func(_ Entry, changes []Change) {
		overlay.addAll(changes, func(t TableID) bool { return t == table })
	})
	if err != nil {
		return err
	}
	return overlay.scan(table, func(visit func(key, value []byte) error) error { return scanFolded(ctx, ledger, head, table, visit) }, visit)
}

// scan merges a table's overlay into the rows that stored gives in key order.
func (o *overlay) scan(table TableID, stored func(visit func(key, value []byte) error) error, visit func(key, value []byte) error) error {
	var rows []Rows
	var overlaid keymap.Set
	for shard := range batch.Shards {
		for _, row := range o.take(table, shard) {
			key, _, _ := row.First()
			overlaid.Add(key)
			rows = append(rows, row)
		}
	}
	newer := sorted(rows)
	visitNewer := func(before []byte) error {
		for len(newer) > 0 {
			key, value, size := newer.First()
			if before != nil && bytes.Compare(key, before) > 0 {
				break
			}
			if newer = newer[size:]; value != nil {
				if err := visit(key, value); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err := stored(func(key, value []byte) error {
		if err := visitNewer(key); err != nil || overlaid.Has(key) {
			return err
		}
		return visit(key, value)
	})
	if err != nil {
		return err
	}
	return visitNewer(nil)
}

func scanFolded(ctx context.Context, ledger Ledger, head Head, table TableID, visit func(key, value []byte) error) error {
	for from := []byte(nil); ; {
		page, err := ledger.Scan(ctx, table, from, scanRows)
		if err != nil {
			return err
		}
		if err := page.Fold.serves(head, head.Fold.Done, head.Commit.TxID); err != nil {
			return err
		}
		if err := page.Rows.visit(visit); err != nil {
			return err
		}
		if from = page.Next; from == nil {
			return nil
		}
	}
}
