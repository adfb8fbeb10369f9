package leader

import (
	"math"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/state"
)

// publish returns once the cache of every worker shows a commit.
func (w *workers) publish(commit batch.Commit, moved []state.Change) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.update.Commit = commit
	return w.send(moved)
}

// release lets the caches evict what is folded.
func (w *workers) release(folded batch.TxID) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.update.Folded = folded
	return w.send(nil)
}

// refresh repeats the last update, with the floors, the mode and the health as they are now.
func (w *workers) refresh() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.send(nil)
}

// keepInTouch sends the workers an update each second, even when nothing commits.
func (w *workers) keepInTouch() error {
	for {
		if err := w.refresh(); err != nil {
			return err
		}
		select {
		case <-time.After(time.Second):
		case <-w.news:
		case <-w.ctx.Done():
			return nil
		}
	}
}

// send returns once every worker has acted on the update.
func (w *workers) send(moved []state.Change) error {
	if w.failed != nil {
		return w.failed
	}
	u := w.update
	u.Moved = moved
	u.Mode = w.mode()
	u.Health = w.cfg.Monitor.Health()
	u.Acknowledged = w.cfg.Worker.Progress().Acknowledged()
	for i, f := range w.followers {
		u.Floor = w.floorFor(i + 1)
		f.Apply(u)
	}
	u.Floor = w.floorFor(0)
	w.acks[0] = w.own.Apply(u)
	for i, f := range w.followers {
		ack, err := f.awaitAck()
		if err != nil {
			w.failed = err
			return err
		}
		w.acks[i+1] = ack
	}
	w.sumAcks()
	return nil
}

// floorFor returns the oldest txid at which a query on any other worker may read.
func (w *workers) floorFor(number int) batch.TxID {
	floor := batch.TxID(math.MaxUint64)
	for other, ack := range w.acks {
		if other != number {
			floor = min(floor, ack.Floor)
		}
	}
	return floor
}

func (w *workers) mode() tasks.Mode {
	switch {
	case w.ending.Load():
		return tasks.Ending
	case w.paused():
		return tasks.Held
	}
	return tasks.Active
}

func (w *workers) sumAcks() {
	w.full.Store(slices.ContainsFunc(w.acks, func(a worker.Ack) bool { return a.Full }))
	w.evicting.Store(slices.ContainsFunc(w.acks, func(a worker.Ack) bool { return a.Evicting }))
}
