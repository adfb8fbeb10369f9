package state

import (
	"bytes"
	"context"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
)

// ReadPositions returns the position of each partition of a source, as of the last
// commit of a head, or as it was [Seen] since. Like [Scan], it needs no epoch and writes nothing.
func ReadPositions(ctx context.Context, ledger Ledger, head Head, source string) (map[string][]byte, error) {
	positions := map[string][]byte{}
	err := Scan(ctx, ledger, head, TableID{Positions, source}, func(partition, position []byte) error {
		positions[string(partition)] = bytes.Clone(position)
		return nil
	})
	if err != nil {
		return nil, err
	}
	maps.Copy(positions, seenPositions(head)[source])
	return positions, nil
}

// Reposition moves a source, in a commit of its own. It takes over the ledger
// with the given token, so a topology that is running on it stops.
//
// change gets the committed positions, and returns those to replace, as in
// [batch.Cut]: others are kept, and nil forgets a partition. Only change knows
// what a position means, so it must refuse to move back over counted records.
//
// It is called before the takeover, so an error or an empty result stops nothing.
// If a batch commits in between, it is called again, and that result counts.
func Reposition(ctx context.Context, ledger Ledger, token uint64, source string,
	change func(positions map[string][]byte) (changed map[string][]byte, err error),
) error {
	ask := func(head Head) (map[string][]byte, error) {
		catalog, err := ReadCatalog(head)
		if err != nil {
			return nil, err
		}
		if err := catalog.Has(TableID{Positions, source}); err != nil {
			return nil, err
		}
		positions, err := ReadPositions(ctx, ledger, head, source)
		if err != nil {
			return nil, err
		}
		return change(positions)
	}
	seen, err := ledger.Head(ctx)
	if err != nil {
		return err
	}
	changed, err := ask(seen)
	if err != nil || len(changed) == 0 {
		return err
	}
	head, err := ledger.Fence(ctx, token)
	if err != nil {
		return err
	}
	// An Alter makes no commit, but shows in the epoch.
	if head.Commit != seen.Commit || head.Epoch.Count != seen.Epoch.Count+1 {
		if changed, err = ask(head); err != nil || len(changed) == 0 {
			return err
		}
	}
	_, err = CommitAlone(ctx, ledger, head, PositionChanges(source, changed))
	return err
}

// CommitAlone makes the one commit of an epoch that runs no batches.
func CommitAlone(ctx context.Context, ledger Ledger, head Head, changes []Change) (batch.Commit, error) {
	era := history.Era{First: head.Commit.TxID + 1, Seed: rand.Uint64()}
	h, err := history.Read(era, func(visit func(first, seed []byte) error) error {
		return Scan(ctx, ledger, head, TableID{Positions, HistorySource}, visit)
	})
	if err != nil {
		return batch.Commit{}, err
	}
	changes = slices.Concat(SeenChanges(head), changes, PositionChanges(HistorySource, h.Rows()))
	entry := NewEntry(nil, h.Commit(era.First), changes)
	return entry.Commit, ledger.Append(ctx, head.Epoch, head.Commit, entry)
}

// PositionChanges turns a source's positions into rows, which commit like those of
// any table. A nil position forgets its partition.
func PositionChanges(source string, positions map[string][]byte) []Change {
	return ChangesOf(TableID{Positions, source}, positions)
}

// ChangesOf sorts rows by shard and key. A nil value is a deletion.
func ChangesOf(table TableID, values map[string][]byte) (changes []Change) {
	byShard := map[batch.Shard]Rows{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		shard := batch.ShardOf([]byte(key))
		rows := byShard[shard]
		rows.Set([]byte(key), values[key])
		byShard[shard] = rows
	}
	for _, shard := range slices.Sorted(maps.Keys(byShard)) {
		changes = append(changes, Change{Table: table, Shard: shard, Rows: byShard[shard]})
	}
	return changes
}
