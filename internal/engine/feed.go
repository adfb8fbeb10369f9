package engine

import (
	"context"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

const (
	// mostBehind is how many bytes of changes may wait for a subscriber.
	mostBehind = 64 << 20
	// changeBytes is what holding a change costs beside its rows.
	changeBytes = 128
)

// feed tells the leader's subscribers of each commit. It never waits for one.
type feed struct {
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

func newFeed() *feed {
	return &feed{tails: map[state.TableID]*link{}, subscribers: map[*subscriber]bool{}}
}

// publish takes in the commit that follows the last. A recovery and an abandoned
// epoch may both report one.
func (f *feed) publish(commit batch.Commit, changes []state.Change) {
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

func (f *feed) drop(s *subscriber, err error) {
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

func (f *feed) position() (last batch.Commit, subscribed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.last, len(f.subscribers) > 0
}

// unreported is a commit that went through although it seemed to fail.
type unreported struct {
	commit  batch.Commit
	changes []state.Change
}

// missed reads, during a recovery, what subscribers have not been told.
func (f *feed) missed(ctx context.Context, j *journal.Journal) (all []unreported) {
	if last, subscribed := f.position(); subscribed {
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
func (f *feed) subscribe(table state.TableID) (*subscriber, batch.TxID) {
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
func (f *feed) pop(s *subscriber) (Commit, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.at == nil || s.at.next == nil {
		return Commit{}, s.err
	}
	s.at = s.at.next
	return s.at.Commit, nil
}

func (f *feed) unsubscribe(s *subscriber) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drop(s, nil)
}

// dropAll is for a worker that no longer leads.
func (f *feed) dropAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.subscribers {
		f.drop(s, errNewLeader)
	}
}
