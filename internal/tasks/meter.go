package tasks

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Meter counts what a component's tasks on one worker do, over all epochs. They
// add to it once for each chunk or packet, and never for a single record.
type Meter struct {
	// In and Out count records or tuples. Acked and Failed count a spout's messages, or a bolt's tuples.
	In, Out, Acked, Failed atomic.Int64
	// Pending counts a spout's messages that are neither acked nor failed.
	Pending atomic.Int64
	// Waited adds up the microseconds from the emit of a spout's messages to their ack.
	Waited atomic.Int64
	// Steps has one for each step of a stage.
	Steps []StepMeter

	busy    atomic.Int64
	mu      sync.Mutex
	watches map[*Watch]bool
	fault   Fault
}

// StepMeter counts the records that a step has taken.
type StepMeter struct {
	Title string
	In    atomic.Int64
}

// Fault is an error that did not stop its task.
type Fault struct {
	At   time.Time
	Text string
	// Age is as of the reading, since workers' clocks may differ.
	Age time.Duration
	// TimedOut says that a spout's message timed out, in which case the bolt at fault is unknown.
	TimedOut bool
}

// Reading is a [Meter] at one moment.
type Reading struct {
	In, Out, Acked, Failed, Pending int64
	Tasks                           int
	// Steps has the number of records that each step has taken.
	Steps []int64
	// Waited is in seconds.
	Waited float64
	// Busy adds up the time that the tasks did not wait, for input or for room to send.
	Busy time.Duration
	// Longest is the longest that any task has now been busy with no break and no [Watch.Beat]. Doing says with
	// what.
	Longest time.Duration
	Doing   string
	// Throttled is what a busy task says that it is held back by. See [Watch.ThrottledBy].
	Throttled string
	Fault     Fault
	// Failing is the longest that a spout's task has had failures and no ack. Retrying says that some task has a
	// message that has failed and is yet to be acked.
	Failing  time.Duration
	Retrying bool
}

// Count adds to the counts.
func (m *Meter) Count(in, out, acked, failed int64) {
	if in|out|acked|failed != 0 {
		m.In.Add(in)
		m.Out.Add(out)
		m.Acked.Add(acked)
		m.Failed.Add(failed)
	}
}

// Read returns the counts so far.
func (m *Meter) Read() Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	// Count adds to In first, and In is read after Acked, so that it never seems to be less than Acked.
	r := Reading{
		Acked:   m.Acked.Load(),
		Failed:  m.Failed.Load(),
		In:      m.In.Load(),
		Out:     m.Out.Load(),
		Pending: m.Pending.Load(),
		Busy:    time.Duration(m.busy.Load()),
		Fault:   m.fault,
	}
	r.Tasks = len(m.watches)
	r.Waited = float64(m.Waited.Load()) / 1e6
	for i := range m.Steps {
		r.Steps = append(r.Steps, m.Steps[i].In.Load())
	}
	r.Fault.Age = time.Since(r.Fault.At)
	for w := range m.watches {
		r.Failing = max(r.Failing, time.Duration(w.Failing.Load()))
		r.Retrying = r.Retrying || w.Retrying.Load() > 0
		now := w.now()
		since := w.since.Load()
		if w.beat.Swap(false) {
			w.beatAt = now
		}
		if since == 0 {
			continue
		}
		r.Busy += time.Duration(max(0, now-since))
		if cause := w.throttled(); cause != "" {
			r.Throttled = cause
			w.beatAt = now
		}
		if quiet := time.Duration(now - max(since, w.beatAt)); quiet > r.Longest {
			r.Longest = quiet
			r.Doing = *w.doing.Load()
		}
	}
	return r
}

// Note records a fault, unless it recorded one less than a second ago. It reports whether it did.
func (m *Meter) Note(text func() string, timedOut bool) (kept bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	kept = time.Since(m.fault.At) >= time.Second
	if kept {
		m.fault = Fault{At: time.Now(), Text: text(), TimedOut: timedOut}
	}
	return kept
}

// Watch is one task's stopwatch. Only that task's goroutine may call its methods, except for Beat.
type Watch struct {
	// Failing and Retrying are for a spout to set, as in [Reading].
	Failing, Retrying atomic.Int64

	meter    *Meter
	began    time.Time
	since    atomic.Int64 // Zero while it is stopped.
	doing    atomic.Pointer[string]
	beat     atomic.Bool
	throttle atomic.Pointer[func() string]
	beatAt   int64 // When the meter last found a beat. Guarded by the meter's lock.
}

type watchKey struct{}

// Watch returns a stopwatch that counts until ctx ends, and a context for [Waiting] and [WatchOf]. A nil meter
// gives a stopwatch that nobody reads.
func (m *Meter) Watch(ctx context.Context) (context.Context, *Watch) {
	if m == nil {
		m = &Meter{}
	}
	w := &Watch{meter: m, began: time.Now()}
	w.doing.Store(new(string))
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.watches == nil {
		m.watches = map[*Watch]bool{}
	}
	m.watches[w] = true
	context.AfterFunc(ctx, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.watches, w)
		w.Stop() // A call that hangs has been busy until now.
	})
	return context.WithValue(ctx, watchKey{}, w), w
}

// WatchOf returns the stopwatch of a task's context, or nil.
func WatchOf(ctx context.Context) *Watch {
	w, _ := ctx.Value(watchKey{}).(*Watch)
	return w
}

func (w *Watch) now() int64 { return int64(time.Since(w.began)) + 1 }

// Start begins a piece of work.
func (w *Watch) Start() { w.since.Store(w.now()) }

// Stop ends a piece of work, and reports whether one had begun.
func (w *Watch) Stop() bool {
	since := w.since.Swap(0)
	if since != 0 {
		w.meter.busy.Add(w.now() - since)
	}
	return since != 0
}

// Lap ends one piece of work, and begins the next.
func (w *Watch) Lap() {
	w.Stop()
	w.Start()
}

// Beat says that a piece of work is making progress. It is cheap enough to call for each record, and does nothing
// on a nil Watch. It reports whether this is the first beat since the meter was read, which happens once a second.
func (w *Watch) Beat() (first bool) {
	return w != nil && !w.beat.Load() && !w.beat.Swap(true)
}

// ThrottledBy sets a function that names what holds the task back for now, such as a quota, or returns "".
// That time does not count as a call that hangs. It is called on any goroutine. A nil Watch ignores it.
func (w *Watch) ThrottledBy(cause func() string) {
	if w != nil {
		w.throttle.Store(&cause)
	}
}

func (w *Watch) throttled() string {
	if cause := w.throttle.Load(); cause != nil {
		return (*cause)()
	}
	return ""
}

// Doing sets the description of the current work, and returns the previous one.
func (w *Watch) Doing(what *string) *string { return w.doing.Swap(what) }

// Time makes a call as one piece of work.
func (w *Watch) Time(call func() error) error {
	w.Start()
	defer w.Stop()
	return call()
}

// Waiting stops the stopwatch of a task's context, until the function that it returns is called.
func Waiting(ctx context.Context) (over func()) {
	if w := WatchOf(ctx); w != nil && w.Stop() {
		return w.Start
	}
	return func() {}
}
