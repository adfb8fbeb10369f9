package storm

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/wait"
)

// Spout is one task of a source of tuples, whose messages have ids of some type. One goroutine
// calls its methods, and an error of any makes the topology recover. It may also be an
// [Activator], a [Waiter], a [Finisher] and an [io.Closer].
type Spout[ID any] interface {
	// Next emits the tuples that are ready, up to [SpoutOutput.Room]. It should not wait for more, since
	// acks and a clean end wait for it. If it emits none, it is called again within 20 ms, or after
	// an [Output.Do]. A drain ends once it emits none while none is pending.
	Next(ctx context.Context) error
	// Ack or Fail is called once for each message. Sending it again is up to the spout. Those
	// that are pending when a task ends are failed before it is closed.
	Ack(ctx context.Context, id ID) error
	Fail(ctx context.Context, id ID) error
}

// Activator is a spout that is told when calls of Next begin, and when a pause or a clean end stops them.
type Activator interface {
	Activate(ctx context.Context, active bool) error
}

// Waiter is a spout that can have more to come though Next emits nothing, as while it
// reconnects. A drain does not end while it is waiting. A stop does.
type Waiter interface {
	Waiting() bool
}

// SpoutOutput is the [Output] of a spout.
type SpoutOutput[T, ID any] struct {
	*Output[T]
	track func(ID) Anchor
	room  func() int
}

// Track begins a message. Its tuples are all those that are anchored to it before the spout's method returns.
func (o *SpoutOutput[T, ID]) Track(id ID) Anchor { return o.track(id) }

// Room returns how many more messages should be begun now.
func (o *SpoutOutput[T, ID]) Room() int { return o.room() }

// OpenSpout makes one task of a spout, on that task's goroutine. ctx lasts as long as the task.
type OpenSpout[T, ID any] = func(ctx context.Context, task Task, out *SpoutOutput[T, ID]) (Spout[ID], error)

// SpoutNode is a spout in a topology, and its default stream.
type SpoutNode[T any] struct{ Stream[T] }

// Parallelism sets the number of tasks on all workers together. The default is one.
func (n SpoutNode[T]) Parallelism(tasks int) SpoutNode[T] {
	n.node().setTasks(tasks)
	return n
}

// MaxPending sets how many messages of each task may be neither acked nor failed. The default is 4,096.
// Fewer are allowed at first, and while bolts are too slow to work off so many within the time-out.
func (n SpoutNode[T]) MaxPending(messages int) SpoutNode[T] {
	n.node().maxPending = checkRange(n.from, "the cap on pending messages", messages, 1, 1<<(slotBits-2))
	return n
}

// Timeout sets the time in which a message's tree must be acked. The default is 30 s.
func (n SpoutNode[T]) Timeout(limit time.Duration) SpoutNode[T] {
	n.node().timeout = checkRange(n.from, "the time-out", limit, time.Millisecond, maxDuration)
	return n
}

// AddSpout adds a spout.
func AddSpout[T, ID any](t *Topology, name string, open OpenSpout[T, ID]) SpoutNode[T] {
	p := t.add("spout", name, open != nil)
	p.Tasks = 1
	p.maxPending = 4096
	p.timeout = 30 * time.Second
	p.deploy = func(d *deployment) {
		c := d.Sets[p.number]
		reports := tasks.NewInput(d.Graph, tasks.Set{Name: "acks for " + name, Homes: c.Homes}, queueSize, reportWire{})
		woken := make([]chan struct{}, len(c.Homes))
		for index, home := range c.Homes {
			at := ackerRoute{input: reports, index: index}
			woken[index] = make(chan struct{}, 1)
			if home == d.Worker {
				at.local = &acker{timeout: p.timeout, wake: func() { wait.Nudge(woken[index]) }}
			}
			d.ackers[d.firstID[p.number]+index] = at
		}
		reports.Serve(func(_ context.Context, index int) (tasks.Handler[[]report], error) {
			return remoteReports{d, d.ackers[d.firstID[p.number]+index].local}, nil
		})
		d.Add(c, func(ctx context.Context, index int) error {
			return d.execute(ctx, p, index, woken[index], func(t *task) { runSpout(t, open) })
		})
	}
	return SpoutNode[T]{Stream[T]{p, Default}}
}

