package inbox

import (
	"context"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/wait"
)

// pollInterval is how often a follower looks for new events.
const pollInterval = 100 * time.Millisecond

// Follower reads the inbox of another topology. It writes nothing, so that topology does not wait for it.
type Follower struct {
	*Log
	refreshing wait.Lock
}

// Follow returns a follower of an inbox in cfg.Ledger. If it has read nothing yet, it begins at the oldest event that is kept.
func Follow(ctx context.Context, cfg Config) (*Follower, error) {
	f := &Follower{Log: cfg.newLog()}
	f.verify = f.Refresh
	f.refresh = f.Refresh
	err := f.Refresh(ctx)
	if err == nil && cfg.Done == (inboxrow.Place{}) {
		f.done, err = f.firstKept(ctx, 0, f.end)
	}
	return f, err
}

// Refresh learns of the events that have been appended since the last call.
func (f *Follower) Refresh(ctx context.Context) error {
	f.refreshing.Lock()
	defer f.refreshing.Unlock()
	done, known := f.Places()
	last := f.Ref(known.Passed)
	_, end, eras, err := f.readEnd(ctx)
	if err != nil {
		return err
	}
	if done.Era != 0 && (done.Passed > end.Passed || !eras.Allow(done.Last())) {
		return batch.Errorf(batch.ErrMismatch, "the inbox that it reads has never had event %d, which this topology has counted: "+
			"restore a backup of that inbox's topology under this one's name, or run `tine state reset`", done.Passed)
	}
	if last.Number > end.Passed || !eras.Allow(last) {
		return batch.Errorf(batch.ErrTransient, "the inbox that it reads has lost its newest events")
	}
	f.mu.Lock()
	f.eras = eras
	f.mu.Unlock()
	f.extend(end)
	return nil
}

// Run looks for new events, until closing is closed or a read fails.
func (f *Follower) Run(ctx context.Context, closing <-chan struct{}) error {
	for {
		select {
		case <-time.After(pollInterval):
		case <-closing:
			return nil
		}
		if err := f.Refresh(ctx); err != nil {
			return err
		}
	}
}
