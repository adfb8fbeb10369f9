package state

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
)

// journal checks the entries up to the last commit at the time that it starts. If a trim overtakes it, it goes on
// with the entries that are left.
func (c *checker) journal(ctx context.Context) error {
	first, err := c.ledger.Head(ctx)
	c.TxID = first.Commit.TxID
	for read := first.Trimmed; err == nil; {
		// The eras of trimmed entries are in the table. An era's first entry has it too.
		eras := TableID{Positions, HistorySource}
		if err := c.noteDamage(eras.String(), c.eachRow(ctx, eras, c.addEra)); err != nil {
			return err
		}
		err = ReadJournal(ctx, c.ledger, read, first.Commit, func(e Entry, changes []Change) {
			c.entry(first, e.Commit, changes)
			read = e.Commit.TxID
		})
		if !errors.Is(err, ErrDiverged) {
			break
		}
		var head Head
		if head, err = c.ledger.Head(ctx); err == nil && head.Trimmed <= read {
			if head.Commit.TxID < first.Commit.TxID || head.Epoch != first.Epoch {
				return ErrDiverged
			}
			return batch.Errorf(batch.ErrCorrupt, "it does not end at the head's %s", first.Commit)
		}
		read = head.Trimmed
	}
	if err == nil && !c.knows(first.Commit) {
		c.addDamage("head", fmt.Sprintf("its %s is of no epoch that the store has", first.Commit))
	}
	return err
}

func (c *checker) knows(commit batch.Commit) bool {
	return len(c.history) == 0 || c.history.Has(commit)
}

func (c *checker) addEra(first, seed []byte) {
	if len(first) != 8 || len(seed) != 8 {
		return // A deletion, or damage that its row will show.
	}
	era := history.Era{First: batch.TxID(binary.BigEndian.Uint64(first)), Seed: binary.BigEndian.Uint64(seed)}
	if i, known := slices.BinarySearchFunc(c.history, era, func(a, b history.Era) int { return cmp.Compare(a.First, b.First) }); known {
		c.history[i] = era
	} else {
		c.history = slices.Insert(c.history, i, era)
	}
}

func (c *checker) entry(head Head, commit batch.Commit, changes []Change) {
	c.Entries++
	for _, change := range changes {
		if change.Table.InGroups() && commit.TxID <= c.catalog.Migrated {
			continue // Its rows are folded, and may be of earlier types.
		}
		part := c.parts[change.Table]
		if part == nil {
			c.addDamage("catalog", fmt.Sprintf("it lacks %s, which txid %d changes", change.Table, commit.TxID))
			continue
		}
		for key, value := range change.Rows.All() {
			part.Changes++
			if change.Table == (TableID{Positions, HistorySource}) {
				c.addEra(key, value)
			}
			if value != nil {
				c.row(change.Table, key, value)
			}
		}
	}
	named := append(slices.Collect(maps.Values(head.Marks)), batch.Commit{TxID: head.Fold.Begun, ID: head.Fold.ID})
	if !c.knows(commit) || slices.ContainsFunc(named, func(n batch.Commit) bool { return n.TxID == commit.TxID && n != commit }) {
		c.addDamage("journal", fmt.Sprintf("the entry of %s is of another history", commit))
	}
}