// remoteReports passes the reports from other workers to an acker.
type remoteReports struct {
	*deployment
	acker *acker
}

func (r remoteReports) Handle(_ context.Context, reports []report) error {
	r.acker.take(r.now(), reports)
	return nil
}

func (remoteReports) Close() error { return nil }

// backlogged is a spout that can have messages left to emit. Its Next is then called even during a pause or a
// clean end.
type backlogged interface {
	// backlog reports whether it has messages that it must still emit, and whether it knows of further input.
	backlog() (unsent, more bool)
}

// spoutTask drives a spout.
type spoutTask[ID any] struct {
	*task
	spout Spout[ID]
	acker *acker

	messages []message[ID] // By slot.
	free     []uint32
	begun    []treeEdge // The messages whose own edges are yet to be acked.
	finished []outcome
	metered  int // The number of pending messages that the meter was last given.

	burst     int // The most messages in one call of Next.
	limit     pendingLimit
	turnedAt  time.Duration
	expiredAt time.Duration

	ackedAt, failedAt time.Duration
	failingSince      time.Duration // Zero unless there are failures, and no ack after them.
}

type message[ID any] struct {
	id         ID
	at         time.Duration // Zero for a free slot.
	generation uint32
}

const (
	maxPoll  = 20 * time.Millisecond
	maxBurst = 2 * packetSize
)

func runSpout[T, ID any](t *task, open OpenSpout[T, ID]) {
	s := &spoutTask[ID]{
		task:     t,
		acker:    t.ackers[t.ID].local,
		burst:    maxBurst,
		limit:    newPendingLimit(t.component.maxPending, t.component.timeout),
		turnedAt: t.now(),
	}
	if len(t.members) > 1 {
		s.burst = 1
	}
	spout, err := open(t.ctx, t.Task, &SpoutOutput[T, ID]{newOutput[T](t), s.track, s.room})
	s.spout = spout
	if register(t, spout, err) {
		t.closers = append(t.closers, s.abandon)
		s.run()
	}
}

func (s *spoutTask[ID]) run() {
	alarm := time.NewTimer(0)
	active := false
	poll := time.Duration(0)
	backlogger, _ := s.spout.(backlogged)
	waiter, _ := s.spout.(Waiter)
	for s.live() {
		s.Turn(s.ctx, tasks.Address{Component: s.Component, Task: s.Index})
		mode, changed := s.Gate.Mode()
		if a, ok := s.spout.(Activator); ok && active != (mode == tasks.Active) {
			s.check(a.Activate(s.ctx, !active))
		}
		active = mode == tasks.Active
		s.turnedAt = s.now()
		s.settle()
		s.limit.update(s.turnedAt, s.pending())
		s.runCalls()
		var unsent, more bool
		if backlogger != nil {
			unsent, _ = backlogger.backlog()
		}
		if s.err == nil && s.room() > 0 && (active || unsent) {
			s.next()
		}
		if backlogger != nil {
			unsent, more = backlogger.backlog()
		}
		worked := s.emitted > 0 || len(s.begun) > 0
		s.showFailing(unsent)
		s.send()
		if worked || more && active && !unsent && s.room() > 0 {
			s.watch.Lap()
			poll = 0
			continue
		}
		if s.pending() == 0 && !unsent && (mode == tasks.Ending || active && s.Drain && !more && (waiter == nil || !waiter.Waiting())) {
			return
		}
		poll = min(max(2*poll, time.Millisecond), maxPoll)
		alarm.Reset(poll)
		s.watch.Stop()
		select {
		case <-s.woken:
		case <-changed:
		case <-alarm.C:
		case <-s.ctx.Done():
		}
		s.watch.Start()
	}
}

// next calls the spout's Next. Fused bolts run inside that call, and acks and a clean end wait for it, so the
// burst is adjusted to keep it short.
func (s *spoutTask[ID]) next() {
	s.check(s.spout.Next(s.ctx))
	switch {
	case len(s.members) == 1:
	case s.now()-s.turnedAt > maxPoll/2:
		s.burst = max(1, s.burst/2)
	case len(s.begun) >= s.burst:
		s.burst = min(2*s.burst, maxBurst)
	}
}

