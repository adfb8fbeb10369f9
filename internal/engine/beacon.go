package engine

import (
	"context"
	"sync"

	"github.com/tine/tine/batch"
)

// beacon is the last commit that this worker's readers can see.
type beacon struct {
	mu    sync.Mutex
	last  batch.Commit
	moved chan struct{} // Closed and replaced when last changes.
}

func (b *beacon) move(to batch.Commit) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.last != to {
		close(b.moved)
		b.last, b.moved = to, make(chan struct{})
	}
}

func (b *beacon) position() (batch.Commit, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.last, b.moved
}

// ErrStopped ends a wait for a commit that will not come.
var ErrStopped = batch.Errorf(batch.ErrTransient, "the topology has stopped")

// Moved returns a channel that is closed when the last commit next changes.
func (e *Engine) Moved() <-chan struct{} {
	_, moved := e.beacon.position()
	return moved
}

// AwaitMove waits for a channel of [Engine.Moved].
func (e *Engine) AwaitMove(ctx context.Context, moved <-chan struct{}) error {
	select {
	case <-moved:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-e.done:
		select {
		case <-moved:
		default:
			return ErrStopped
		}
	}
	return nil
}

// Await waits until readers see a txid or a later one, and returns that.
func (e *Engine) Await(ctx context.Context, txid batch.TxID) (batch.TxID, error) {
	for {
		last, moved := e.beacon.position()
		if last.TxID >= txid {
			return last.TxID, nil
		}
		if err := e.AwaitMove(ctx, moved); err != nil {
			return 0, err
		}
	}
}
