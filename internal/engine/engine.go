package engine

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/tasks"
)

// Engine is a running program. It is safe for concurrent use.
type Engine struct {
	program *Program
	cfg     Config
	self    cluster.Worker
	member  cluster.Membership // Set before any link is served.

	life      context.Context // Ends with the engine, or as in a crash.
	leaving   context.Context // Ends with that, or for a clean end.
	Stop      func()          // Asks this worker for a clean end.
	dismissal chan farewell
	start     func()
	done      chan struct{}
	err       error // Set before done is closed, as is left.
	left      bool

	joining  tasks.Lock
	shift    atomic.Pointer[shift] // The newest, also after it has ended.
	snapshot atomic.Pointer[shift]
	leading  atomic.Pointer[leader]
	health   atomic.Pointer[Health]
	role     atomic.Value

	meters *meters
	annals *annals
	pulse  atomic.Pointer[pulse]
	pulsed chan struct{}

	retryLog rate.Sometimes
	known    known
	beacon   beacon
	feed     *feed
	queries  chan struct{} // Has an element for each that is running.
	locals   localsPool
}

// Health is trident.Health.
type Health struct {
	TxID                   batch.TxID
	Records, Late          int64
	Backlog, Lag           int64
	Undelivered            bool
	Held, Paused           bool
	Ready                  bool
	Trouble                error `cbor:"-"`
	Stopped, Drained, Left bool
}

// Start runs a program until it is stopped, drained or has failed, or ctx ends.
// It returns once the tables can be read, and each sink has been tried.
func Start(ctx context.Context, p *Program, cfg Config) (*Engine, error) {
	if chance, ok := ctx.Value(chanceKey{}).(Chance); ok {
		cfg.Chance = chance
	}
	e := &Engine{program: p, cfg: cfg, dismissal: make(chan farewell, 1), done: make(chan struct{})}
	e.self = cluster.Worker{ID: fmt.Sprintf("%08x", uint32(cfg.Random())), Address: cfg.Cluster.Address, Tasks: cfg.Parallelism}
	if e.clustered() {
		e.self.Build = cfg.Cluster.Build + "-" + p.fingerprint(cfg)
	}
	started := make(chan struct{})
	e.start = sync.OnceFunc(func() { close(started) })
	life, end := context.WithCancel(ctx)
	e.life = life
	e.leaving, e.Stop = context.WithCancel(life)
	e.beacon.moved, e.feed, e.queries = make(chan struct{}), newFeed(), make(chan struct{}, mostQueries)
	e.locals.ctx, e.locals.cancel = context.WithCancel(ctx)
	e.locals.onError = e.logClose
	e.retryLog.First, e.retryLog.Interval = 10, 10*time.Second
	e.health.Store(&Health{})
	e.meters, e.annals, e.pulsed = newMeters(p), newAnnals(), make(chan struct{}, 1)
	go e.takePulses()
	go func() {
		defer close(e.done)
		defer e.locals.close()
		e.err = e.work()
		end()
		e.joining.Lock()
		defer e.joining.Unlock()
		if s := e.shift.Load(); s != nil {
			s.await()
		}
	}()
	select {
	case <-started:
	case <-e.done:
	}
	select {
	case <-started:
	default:
		if e.err != nil {
			return nil, e.err
		}
	}
	return e, nil
}

// Health returns how the program is doing.
func (e *Engine) Health() Health {
	h := *e.health.Load()
	if last, _ := e.beacon.position(); e.leading.Load() == nil {
		h.TxID = max(h.TxID, last.TxID)
	}
	if h.Stopped = e.stopped(); h.Stopped {
		h.Trouble, h.Left, h.Held = cmp.Or(e.err, h.Trouble), e.left, false
		return h
	}
	out := e.standing(e.shift.Load())
	h.Trouble, h.Ready = cmp.Or(out, h.Trouble, e.member.Trouble()), out == nil && e.leaving.Err() == nil
	return h
}

func (e *Engine) stopped() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

// Wait returns why the program ended, once it has.
func (e *Engine) Wait() error {
	<-e.done
	return e.err
}

// logClose notes a failure to close something. By then it can change no result.
func (e *Engine) logClose(err error) {
	if err != nil {
		e.cfg.Logger.Warn("closing failed", "cause", err)
	}
}

// retryingCall tells of a function's call that has failed, as far as that does not flood the log.
func (e *Engine) retryingCall(cause error) {
	e.retryLog.Do(func() {
		e.cfg.Logger.Warn("retrying a call", "cause", cause)
		e.annals.retry(cause.Error())
	})
}

// grace is how long an epoch's goroutines get to end. One that hangs in a user's
// function is then left behind. It can do no harm: its reports are ignored, no
// reader sees what it prepares, and the store refuses its epoch.
const grace = 5 * time.Second

func (e *Engine) awaitGroup(group *sync.WaitGroup) (ended bool) {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(min(grace, e.cfg.Timeout)):
		return false
	}
}

func (e *Engine) leaveBehind() {
	e.cfg.Logger.Warn("leaving behind a call that does not return: a function that can block should watch its context")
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