func (s *spoutTask[ID]) pending() int { return len(s.messages) - len(s.free) }

// room returns how many messages may be begun now. It is at most a burst, so that bolts work on one while the
// spout makes the next.
func (s *spoutTask[ID]) room() int {
	return max(0, min(s.limit.room(s.pending()), s.burst-len(s.begun)))
}

func (s *spoutTask[ID]) track(id ID) Anchor {
	if len(s.free) == 0 {
		if len(s.messages) == 1<<slotBits {
			s.misused(fmt.Errorf("it has begun %d messages: it must keep to its Room", len(s.messages)))
			return Anchor{}
		}
		s.free = append(s.free, uint32(len(s.messages)))
		s.messages = append(s.messages, message[ID]{})
	}
	slot := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	s.messages[slot].id = id
	s.messages[slot].at = s.turnedAt
	own := treeEdge{rootOf(s.ID, slot, s.messages[slot].generation), s.random.Uint64()}
	s.note(own.report(acked))
	s.begun = append(s.begun, own)
	return Anchor{treeEdge: treeEdge{root: own.root}}
}

func (s *spoutTask[ID]) send() {
	for _, own := range s.begun {
		s.note(own.report(acked))
	}
	s.begun = s.begun[:0]
	s.meter.Pending.Add(int64(s.pending() - s.metered))
	s.metered = s.pending()
	s.limit.update(s.turnedAt, s.pending())
	s.flush()
}

// settle tells the spout of the trees that have finished.
func (s *spoutTask[ID]) settle() {
	now := s.turnedAt
	timeout := s.component.timeout
	if s.pending() > 0 && now-s.expiredAt >= min(timeout/16, time.Second) {
		s.acker.expire(now)
		s.expiredAt = now
	}
	s.finished = s.acker.collect(s.finished)
	if s.acker.late.Swap(false) {
		s.limit.late(now)
	}
	var waited time.Duration
	defer func() { s.meter.Waited.Add(waited.Microseconds()) }()
	for _, f := range s.finished {
		if s.err != nil {
			return
		}
		m := s.release(f.slot)
		switch {
		case f.verdict == acked:
			s.acked++
			waited += now - m.at
			s.limit.acked(now, now-m.at)
			s.ackedAt = now
			s.failingSince = 0
			s.check(s.spout.Ack(s.ctx, m.id))
			continue
		case f.verdict == timedOut && s.limit.timedOut(now, s.pending()):
			s.reportFault("messages time out", fmt.Errorf("a message was not acked within %s", timeout), true)
		}
		s.failed++
		s.failedAt = now
		s.failingSince = cmp.Or(s.failingSince, max(m.at, s.ackedAt))
		s.check(s.spout.Fail(s.ctx, m.id))
	}
}

// showFailing tells the meter how long messages have been failing. Failures that the spout does not retry are
// forgotten after a second.
func (s *spoutTask[ID]) showFailing(unsent bool) {
	if s.pending() == 0 && !unsent && s.turnedAt-s.failedAt > time.Second {
		s.failingSince = 0
	}
	s.watch.Failing.Store(int64(s.failedAt - cmp.Or(s.failingSince, s.failedAt)))
}

func (s *spoutTask[ID]) release(slot uint32) message[ID] {
	m := s.messages[slot]
	s.messages[slot] = message[ID]{generation: m.generation + 1}
	s.free = append(s.free, slot)
	return m
}

// abandon fails the messages that are pending, so that a spout can hand them back to where they came from.
func (s *spoutTask[ID]) abandon() error {
	s.meter.Pending.Add(int64(-s.metered))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), time.Second)
	defer cancel()
	for _, m := range s.messages {
		if m.at == 0 {
			continue
		}
		if err := s.spout.Fail(ctx, m.id); err != nil {
			return fmt.Errorf("fail a pending message: %w", err)
		}
	}
	return nil
}
