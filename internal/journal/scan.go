package journal

import (
	"cmp"
	"context"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Scan calls [state.Scan] at the last published commit, and returns that txid. A fold of later commits waits for
// it, for up to [state.Pace.Patience].
func (j *Journal) Scan(ctx context.Context, table state.TableID, visit func(_ batch.TxID, key, value []byte) error) (batch.TxID, error) {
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
			return state.ErrOvertaken
		}
		return nil
	}
	err := state.Scan(ctx, j.whole, head, table, func(key, value []byte) error {
		if err := current(); err != nil {
			return err
		}
		return visit(head.Commit.TxID, key, value)
	})
	return head.Commit.TxID, cmp.Or(err, current())
}

// awaitScans waits for the scans of txids before the given one, for at most patience in all.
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
