package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/state"
)

// deliverer takes one sink through the journal's output, in txid order. A sink
// that fails is retried on its own, and batches go on until the journal is full.
type deliverer struct {
	epoch *epoch
	sink  Sink
	more  chan struct{}

	retries coordinator.Retries

	// Only the leader's loop touches these.
	opened        bool
	trouble, slow error
}

// sinkError is a failure of the sink itself, as against the store's.
type sinkError struct{ error }

func (e sinkError) Unwrap() error { return e.error }

// busy reports whether the sink is owed output, or its mark is still unchecked.
func (d *deliverer) busy() bool {
	_, owed := d.epoch.journal.Owed(d.sink.Name)
	return owed || !d.opened
}

func (d *deliverer) run() error {
	d.retries.Attempts = d.epoch.cfg.Attempts
	for {
		err := d.session()
		if d.epoch.ctx.Err() != nil || !errors.As(err, new(sinkError)) {
			return err
		}
		wait, final := d.retries.Failed(err)
		if final != nil {
			return final
		}
		d.epoch.cfg.Logger.Warn("retrying a sink", "cause", err)
		d.epoch.tell(func(*leader) { d.trouble = err })
		if err := sleep(d.epoch.ctx, wait); err != nil {
			return err
		}
	}
}

// call reports a call that takes long, and lets it go on: a large write may need the time.
func (d *deliverer) call(call func() error) error {
	e := d.epoch
	returned := make(chan struct{})
	defer close(returned)
	defer time.AfterFunc(e.cfg.Timeout, func() {
		slow := fmt.Errorf("sink %s has been busy with one call for over %s: if it hangs, give its requests a time limit", d.sink.Name, e.cfg.Timeout)
		e.cfg.Logger.Warn("waiting for a sink", "cause", slow)
		e.tell(func(*leader) { d.slow = slow })
		<-returned
		e.tell(func(*leader) { d.slow = nil })
	}).Stop()
	if err := operator.Protect(call); err != nil {
		return sinkError{fmt.Errorf("sink %s: %w", d.sink.Name, err)}
	}
	return nil
}

// session opens the sink and writes to it until something fails.
func (d *deliverer) session() error {
	e := d.epoch
	var w operator.Writer
	var mark batch.Commit
	err := d.call(func() (err error) {
		w, mark, err = d.sink.Open(e.sinkCtx, e.journal.Head().Marks[d.sink.Name])
		return err
	})
	if err != nil {
		return err
	}
	defer func() { e.logClose(d.call(w.Close)) }()
	for wrote := false; ; {
		if err := e.journal.Mark(e.sinkCtx, d.sink.Name, mark); err != nil {
			if strange, ok := errors.AsType[*state.MarkError](err); ok {
				strange.Target = e.cfg.Target
			}
			return fmt.Errorf("sink %s: %w", d.sink.Name, err)
		}
		next, owed := e.journal.Owed(d.sink.Name)
		healed := wrote || !owed
		if healed {
			d.retries = coordinator.Retries{Attempts: e.cfg.Attempts}
		}
		e.tell(func(*leader) {
			if d.opened = true; healed {
				d.trouble = nil
			}
		})
		if nudge(e.grown); wrote && e.closing.Load() {
			return nil
		}
		if err := d.await(func() bool { next, owed = e.journal.Owed(d.sink.Name); return owed }); err != nil {
			return err
		}
		if err := d.write(w, mark, next); err != nil {
			return err
		}
		mark, wrote = next, true
	}
}

func (d *deliverer) write(w operator.Writer, after, commit batch.Commit) error {
	e := d.epoch
	delivery := batch.Delivery{After: after, Commit: commit, DeadLetters: d.sink.DeadLetters, InHistory: e.history.Has}
	rows, err := e.journal.Output(e.sinkCtx, d.sink.Name, commit)
	for err == nil {
		var letters map[int]batch.DeadLetter
		err = d.call(func() (err error) {
			letters, err = w.Deliver(e.sinkCtx, delivery, rows, e.refused.numbers(d.sink.Name, commit))
			return err
		})
		if len(letters) == 0 || !d.sink.DeadLetters {
			break
		}
		last := e.refused.add(d.sink.Name, commit, letters)
		err = d.await(func() bool { return slices.Contains(e.refused.numbers(d.sink.Name, commit), last) })
	}
	return err
}

// await waits for the commit that makes a condition true.
func (d *deliverer) await(condition func() bool) error {
	for !condition() {
		select {
		case <-d.more:
		case <-d.epoch.ctx.Done():
			return d.epoch.ctx.Err()
		}
	}
	return nil
}
