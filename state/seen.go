package state

import (
	"context"
	"maps"

	"github.com/tine/tine/batch"
)

// Seen has the positions of [batch.Cut.Seen] from batches that have failed. They are kept in the catalog, so that
// they take no txid. They stand in for the stored positions until the next commit, which stores them.
type Seen struct {
	After batch.Commit `json:"after"`
	// Sources has rows of partitions and positions.
	Sources map[string]Rows `json:"sources"`
}

// At returns s if no commit has followed it as of a head, and otherwise nil.
func (s *Seen) At(head Head) *Seen {
	if s == nil || s.After != head.Commit {
		return nil
	}
	return s
}

// seenPositions returns the seen positions that are valid at a head, by source and partition. A damaged catalog
// has none.
func seenPositions(head Head) map[string]map[string][]byte {
	catalog, _ := ReadCatalog(head)
	all := map[string]map[string][]byte{}
	seen := catalog.Seen.At(head)
	if seen == nil {
		return all
	}
	for _, source := range catalog.Sources {
		if rows := seen.Sources[source]; rows.WellFormed(false) {
			all[source] = map[string][]byte{}
			for partition, position := range rows.All() {
				all[source][string(partition)] = position
			}
		}
	}
	return all
}

// SeenChanges returns what the commit after a head must store, before its own changes.
func SeenChanges(head Head) (changes []Change) {
	for source, positions := range seenPositions(head) {
		changes = append(changes, PositionChanges(source, positions)...)
	}
	return changes
}

// NoteSeen adds positions, by source and partition, to the [Seen] that is valid at a head, and stores it. It
// returns the new head.
func NoteSeen(ctx context.Context, ledger Ledger, head Head, more map[string]map[string][]byte) (Head, error) {
	catalog, err := ReadCatalog(head)
	if err != nil || len(more) == 0 {
		return head, err
	}
	catalog.Seen = &Seen{After: head.Commit, Sources: map[string]Rows{}}
	earlier := seenPositions(head)
	for _, source := range catalog.Sources {
		positions := map[string][]byte{}
		maps.Copy(positions, earlier[source])
		maps.Copy(positions, more[source])
		for _, change := range PositionChanges(source, positions) {
			catalog.Seen.Sources[source] = append(catalog.Seen.Sources[source], change.Rows...)
		}
	}
	head.Catalog = catalog.Encode()
	return head, ledger.Alter(ctx, head.Epoch, head.Catalog, nil)
}
