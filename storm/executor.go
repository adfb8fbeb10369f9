package storm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/wait"
)

// executor is the goroutine of a task, and of the tasks that are fused to it. It gathers their tuples and reports,
// and sends them before it waits, or once they are older than linger.
type executor struct {
	*deployment
	ctx     context.Context
	watch   *tasks.Watch
	random  rand.PCG
	members []*task // Each task comes after its sender.
	current *task
	err     error // The first error, which ends the executor.

	overdue bool       // A bolt's loop should read the clock now.
	unsent  []func()   // Each sends the packets begun for one bolt.
	reports [][]report // By spout task.
	due     []int      // The spout tasks that have reports to be sent.

	mu    sync.Mutex
	calls []call
	woken chan struct{}
}

type call struct {
	*task
	call func() error
}

// task is one task of a spout or a bolt.
type task struct {
	Task
	*executor
	component *component
	meter     *tasks.Meter
	host      Host
	hosted    bool
	outlets   []interface{ streamName() string }
	ends      []func() // Each tells the tasks of a bolt that this one has ended.

	finish  func(context.Context) error
	closers []func() error // They are called last to first, once the context has ended.

	// These describe the tuple that is being emitted.
	roots     []uint64
	direct    int
	receivers []int

	taken, emitted, acked, failed int64 // Not yet added to the meter.
}

// execute runs an executor from start to close. work returns once it has no more to do, or has failed.
func (d *deployment) execute(ctx context.Context, p *component, index int, woken chan struct{}, work func(*task)) error {
	e := &executor{deployment: d, reports: make([][]report, len(d.ackers)), woken: woken}
	e.random.Seed(rand.Uint64(), rand.Uint64())
	e.ctx, e.watch = d.Sets[p.number].Meter.Watch(ctx)
	e.watch.Start()
	e.check(panics.Catch(func() error {
		work(e.add(p, index))
		e.end()
		return nil
	}))
	e.watch.Stop()
	if e.err != nil {
		d.Fail(e.err)
	}
	<-ctx.Done()
	for _, t := range e.members {
		for _, closer := range slices.Backward(t.closers) {
			if err := panics.Catch(closer); err != nil {
				t.Logger.Warn("closing failed", "cause", err)
			}
		}
	}
	return e.err
}

func (e *executor) add(p *component, index int) *task {
	t := &task{Task: e.describe(p, index), executor: e, component: p, meter: e.Sets[p.number].Meter}
	t.host = taskHost{t}
	e.members = append(e.members, t)
	for _, subscribe := range e.subscribers[p.number] {
		subscribe(t)
	}
	e.current = t
	return t
}

// titles names every component that runs in the goroutine.
func (e *executor) titles() string {
	var all []string
	for _, t := range e.members {
		all = append(all, t.component.Title())
	}
	return strings.Join(all, " or ")
}

// register checks the result of opening a spout or a bolt, and notes which optional methods it has.
func register[C comparable](t *task, opened C, err error) (ok bool) {
	var none C
	if err == nil && opened == none {
		err = batch.Errorf(batch.ErrInvalid, "it was opened as nil")
	}
	t.check(err)
	if err != nil {
		return false
	}
	if c, ok := any(opened).(io.Closer); ok {
		t.closers = append(t.closers, c.Close)
	}
	if f, ok := any(opened).(Finisher); ok {
		t.finish = f.Finish
	}
	return true
}

// check ends the executor if err is not nil, and attributes it to the current task.
func (e *executor) check(err error) {
	if e.err == nil && err != nil {
		e.err = fmt.Errorf("%s (%s), task %d: %w", e.current.component.Title(), e.current.component.site, e.current.ID, err)
	}
}

func (e *executor) live() bool { return e.err == nil && e.ctx.Err() == nil }

// misused ends the task with a [batch.ErrInvalid], for a call that breaks the rules of an [Output].
func (t *task) misused(err error) {
	err = batch.Mark(batch.ErrInvalid, err)
	if h, ok := t.host.(interface{ Abort(error) }); ok {
		h.Abort(err)
	} else if t.hosted {
		t.host.Do(func() error { return err })
	} else {
		t.check(err)
	}
}

