package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/internal/tasks"
)

// deliverer takes one sink through the journal's output, in txid order. A sink
// that fails is retried on its own, and batches go on until the journal is full.
type deliverer struct {
	epoch *epoch
	sink  Sink
	more  chan struct{}
	meter *tasks.Meter
	ctx   context.Context // For the sink's calls.
	watch *tasks.Watch

	hurried atomic.Bool
	retries retry.Counter
	marked  bool // The sink's mark has been found to fit.

	// Only the leader's loop touches these.
	opened     bool
	trouble    error
	troubledAt time.Time
}

// sinkError is a failure of the sink itself, as against the store's.
type sinkError struct{ error }

func (e sinkError) Unwrap() error { return e.error }

// errSinkRefused is a sink that cannot be written to from the start, as when its mark is ahead.
var errSinkRefused = errors.New("a sink has refused")

// busy reports whether the sink is owed output, or its mark is still unchecked.
func (d *deliverer) busy() bool {
	_, owed := d.epoch.journal.Owed(d.sink.Name, 0)
	return owed || !d.opened
}

func (d *deliverer) run() error {
	d.retries.Attempts = d.epoch.cfg.Attempts
	d.ctx, d.watch = d.meter.Watch(d.epoch.sinkCtx)
	for {
		err := d.session()
		if !d.marked && batch.Permanent(err) {
			err = batch.Mark(errSinkRefused, err)
		}
		if d.epoch.ctx.Err() != nil || !errors.As(err, new(sinkError)) {
			return err
		}
		wait, final := d.retries.Failed(err)
		if final != nil {
			return final
		}
		d.epoch.cfg.Logger.Warn("retrying a sink", "cause", err)
		d.epoch.annals.retry(err.Error())
		d.epoch.tell(func(*leader) {
			if d.trouble == nil {
				d.troubledAt = time.Now()
			}
			d.trouble = err
		})
		if err := sleep(d.epoch.ctx, wait); err != nil {
			return err
		}
	}
}

// slow reports a call that takes long. That goes on, since a large write may need the time.
func (d *deliverer) slow() error {
	if limit := d.epoch.cfg.Timeout; d.meter.Read().Longest > limit {
		return fmt.Errorf("sink %s has been busy with one call for over %s: if it hangs, give its requests a time limit", d.sink.Name, limit)
	}
	return nil
}

func (d *deliverer) call(call func() error) error {
	d.watch.Start()
	defer d.watch.Stop()
	if err := tasks.Protect(call); err != nil {
		return sinkError{fmt.Errorf("sink %s: %w", d.sink.Name, err)}
	}
	return nil
}

// session opens the sink and writes to it until something fails.
func (d *deliverer) session() error {
	e := d.epoch
	at := batch.Outlet{Topology: e.cfg.Name, Sink: d.sink.Name, Known: e.journal.Head().Marks[d.sink.Name], Logger: e.cfg.Logger.With("sink", d.sink.Name)}
	var w operator.Writer
	var mark batch.Commit
	err := d.call(func() (err error) {
		w, mark, err = d.sink.Open(d.ctx, at)
		return err
	})
	if err != nil {
		return err
	}
	defer func() { e.logClose(d.call(w.Close)) }()
	for wrote := false; ; {
		if err := e.journal.Mark(e.sinkCtx, d.sink.Name, mark); err != nil {
			if strange, ok := errors.AsType[*journal.MarkError](err); ok {
				strange.Target = e.cfg.Target
			}
			return fmt.Errorf("sink %s: %w", d.sink.Name, err)
		}
		d.marked = true
		_, owed := e.journal.Owed(d.sink.Name, 0)
		healed := wrote || !owed
		if healed {
			d.retries = retry.Counter{Attempts: e.cfg.Attempts}
		}
		e.tell(func(*leader) {
			if d.opened = true; healed {
				d.trouble = nil
			}
		})
		if nudge(e.grown); wrote && e.closing() {
			return nil
		}
		if mark, err = d.advance(w, e.journal.Head().Marks[d.sink.Name], mark); err != nil {
			return err
		}
		wrote = true
	}
}

// advance waits for output, and delivers it: one commit's, or as many as a buffer gathers.
// The sink's own mark may be one of another history that stands for the journal's.
func (d *deliverer) advance(w operator.Writer, known, mark batch.Commit) (batch.Commit, error) {
	e, buffer := d.epoch, w.Buffer()
	var due <-chan time.Time // Nil while the buffer is empty.
	for {
		next, owed := e.journal.Owed(d.sink.Name, known.TxID)
		flush := due != nil && (e.closing() || !owed && d.hurried.Load())
		switch {
		case flush:
		case owed:
			if err := d.write(w, mark, next); err != nil || buffer == nil {
				return next, err
			}
			left := time.Until(buffer.Due())
			known, mark, due, flush = next, next, time.After(left), left <= 0
		default:
			select {
			case <-d.more:
			case <-due:
				flush = true
			case <-e.ctx.Done():
				// A step that keeps failing must not keep what is committed from coming due.
				if flush = due != nil && e.sinkCtx.Err() == nil; !flush {
					return mark, e.ctx.Err()
				}
			}
		}
		if flush {
			return mark, d.call(func() error { return buffer.Flush(d.ctx) })
		}
	}
}

// hurry says whether something waits for what a buffer holds.
func (d *deliverer) hurry(hurried bool) {
	if d.hurried.Swap(hurried) != hurried {
		nudge(d.more)
	}
}

func (d *deliverer) write(w operator.Writer, after, commit batch.Commit) error {
	e := d.epoch
	delivery := batch.Delivery{After: after, Commit: commit, DeadLetters: d.sink.DeadLetters, InHistory: e.history.Has}
	var records int64
	rows, err := e.journal.Output(e.sinkCtx, d.sink.Name, commit)
	for err == nil {
		var letters map[int]batch.DeadLetter
		err = d.call(func() (err error) {
			letters, err = w.Deliver(d.ctx, delivery, rows, e.refused.numbers(d.sink.Name, commit))
			return err
		})
		if len(letters) == 0 || !d.sink.DeadLetters {
			break
		}
		last := e.refused.add(d.sink.Name, commit, letters)
		err = d.await(func() bool { return slices.Contains(e.refused.numbers(d.sink.Name, commit), last) })
	}
	if err == nil {
		for range rows.All() {
			records++
		}
		d.meter.In.Add(records)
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
