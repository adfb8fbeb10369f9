package engine

import (
	"context"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

const (
	// mostBehind is how many bytes of changes may wait for a subscriber.
	mostBehind = 64 << 20
	// changeBytes is what holding a change costs beside its rows.
	changeBytes = 128
)

// feed tells readers of each commit. It never waits for one.
type feed struct {
	mu          sync.Mutex
	last        batch.Commit
	moved       chan struct{} // Closed and replaced when last changes.
	tails       map[state.TableID]*link
	subscribers map[*Subscription]bool
}

// Commit is what a batch did to a table. Its rows must not be changed.
type Commit struct {
	TxID batch.TxID
	Rows []state.Rows
}

// link is a place in the list of a table's commits, which its subscribers share.
type link struct {
	Commit
	bytes int // Of the list up to here.
	next  *link
}

func newFeed() *feed {
	return &feed{moved: make(chan struct{}), tails: map[state.TableID]*link{}, subscribers: map[*Subscription]bool{}}
}

// publish takes in the commit that follows the last. A recovery and an abandoned
// epoch may both report one.
func (f *feed) publish(commit batch.Commit, changes []state.Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if commit.TxID != f.last.TxID+1 {
		return
	}
	f.moveTo(commit)
	for table, tail := range f.tails {
		next := &link{Commit: Commit{TxID: commit.TxID}, bytes: tail.bytes}
		for _, c := range changes {
			if c.Table == table {
				next.Rows, next.bytes = append(next.Rows, c.Rows), next.bytes+len(c.Rows)+changeBytes
			}
		}
		if next.Rows != nil {
			tail.next, f.tails[table] = next, next
		}
	}
	for s := range f.subscribers {
		// The commit that is next does not count, since one alone may be over the limit.
		if tail := f.tails[s.table]; s.at.next != nil && tail.bytes-s.at.next.bytes > mostBehind {
			f.drop(s, batch.Errorf(query.ErrBehind, "the subscriber is over %d MiB behind the changes to %s: %s", mostBehind>>20, s.table, startOver))
		} else if s.at != tail {
			nudge(s.more)
		}
	}
}

const startOver = "watch again, and then read the table afresh"

func (f *feed) moveTo(commit batch.Commit) {
	close(f.moved)
	f.last, f.moved = commit, make(chan struct{})
}

func (f *feed) drop(s *Subscription, err error) {
	delete(f.subscribers, s)
	s.at, s.err = nil, err
	nudge(s.more)
	for other := range f.subscribers {
		if other.table == s.table {
			return
		}
	}
	delete(f.tails, s.table)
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
		f.drop(s, batch.Errorf(query.ErrBehind, "the store went from %s to %s: %s", f.last, head, startOver))
	}
	f.moveTo(head)
}

// ErrStopped ends a wait for a commit that will not come.
var ErrStopped = batch.Errorf(batch.ErrTransient, "the topology has stopped")

// Moved returns a channel that is closed when the last commit next changes.
func (e *Engine) Moved() <-chan struct{} {
	_, moved, _ := e.feed.position()
	return moved
}

// AwaitMove waits for a channel of [Engine.Moved].
func (e *Engine) AwaitMove(ctx context.Context, moved <-chan struct{}) error {
	select {
	case <-moved:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-e.done:
		if moved == e.Moved() {
			return ErrStopped
		}
	}
	return nil
}

// Await waits until readers see a txid or a later one, and returns that.
func (e *Engine) Await(ctx context.Context, txid batch.TxID) (batch.TxID, error) {
	for {
		moved := e.Moved()
		if seen := e.journal.Load().Cache().Committed(); seen >= txid {
			return seen, nil
		}
		if err := e.AwaitMove(ctx, moved); err != nil {
			return 0, err
		}
	}
}
