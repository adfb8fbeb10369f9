package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Engine is a running program. It is safe for concurrent use.
type Engine struct {
	program *Program
	cfg     Config

	events  chan func(*leader)
	started chan struct{}
	done    chan struct{}
	err     error // Set before done is closed.

	journal atomic.Pointer[state.Journal] // The newest, also after its epoch has ended.
	health  atomic.Pointer[Health]

	feed    *feed
	queries chan struct{} // Has an element for each that is running.
	locals  localsPool
}

// Health says how a program is doing.
type Health struct {
	TxID        batch.TxID
	Records     int64
	Backlog     int64
	Undelivered bool
	Held        bool
	Trouble     error
	Stopped     bool
	Drained     bool
}

// Start runs a program until it is stopped, drained or has failed, or ctx ends.
// It returns once the store has been recovered.
func Start(ctx context.Context, p *Program, cfg Config) (*Engine, error) {
	e := &Engine{program: p, cfg: cfg, events: make(chan func(*leader)), started: make(chan struct{}), done: make(chan struct{})}
	e.feed, e.queries = newFeed(), make(chan struct{}, mostQueries)
	e.locals.ctx, e.locals.cancel = context.WithCancel(ctx)
	e.locals.onError = e.logClose
	e.health.Store(&Health{})
	go func() {
		defer close(e.done)
		defer e.locals.close()
		e.err = newLeader(e).run(ctx)
	}()
	select {
	case <-e.started:
	case <-e.done:
	}
	if e.journal.Load() == nil {
		return nil, e.err
	}
	return e, nil
}

// post has the leader's loop run an event, unless the loop or ctx ends first.
func (e *Engine) post(ctx context.Context, event func(*leader)) {
	select {
	case e.events <- event:
	case <-ctx.Done():
	case <-e.done:
	}
}

// Health returns how the program is doing.
func (e *Engine) Health() Health { return *e.health.Load() }

// Wait returns why the program ended, once it has.
func (e *Engine) Wait() error {
	<-e.done
	return e.err
}

// Stop asks for a clean end.
func (e *Engine) Stop() { e.post(context.Background(), (*leader).stop) }

// CatchUp waits until the sources have no more, and all that they had is
// committed and delivered.
func (e *Engine) CatchUp(ctx context.Context) error {
	idle := make(chan struct{})
	e.post(ctx, func(l *leader) { l.awaitIdle(idle) })
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-e.done:
		if e.err == nil && !e.Health().Drained {
			return errors.New("the topology was closed before it caught up")
		}
		return e.err
	}
}

// logClose notes a failure to close something. By then it can change no result.
func (e *Engine) logClose(err error) {
	if err != nil {
		e.cfg.Logger.Warn("closing failed", "cause", err)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// nudge wakes whoever waits on a channel of capacity 1, now or when it next looks.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
