package engine

import (
	"context"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

const (
	// mostBehind is how many bytes of changes may wait for a subscriber. All
	// subscribers share those bytes, and none is copied.
	mostBehind = 64 << 20
	// changeBytes is what holding a change costs beside its rows.
	changeBytes = 128
)

// feed tells readers of each commit. It never waits for one.
type feed struct {
	mu          sync.Mutex
	last        batch.Commit
	moved       chan struct{} // Closed and replaced when last changes.
	subscribers map[*Subscription]bool
}

// Subscription is the changes to a table, commit by commit. Use it from one goroutine.
type Subscription struct {
	// After is the txid that the changes follow.
	After batch.TxID

	engine *Engine
	table  state.TableID
	more   chan struct{}

	// The feed's lock guards these.
	queue []Commit
	bytes int
	err   error
}

// Commit is what a batch did to a table. Its rows must not be changed.
type Commit struct {
	TxID  batch.TxID
	Rows  []state.Rows
	bytes int
}

func newFeed() *feed { return &feed{moved: make(chan struct{}), subscribers: map[*Subscription]bool{}} }

// publish takes in the commit that follows the last. A recovery and an abandoned
// epoch may both report one.
func (f *feed) publish(commit batch.Commit, changes []state.Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if commit.TxID != f.last.TxID+1 {
		return
	}
	f.moveTo(commit)
	byTable := map[state.TableID]Commit{}
	for s := range f.subscribers {
		c, ok := byTable[s.table]
		if !ok {
			c = changesTo(s.table, commit.TxID, changes)
			byTable[s.table] = c
		}
		switch {
		case len(c.Rows) == 0:
		case s.bytes > mostBehind:
			f.drop(s, batch.Errorf(query.ErrBehind, "the subscriber is over %d MiB behind the changes to %s: read the table afresh, and watch again", mostBehind>>20, s.table))
		default:
			s.queue, s.bytes = append(s.queue, c), s.bytes+c.bytes
			nudge(s.more)
		}
	}
}

func changesTo(table state.TableID, txid batch.TxID, changes []state.Change) Commit {
	commit := Commit{TxID: txid}
	for _, c := range changes {
		if c.Table == table {
			commit.Rows, commit.bytes = append(commit.Rows, c.Rows), commit.bytes+len(c.Rows)+changeBytes
		}
	}
	return commit
}

func (f *feed) moveTo(commit batch.Commit) {
	close(f.moved)
	f.last, f.moved = commit, make(chan struct{})
}

func (f *feed) drop(s *Subscription, err error) {
	delete(f.subscribers, s)
	s.queue, s.err = nil, err
	nudge(s.more)
}

func (f *feed) position() (last batch.Commit, moved <-chan struct{}, subscribed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.last, f.moved, len(f.subscribers) > 0
}

// unreported is a commit that went through although it seemed to fail.
type unreported struct {
	commit  batch.Commit
	changes []state.Change
}

// missed reads, during a recovery, what subscribers have not been told.
func (f *feed) missed(ctx context.Context, j *state.Journal) (all []unreported) {
	if last, _, subscribed := f.position(); subscribed {
		// If that fails, resume finds the gap.
		_ = j.Since(ctx, last.TxID, func(commit batch.Commit, changes []state.Change) { all = append(all, unreported{commit, changes}) })
	}
	return all
}

// resume moves to the commit that a recovery has found, once readers can see it.
func (f *feed) resume(missed []unreported, head batch.Commit) {
	for _, m := range missed {
		f.publish(m.commit, m.changes)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.last == head {
		return
	}
	for s := range f.subscribers {
		f.drop(s, batch.Errorf(query.ErrBehind, "the store went from %s to %s: read %s afresh, and watch again", f.last, head, s.table))
	}
	f.moveTo(head)
}

// ErrStopped ends a wait for a commit that will not come.
var ErrStopped = batch.Errorf(batch.ErrTransient, "the topology has stopped")

// Await waits until readers see a txid or a later one, and returns that.
func (e *Engine) Await(ctx context.Context, txid batch.TxID) (batch.TxID, error) {
	for stopped := false; ; {
		_, moved, _ := e.feed.position()
		if seen := e.journal.Load().Cache().Committed(); seen >= txid {
			return seen, nil
		} else if stopped {
			return seen, ErrStopped
		}
		select {
		case <-moved:
		case <-e.done:
			stopped = true
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

// Subscribe follows the changes to a table from the last commit on.
func (e *Engine) Subscribe(table state.TableID) *Subscription {
	f := e.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &Subscription{After: f.last.TxID, engine: e, table: table, more: make(chan struct{}, 1)}
	f.subscribers[s] = true
	return s
}

// Next waits for the next commit that changes the table.
func (s *Subscription) Next(ctx context.Context) (Commit, error) {
	for stopped := false; ctx.Err() == nil; {
		if c, err := s.pop(); err != nil || c.Rows != nil {
			return c, err
		} else if stopped {
			return c, ErrStopped
		}
		select {
		case <-s.more:
		case <-s.engine.done:
			stopped = true
		case <-ctx.Done():
		}
	}
	return Commit{}, context.Cause(ctx)
}

func (s *Subscription) pop() (c Commit, err error) {
	s.engine.feed.mu.Lock()
	defer s.engine.feed.mu.Unlock()
	if len(s.queue) > 0 {
		c, s.queue[0] = s.queue[0], Commit{}
		s.queue, s.bytes = s.queue[1:], s.bytes-c.bytes
	}
	return c, s.err
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.engine.feed.mu.Lock()
	defer s.engine.feed.mu.Unlock()
	s.engine.feed.drop(s, nil)
}