// end finishes the tasks in order, once all their senders have ended.
func (e *executor) end() {
	if e.live() {
		e.runCalls()
	}
	for _, t := range e.members {
		e.current = t
		if t.finish != nil && e.live() {
			e.check(t.finish(e.ctx))
		}
		e.flush()
		if !e.live() {
			return
		}
		for _, end := range t.ends {
			end()
		}
		e.err = cmp.Or(e.err, e.Ended(e.ctx))
	}
}

// link makes an edge in each tree of the tuple that is being emitted.
func (t *task) link() (a Anchor) {
	if len(t.roots) > 1 {
		a.more = new(make([]treeEdge, 0, len(t.roots)-1))
	}
	for i, root := range t.roots {
		m := treeEdge{root, t.random.Uint64()}
		t.note(report{root, m.edge, acked})
		if i == 0 {
			a.treeEdge = m
		} else {
			*a.more = append(*a.more, m)
		}
	}
	return a
}

// note queues a report. Consecutive acks in one tree are merged into one report.
func (e *executor) note(r report) {
	spout := spoutOf(r.root)
	switch noted := e.reports[spout]; {
	case len(noted) == 0:
		e.due = append(e.due, spout)
		e.reports[spout] = append(noted, r)
	case r.kind == acked && noted[len(noted)-1].root == r.root && noted[len(noted)-1].kind == acked:
		noted[len(noted)-1].edges ^= r.edges
	default:
		e.reports[spout] = append(noted, r)
	}
}

func (e *executor) flush() {
	for _, spout := range e.due {
		if e.err == nil { // After an error, a task may have acked the parent of a tuple that it could not emit.
			e.reports[spout] = e.ackers[spout].send(e, e.reports[spout])
		}
	}
	e.due = e.due[:0]
	for _, send := range e.unsent {
		send()
	}
	e.unsent = e.unsent[:0]
	for _, t := range e.members {
		t.meter.Count(t.taken, t.emitted, t.acked, t.failed)
		t.taken, t.emitted, t.acked, t.failed = 0, 0, 0, 0
	}
}

// runCalls makes the calls of [Output.Do].
func (e *executor) runCalls() {
	e.mu.Lock()
	calls := e.calls
	e.calls = nil
	e.mu.Unlock()
	for _, c := range calls {
		e.current = c.task
		if e.err == nil {
			e.check(c.call())
		}
	}
	e.current = e.members[0]
}

// taskHost is the [Host] of a task in a topology.
type taskHost struct{ *task }

func (h taskHost) reportAll(a Anchor, kind verdict) {
	if a.root != 0 {
		h.note(a.report(kind))
	}
	for _, m := range a.others() {
		h.note(m.report(kind))
	}
}

func (m treeEdge) report(kind verdict) report {
	if kind != acked {
		m.edge = 0
	}
	return report{m.root, m.edge, kind}
}

func (h taskHost) Ack(a Anchor)    { h.reportAll(a, acked) }
func (h taskHost) Extend(a Anchor) { h.reportAll(a, extended) }

func (h taskHost) Fail(a Anchor, cause error) {
	h.reportAll(a, failed)
	h.reportFault("a tuple failed", cmp.Or(cause, errNoCause), false)
}

var errNoCause = errors.New("no cause was given")

// reportFault shows a fault in the status and logs it, at most once a second.
func (t *task) reportFault(what string, cause error, timedOut bool) {
	if t.ctx.Err() == nil && t.meter.Note(cause.Error, timedOut) {
		t.Logger.Warn(what, "cause", cause)
	}
}

func (h taskHost) Do(do func() error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, call{h.task, do})
	wait.Nudge(h.woken)
}

// ackerRoute leads to the acker of a spout's task: directly on this worker, and else through its input.
type ackerRoute struct {
	local *acker
	input *tasks.Input[[]report]
	index int
}

// send delivers reports, and returns an empty slice for the next ones.
func (a ackerRoute) send(e *executor, reports []report) []report {
	if a.local != nil {
		a.local.take(e.now(), reports)
	} else {
		e.err = a.input.Send(e.ctx, a.index, a.index+1, reports) // They are encoded at once.
	}
	return reports[:0]
}

func (d *deployment) now() time.Duration { return time.Since(d.began) + 1 }
