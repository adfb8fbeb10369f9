package state

import (
	"errors"

	"github.com/tine/tine/batch"
)

// Head is the small record that says where a ledger stands. The zero Head is an
// empty ledger. Trimmed <= Fold.Done <= Fold.Begun <= Commit.TxID.
type Head struct {
	Epoch batch.Epoch
	// Commit is the last commit.
	Commit batch.Commit
	Fold   Cursor
	// Trimmed is the last txid that has left the journal.
	Trimmed batch.TxID
	// Marks holds, for each sink, the last commit whose output it is known to have.
	Marks map[string]batch.Commit
	// Catalog is an encoded [Catalog]. It means nothing to a store.
	Catalog []byte
}

// Cursor says how far the journal has been folded into the tables.
type Cursor struct {
	// Done is the last txid that the tables hold whole.
	Done batch.TxID
	// Begun is the highest txid of which they may hold something.
	Begun batch.TxID
	// Pieces counts the pieces ever written, so that none can be written twice.
	Pieces uint64
}

// ErrDiverged means that a ledger is not as its writer last saw it: an earlier
// write went through unnoticed, or the store has gone back in time. A recovery
// mends either, so it is a [batch.ErrTransient].
var ErrDiverged = batch.Mark(batch.ErrTransient, errors.New("the store is not as this process last saw it"))

// Admit says whether a writer with the given epoch may write. The error is
// [batch.ErrFenced] if another process has taken over, and otherwise [ErrDiverged].
func (h Head) Admit(epoch batch.Epoch) error {
	switch {
	case h.Epoch == epoch:
		return nil
	case h.Epoch.Token != epoch.Token && h.Epoch.Count >= epoch.Count:
		return batch.Errorf(batch.ErrFenced, "another process has taken over this topology (epoch %d): run one at a time, or give each its own name", h.Epoch.Count)
	default:
		return ErrDiverged
	}
}
