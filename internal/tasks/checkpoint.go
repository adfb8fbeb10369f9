package tasks

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/tine/tine/batch"
)

// checkpointEvery spares the store a commit for each ack.
const checkpointEvery = 100 * time.Millisecond

// Checkpoint is a reader with no records, whose positions are those that a spout has
// finished with. So they commit as those of any source do.
type Checkpoint struct {
	mu        sync.Mutex
	cut       batch.Cut
	committed []func()
	wake      func()
	waking    *time.Timer
	taken     chan struct{} // Closed by the next read. Nil unless there is something to read.
}

// Offer adds a cut, all of whose records are done.
func (c *Checkpoint) Offer(cut batch.Cut) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(cut.Positions) == 0 {
		return
	}
	c.changed()
	maps.Copy(c.cut.Positions, cut.Positions)
	if cut.Committed != nil {
		c.committed = append(c.committed, cut.Committed)
	}
}

// Behind notes the backlog, the lag and the reason for waiting that the latest read has reported.
func (c *Checkpoint) Behind(latest batch.Cut) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if latest.Backlog != c.cut.Backlog || latest.Lag != c.cut.Lag || latest.Waiting != c.cut.Waiting {
		c.cut.Backlog = latest.Backlog
		c.cut.Lag = latest.Lag
		c.cut.Waiting = latest.Waiting
		c.changed()
	}
}

// changed notes that there is something to read, and wakes the reader after checkpointEvery.
func (c *Checkpoint) changed() {
	if c.taken == nil {
		c.cut.Positions = map[string][]byte{}
		c.taken = make(chan struct{})
		c.waking = time.AfterFunc(checkpointEvery, c.wakeReader)
	}
}

func (c *Checkpoint) wakeReader() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wake != nil { // Otherwise the reader is not open yet, and its first read will take this.
		c.wake()
	}
}

// Flush waits until all that was offered is in a batch.
func (c *Checkpoint) Flush(ctx context.Context) {
	c.mu.Lock()
	taken := c.taken
	c.mu.Unlock()
	if taken != nil {
		c.wakeReader()
		select {
		case <-taken:
		case <-ctx.Done():
		}
	}
}

// Checkpoints is the source that reads the [Site.Checkpoint] of its name.
type Checkpoints struct{}

// Open implements [batch.Source].
func (Checkpoints) Open(ctx context.Context, from batch.Resume) (batch.Reader[struct{}], error) {
	c := ctx.Value(siteKey{}).(*Site).Checkpoint(from.Source)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wake = from.Wake
	return c, nil
}

// Read implements [batch.Reader]. It emits no records, and returns the positions offered since the last call.
func (c *Checkpoint) Read(context.Context, batch.Limit, func(batch.Block[struct{}]) error) (batch.Cut, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cut, calls := c.cut, c.committed
	cut.Committed = func() {
		for _, call := range calls {
			call()
		}
	}
	if c.taken != nil {
		c.waking.Stop()
		close(c.taken)
	}
	c.cut.Positions, c.committed, c.taken = nil, nil, nil
	return cut, nil
}

// Close implements [batch.Reader].
func (*Checkpoint) Close() error { return nil }
