package engine

import (
	"context"
	"errors"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/storm"
)

// Watch yields the last commit with no rows, and then each commit that changes a table,
// until yield fails. Only the leader sees all changes, so a follower passes on its.
func (e *Engine) Watch(ctx context.Context, table state.TableID, yield func(Commit) error) error {
	return e.read(ctx, func(s *shift) (untouched bool, err error) {
		untouched = true
		err = s.watch(ctx, tableRequest{table, s.cache.Committed()}, func(c Commit) error {
			untouched = false
			return yield(c)
		})
		return untouched, err
	})
}

func (s *shift) watch(ctx context.Context, r tableRequest, yield func(Commit) error) error {
	switch {
	case s.epoch != nil:
		return s.watchFeed(ctx, r, yield)
	case s.stopped():
		return ErrStopped
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(ErrStopped) })()
	leader, err := dial(ctx, s.Engine, s.Layout.Workers[0], toWatch, s.Head.Epoch, r)
	if err != nil {
		return err
	}
	defer leader.Close()
	for begun := false; ; begun = true {
		c, err := receive[Commit](ctx, leader)
		if gone := ctx.Err() == nil && (errors.Is(err, errUnreached) || errors.Is(err, ErrStopped)); gone && begun {
			return errNewLeader
		} else if gone {
			return batch.Mark(errUnreached, err)
		}
		if err == nil {
			err = yield(c)
		}
		if err != nil {
			return err
		}
	}
}

var errNewLeader = batch.Errorf(query.ErrBehind, "the cluster has lost its leader: %s", startOver)

func (s *shift) watchFeed(ctx context.Context, r tableRequest, yield func(Commit) error) error {
	sub, after := s.feed.subscribe(r.Table)
	defer s.feed.unsubscribe(sub)
	// Caches hear of a commit before the feed does. And the feed is dead once this worker no longer leads.
	if !s.stopped() && (after < r.Seen || s.leading.Load() != s.epoch.leader) {
		return state.ErrOvertaken
	}
	if err := yield(Commit{TxID: after}); err != nil {
		return err
	}
	for stopped := false; ctx.Err() == nil; {
		c, err := s.feed.pop(sub)
		switch {
		case err != nil:
			return err
		case c.Rows != nil:
			if err := yield(c); err != nil {
				return err
			}
			continue
		case stopped:
			return ErrStopped
		}
		select {
		case <-sub.more:
		case <-s.done:
			stopped = true
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (e *Engine) watchForPeer(ctx context.Context, link storm.Link, epoch batch.Epoch, r tableRequest) error {
	s, err := e.shiftIn(epoch)
	if err != nil {
		return err
	}
	return s.watch(ctx, r, func(c Commit) error { return answer(link, c, nil) })
}
