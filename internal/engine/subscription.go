package engine

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Subscription is the changes to a table, commit by commit. Use it from one goroutine.
type Subscription struct {
	// After is the txid that the changes follow.
	After batch.TxID

	engine *Engine
	table  state.TableID
	more   chan struct{}

	// The feed's lock guards these.
	at  *link // The last that was taken.
	err error
}

// Subscribe follows the changes to a table from the last commit on.
func (e *Engine) Subscribe(ctx context.Context, table state.TableID) (*Subscription, error) {
	// Readers see a commit a moment before the feed does.
	for seen := e.journal.Load().Cache().Committed(); ; seen = min(seen, e.journal.Load().Cache().Committed()) {
		last, moved, _ := e.feed.position()
		if last.TxID >= seen {
			break
		}
		if err := e.AwaitMove(ctx, moved); err != nil {
			return nil, err
		}
	}
	f := e.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tails[table] == nil {
		f.tails[table] = &link{}
	}
	s := &Subscription{After: f.last.TxID, engine: e, table: table, more: make(chan struct{}, 1), at: f.tails[table]}
	f.subscribers[s] = true
	return s, nil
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

func (s *Subscription) pop() (Commit, error) {
	s.engine.feed.mu.Lock()
	defer s.engine.feed.mu.Unlock()
	if s.at == nil || s.at.next == nil {
		return Commit{}, s.err
	}
	s.at = s.at.next
	return s.at.Commit, nil
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.engine.feed.mu.Lock()
	defer s.engine.feed.mu.Unlock()
	s.engine.feed.drop(s, nil)
}
