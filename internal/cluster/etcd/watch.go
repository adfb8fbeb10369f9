package etcd

import (
	"context"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tine/tine/internal/wait"
)

// watch says when a topology's keys may have changed. It is kept for as long as it works:
// etcd's client logs in again for each new one, and a login is a write to the Raft log.
type watch struct {
	changes chan struct{}
	stop    context.CancelFunc
	done    chan struct{}
	// reached is the highest revision that etcd is known to have had.
	reached atomic.Int64
}

// watchAfter watches a prefix for changes after a revision. It does not wait for etcd.
func (c *client) watchAfter(ctx context.Context, prefix string, revision int64) *watch {
	w := &watch{changes: make(chan struct{}, 1), done: make(chan struct{})}
	w.reached.Store(revision)
	ctx, w.stop = context.WithCancel(clientv3.WithRequireLeader(ctx))
	go func() {
		defer w.signal()
		defer close(w.done)
		for reply := range c.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(revision+1)) {
			if len(reply.Events) > 0 {
				w.reached.Store(reply.Header.Revision)
				w.signal()
			}
		}
		select { // Pause, so that a refused watch is not retried in a tight loop.
		case <-time.After(c.leaseTTL / 10):
		case <-ctx.Done():
		}
	}()
	return w
}

func (w *watch) signal() {
	wait.Nudge(w.changes)
}

// revision returns a revision that every later read reaches, unless etcd was restored.
func (w *watch) revision() int64 {
	if w == nil {
		return 0
	}
	return w.reached.Load()
}

// ended is true of a nil watch.
func (w *watch) ended() bool {
	if w == nil {
		return true
	}
	return wait.Closed(w.done)
}

func (w *watch) close() {
	if w != nil {
		w.stop()
		<-w.done
	}
}
