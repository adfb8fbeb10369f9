package reads

import (
	"context"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

const (
	// mostBehind is how many bytes of changes may wait for a subscriber.
	mostBehind = 64 << 20
	// changeBytes is what holding a change costs beside its rows.
	changeBytes = 128
)

// Feed tells the leader's subscribers of each commit. It never waits for one.
type Feed struct {
	mu          sync.Mutex
	last        batch.Commit
	tails       map[state.TableID]*link
	subscribers map[*subscriber]bool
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

// NewFeed returns a feed with no subscribers.
func NewFeed() *Feed {
	return &Feed{tails: map[state.TableID]*link{}, subscribers: map[*subscriber]bool{}}
}

// Publish passes a commit to the subscribers. It ignores any but the next txid, since a recovery and an abandoned
// epoch may both report the same commit.
func (f *Feed) Publish(commit batch.Commit, changes []state.Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if commit.TxID != f.last.TxID+1 {
		return
	}
	f.last = commit
	for table, tail := range f.tails {
		next := &link{Commit: Commit{TxID: commit.TxID}, bytes: tail.bytes}
		for _, c := range changes {
			if c.Table == table {
				next.bytes += len(c.Rows) + changeBytes
				next.Rows = append(next.Rows, c.Rows)
			}
		}
		if next.Rows != nil {
			tail.next = next
			f.tails[table] = next
		}
	}
	for s := range f.subscribers {
		// The commit that is next does not count, since one alone may be over the limit.
		if tail := f.tails[s.table]; s.at.next != nil && tail.bytes-s.at.next.bytes > mostBehind {
			f.drop(s, batch.Errorf(query.ErrBehind, "the subscriber is over %d MiB behind the changes to %s: %s",
				mostBehind>>20, s.table, startOver))
		} else if s.at != tail {
			wait.Nudge(s.more)
		}
	}
}

// Skip passes over a commit if nobody subscribes, and reports whether it has. That spares reading its changes.
func (f *Feed) Skip(commit batch.Commit) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.subscribers) > 0 {
		return false
	}
	if commit.TxID == f.last.TxID+1 {
		f.last = commit
	}
	return true
}

const startOver = "watch again, and then read the table afresh"

func (f *Feed) drop(s *subscriber, err error) {
	delete(f.subscribers, s)
	s.at = nil
	s.err = err
	wait.Nudge(s.more)
	for other := range f.subscribers {
		if other.table == s.table {
			return
		}
	}
	delete(f.tails, s.table)
}

func (f *Feed) position() (last batch.Commit, subscribed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.last, len(f.subscribers) > 0
}

// Missed reads, during a recovery, the commits that went through although
// they seemed to fail, and that subscribers have therefore not been told of.
func (f *Feed) Missed(ctx context.Context, j *journal.Journal) (all []journal.Stored) {
	if last, subscribed := f.position(); subscribed {
		// If that fails, Resume finds the gap.
		_ = j.Since(ctx, last.TxID, func(commit batch.Commit, changes []state.Change) {
			all = append(all, journal.Stored{Commit: commit, Changes: changes})
		})
	}
	return all
}

// Resume moves to the commit that a recovery has found, once readers can see it.
func (f *Feed) Resume(missed []journal.Stored, head batch.Commit) {
	for _, m := range missed {
		f.Publish(m.Commit, m.Changes)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.last == head {
		return
	}
	for s := range f.subscribers {
		f.drop(s, batch.Errorf(query.ErrBehind, "the store went from %s to %s: %s", f.last, head, startOver))
	}
	f.last = head
}

// subscriber is a place in a table's commits.
type subscriber struct {
	table state.TableID
	more  chan struct{}

	// The feed's lock guards these.
	at  *link // The last that was taken.
	err error
}

// subscribe follows the changes to a table after the last commit, whose txid it returns.
func (f *Feed) subscribe(table state.TableID) (*subscriber, batch.TxID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tails[table] == nil {
		f.tails[table] = &link{}
	}
	s := &subscriber{table: table, more: make(chan struct{}, 1), at: f.tails[table]}
	f.subscribers[s] = true
	return s, f.last.TxID
}

// pop returns the next commit, which has no rows if there is none yet.
func (f *Feed) pop(s *subscriber) (Commit, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.at == nil || s.at.next == nil {
		return Commit{}, s.err
	}
	s.at = s.at.next
	return s.at.Commit, nil
}

func (f *Feed) unsubscribe(s *subscriber) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drop(s, nil)
}

// DropAll ends every subscription. A worker calls it when it no longer leads.
func (f *Feed) DropAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.subscribers {
		f.drop(s, errNewLeader)
	}
}
