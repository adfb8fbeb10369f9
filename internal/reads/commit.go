package reads

import (
	"context"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/wait"
)

// LastCommit is the last commit that this worker's reads can see. It is safe for concurrent use.
type LastCommit struct {
	stopped <-chan struct{}

	mu    sync.Mutex
	last  batch.Commit
	moved chan struct{} // Closed and replaced when last changes.
}

// NewLastCommit returns a LastCommit whose waits end when stopped is closed.
func NewLastCommit(stopped <-chan struct{}) *LastCommit {
	return &LastCommit{stopped: stopped, moved: make(chan struct{})}
}

// Set changes the last commit, and wakes those who wait for that.
func (c *LastCommit) Set(to batch.Commit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last != to {
		close(c.moved)
		c.last = to
		c.moved = make(chan struct{})
	}
}

// Get returns the last commit, and a channel that is closed when it next changes.
func (c *LastCommit) Get() (batch.Commit, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last, c.moved
}

// AwaitMove waits until a channel from [LastCommit.Get] is closed, ctx ends, or the worker has stopped.
func (c *LastCommit) AwaitMove(ctx context.Context, moved <-chan struct{}) error {
	select {
	case <-moved:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.stopped:
		if !wait.Closed(moved) {
			return cluster.ErrStopped
		}
	}
	return nil
}

// Await waits until reads see a txid or a later one, and returns that.
func (c *LastCommit) Await(ctx context.Context, txid batch.TxID) (batch.TxID, error) {
	for {
		last, moved := c.Get()
		if last.TxID >= txid {
			return last.TxID, nil
		}
		if err := c.AwaitMove(ctx, moved); err != nil {
			return 0, err
		}
	}
}
