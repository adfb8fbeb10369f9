package reads

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Scan visits the rows of a table as of one commit, and returns its txid. The leader
// reads them, since its folds must wait.
func (r *Reader) Scan(ctx context.Context, table state.TableID, visit func(key, value []byte) error) (txid batch.TxID, err error) {
	err = r.retry(ctx, func(v *View) (untouched bool, err error) {
		untouched = true
		txid, err = r.scan(ctx, v, table, v.Cache.Committed(), func(key, value []byte) error {
			untouched = false
			return visit(key, value)
		})
		return untouched, err
	})
	return txid, err
}

// scan reads at no earlier txid than the one that its caller has seen.
func (r *Reader) scan(
	ctx context.Context, v *View, table state.TableID, seen batch.TxID, visit func(key, value []byte) error,
) (batch.TxID, error) {
	if err := v.Filled.Check(table, seen); err != nil {
		return 0, err
	}
	if v.Journal == nil {
		return v.peer(0).Scan(ctx, v.Epoch, table, seen, visit)
	}
	overflow := v.Overflows[table]
	if overflow != nil {
		pinned, unpin := v.Cache.Pin()
		defer unpin()
		seen = max(seen, pinned)
	}
	if v.Journal.Head().Commit.TxID < seen && !r.stopped() { // Caches hear of a commit first.
		return 0, state.ErrOvertaken
	}
	return v.Journal.Scan(ctx, table, func(txid batch.TxID, key, value []byte) error {
		if overflow == nil {
			return visit(key, value)
		}
		values := [][]byte{value}
		if err := v.at(txid).Join(ctx, overflow, [][]byte{key}, values); err != nil {
			return err
		}
		return visit(key, values[0])
	})
}
