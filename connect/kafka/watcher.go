package kafka

import (
	"context"
	"sync"
	"time"
)

const (
	// idleLook is how often an idle reader looks for new partitions, and finds out that a broker is down.
	idleLook = 2 * time.Second
	// leastWait keeps a broker that answers at once with nothing from being asked in a tight loop.
	leastWait = 200 * time.Millisecond
)

// watcher wakes a reader that has caught up. It parks a fetch at each leader, which answers
// when there is a record. Its connections are its own, since a parked request blocks one.
// A nil watcher does nothing.
type watcher struct {
	client
	ctx  context.Context
	stop context.CancelFunc
	wake func()

	parked sync.Map // By leader.
	group  sync.WaitGroup
}

func newWatcher(ctx context.Context, a *address, wake func()) (*watcher, error) {
	patient := *a
	patient.timeout += idleLook
	c, err := patient.connect()
	if err != nil {
		return nil, err
	}
	w := &watcher{client: c, wake: wake}
	w.ctx, w.stop = context.WithCancel(ctx)
	return w, nil
}

// watch sees to it that a wake follows any record past these places. A fetch that is
// already parked will do, since its places are no later.
func (w *watcher) watch(l logs) {
	if w == nil {
		return
	}
	leaders := l.byLeader()
	if len(leaders) == 0 {
		leaders[-1] = l // A worker with no partition may yet get one.
	}
	for leader, part := range leaders {
		if _, parked := w.parked.LoadOrStore(leader, true); !parked {
			w.group.Go(func() {
				w.wait(part)
				w.parked.Delete(leader)
				if w.ctx.Err() == nil {
					w.wake()
				}
			})
		}
	}
}

// wait leaves a failure for the read that follows to meet and report.
func (w *watcher) wait(l logs) {
	began, least := time.Now(), leastWait
	if len(l) == 0 {
		least = idleLook
	}
	ctx, cancel := context.WithTimeout(w.ctx, 2*idleLook)
	defer cancel()
	found, _ := w.fetch(ctx, l, idleLook, 1)
	for _, f := range found {
		if f != nil && len(f.RecordBatches) > 0 {
			return
		}
	}
	pause(w.ctx, least-time.Since(began))
}

func (w *watcher) close() {
	if w != nil {
		w.stop()
		w.group.Wait()
		w.Close()
	}
}
