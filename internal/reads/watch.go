package reads

import (
	"context"
	"errors"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// Watch yields the last commit with no rows, and then each commit that changes a table, until yield fails. Only
// the leader sees all changes, so a follower relays the leader's feed.
func (r *Reader) Watch(ctx context.Context, table state.TableID, yield func(Commit) error) error {
	return r.retry(ctx, func(v *View) (untouched bool, err error) {
		untouched = true
		err = r.watch(ctx, v, table, v.Cache.Committed(), func(c Commit) error {
			untouched = false
			return yield(c)
		})
		return untouched, err
	})
}

// watch begins at no earlier txid than the one that its caller has seen.
func (r *Reader) watch(ctx context.Context, v *View, table state.TableID, seen batch.TxID, yield func(Commit) error) error {
	switch unfilled := v.Filled.Check(table, seen); {
	case unfilled != nil:
		return unfilled
	case v.Deposed != nil:
		return r.watchFeed(ctx, v, table, seen, yield)
	case r.stopped():
		return cluster.ErrStopped
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-r.cfg.Stopped:
			cancel(cluster.ErrStopped)
		case <-ctx.Done():
		}
	}()
	begun, refused := false, false
	err := v.peer(0).Watch(ctx, v.Epoch, table, seen, func(c Commit) error {
		err := yield(c)
		begun, refused = true, err != nil
		return err
	})
	gone := !refused && ctx.Err() == nil && (errors.Is(err, cluster.ErrUnreached) || errors.Is(err, cluster.ErrStopped))
	switch {
	case gone && begun:
		return errNewLeader
	case gone:
		return batch.Mark(cluster.ErrUnreached, err)
	}
	return err
}

var errNewLeader = batch.Errorf(query.ErrBehind, "the cluster has lost its leader: %s", startOver)

func (r *Reader) watchFeed(ctx context.Context, v *View, table state.TableID, seen batch.TxID, yield func(Commit) error) error {
	var pin *watchPin
	var repin <-chan time.Time
	if v.Overflows[table] != nil {
		_, unpin := v.Cache.Pin()
		pin = &watchPin{r.cfg.Views, pinned{v, unpin}}
		defer func() { pin.held.unpin() }()
		repin = time.Tick(repinInterval)
	}
	feed := r.cfg.Feed
	sub, after := feed.subscribe(table)
	defer feed.unsubscribe(sub)
	// Caches hear of a commit before the feed does. And the feed is dead once this worker no longer leads.
	if !r.stopped() && (after < seen || wait.Closed(v.Deposed)) {
		return state.ErrOvertaken
	}
	err := yield(Commit{TxID: after})
	for err == nil {
		stopped := r.stopped()
		err = pin.drain(func() error { return r.passOn(ctx, sub, pin, yield) })
		if err == nil && stopped {
			return cluster.ErrStopped
		}
		if err == nil {
			select {
			case <-sub.more:
			case <-repin:
			case <-r.cfg.Stopped:
			case <-ctx.Done():
			}
		}
	}
	return err
}

// passOn yields the commits that wait for a subscriber.
func (r *Reader) passOn(ctx context.Context, sub *subscriber, pin *watchPin, yield func(Commit) error) error {
	for ctx.Err() == nil {
		c, err := r.cfg.Feed.pop(sub)
		if err == nil && c.Rows != nil && pin != nil {
			c, err = pin.whole(ctx, sub.table, c)
		}
		if err != nil || c.Rows == nil {
			return err
		}
		if err := yield(c); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
