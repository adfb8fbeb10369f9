package state

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"

	"github.com/tine/tine/batch"
)

// ErrExists means that a restore would overwrite a topology.
var ErrExists = batch.Mark(batch.ErrInvalid, errors.New("the topology exists"))

// Restore loads a backup as a topology of any name, in any store. The topology then
// reads its sources again from the backup's txid.
//
// It checks the whole backup before it changes anything. It fails with [ErrExists]
// if the store has such a topology, unless overwrite is set; one that is running then
// stops. After an interruption nothing runs under that name until a restore or a
// [Reset] has finished.
func Restore(ctx context.Context, store Store, topology string, backup io.ReadSeeker, overwrite bool) (BackupInfo, error) {
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return BackupInfo{}, err
	}
	m, err := inspect(backup)
	if err != nil {
		return BackupInfo{}, err
	}
	// Rows are loaded as pieces of a fold, which needs its commit in the journal.
	base := batch.Commit{TxID: min(m.Trimmed, max(m.Commit.TxID, 1)-1)}
	r := &restore{ledger: store.Ledger(topology)}
	err = CheckName("topology", topology)
	if err == nil {
		r.head, err = wipe(ctx, r.ledger, base, m.Marks, func(head Head) error {
			if catalog, _ := ReadCatalog(head); !overwrite && len(head.Catalog) > 0 && !catalog.Unfinished {
				return batch.Errorf(ErrExists, "%s has a topology %q already, at txid %d", store, topology, head.Commit.TxID)
			}
			return nil
		})
	}
	if err == nil && m.Commit.TxID > 0 {
		err = r.load(ctx, backup, m)
	}
	if err != nil {
		return BackupInfo{}, err
	}
	return m.BackupInfo, r.ledger.Alter(ctx, r.head.Epoch, m.Catalog.Encode(), nil)
}

// Reset deletes all that a topology has stored, so that it starts from nothing. One
// that is running stops.
func Reset(ctx context.Context, store Store, topology string) error {
	ledger := store.Ledger(topology)
	head, err := wipe(ctx, ledger, batch.Commit{}, nil, func(Head) error { return nil })
	if err != nil {
		return err
	}
	return ledger.Alter(ctx, head.Epoch, nil, nil)
}

// wipe takes over a ledger if allow agrees, and leaves it empty and unfinished.
func wipe(ctx context.Context, ledger Ledger, base batch.Commit, marks map[string]batch.Commit, allow func(Head) error) (head Head, err error) {
	allowed := func(head Head, err error) (Head, error) {
		if err != nil {
			return head, err
		}
		return head, allow(head)
	}
	if head, err = allowed(ledger.Head(ctx)); err != nil { // So that a refusal stops nothing.
		return head, err
	}
	if head, err = allowed(ledger.Fence(ctx, rand.Uint64())); err != nil {
		return head, err
	}
	if err := ledger.Alter(ctx, head.Epoch, Catalog{Unfinished: true}.Encode(), nil); err != nil {
		return head, err
	}
	if err := ledger.Reset(ctx, head.Epoch, base, marks); err != nil {
		return head, err
	}
	head.Reset(base, marks)
	return head, nil
}

type restore struct {
	ledger Ledger
	head   Head

	// The piece that is being gathered.
	table       TableID
	shards      [batch.Shards]Rows
	rows, bytes int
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
	err := pass(archiveVisitor{rows: func(TableID, Rows) error { return nil }, entry: commit})
	if err == nil && m.Trimmed == m.Commit.TxID {
		err = commit(encodeEntry(m.Commit, nil))
	}
	if err == nil {
		err = pass(archiveVisitor{rows: func(table TableID, rows Rows) error { return r.add(ctx, table, rows) }, entry: func(Entry) error { return nil }})
	}
	if err == nil {
		err = r.flush(ctx)
	}
	if err != nil {
		return err
	}
	j, err := Recover(ctx, r.ledger, r.head, nil, 0)
	if err != nil {
		return err
	}
	if err := j.Fold(ctx, Pace{}); err != nil {
		return err
	}
	return j.Trim(ctx)
}

func (r *restore) add(ctx context.Context, table TableID, rows Rows) error {
	most := r.ledger.Traits().PieceRows
	for key, value := range rows.All() {
		if table != r.table || r.rows == most || r.bytes >= 4*pieceBytes {
			if err := r.flush(ctx); err != nil {
				return err
			}
		}
		r.shards[batch.ShardOf(key)].Put(key, value)
		r.table, r.rows, r.bytes = table, r.rows+1, r.bytes+len(key)+len(value)
	}
	return nil
}

func (r *restore) flush(ctx context.Context) error {
	piece := Piece{After: r.head.Fold, Through: r.head.Commit}
	for shard, rows := range r.shards {
		if len(rows) > 0 {
			piece.Changes, r.shards[shard] = append(piece.Changes, Change{Table: r.table, Shard: batch.Shard(shard), Rows: rows}), rows[:0]
		}
	}
	r.head.Fold, r.rows, r.bytes = piece.Next(), 0, 0
	return r.ledger.Fold(ctx, r.head.Epoch, piece)
}
