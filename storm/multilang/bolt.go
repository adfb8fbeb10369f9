package multilang

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tine/tine/storm"
)

// ErrFailed is in the cause of a tuple that the subprocess itself has failed.
var ErrFailed = errors.New("the subprocess failed the tuple")

// Bolt returns a bolt for [storm.AddBolt] that is a subprocess. It takes tuples of T, and
// emits U to its default stream.
//
// If the subprocess exits, hangs or breaks the protocol, its pending tuples fail, and another is started.
func Bolt[T, U any](c Command, streams ...Stream) storm.OpenBolt[T, U] {
	return func(ctx context.Context, task storm.Task, out *storm.Output[U]) (storm.Bolt[T], error) {
		b, err := newBolt[T](c, task, out, streams)
		if err != nil {
			return nil, err
		}
		b.pollInBackground(ctx)
		b.ensureStarted()
		return b, nil
	}
}

type bolt[T, U any] struct {
	*supervisor
	out   *storm.Output[U]
	input *layout[T]
	ticks <-chan time.Time
	// anchoredOnly makes an emit with no anchor a fault.
	anchoredOnly bool

	// Tuples have ids from 1 up. Those of ticks and heartbeats are negative, and are not kept.
	pending map[int64]storm.Anchor
	lastID  int64
	// silent counts the beats since the last message, and stalled the beats in which no pending tuple made
	// progress.
	silent, stalled int
	// mayExit is true if the last message was a fail, after which libraries tend to exit.
	mayExit bool
	// reason is the error that the subprocess has sent since its last ack or fail, if any.
	reason string

	text    []byte
	anchors []storm.Anchor
}

func newBolt[T, U any](c Command, task storm.Task, out *storm.Output[U], streams []Stream) (_ *bolt[T, U], err error) {
	b := &bolt[T, U]{out: out, pending: map[int64]storm.Anchor{}, ticks: time.Tick(task.Tick)}
	if b.input, err = newLayout[T](); err != nil {
		return nil, err
	}
	b.supervisor, err = newSupervisor(c, task, b.input.names, out, withDefault[U](streams))
	return b, err
}

// pollInBackground makes the task poll the subprocess between tuples too: when it sends something, and twice per
// beat.
func (b *bolt[T, U]) pollInBackground(ctx context.Context) {
	var asked atomic.Bool
	b.wake = func() {
		if !asked.Swap(true) {
			b.out.Do(func() error {
				asked.Store(false)
				b.poll()
				return nil
			})
		}
	}
	go func() {
		ticks := time.Tick(b.beat / 2)
		for {
			select {
			case <-ticks:
				b.wake()
			case <-ctx.Done():
				return
			}
		}
	}()
}

func (b *bolt[T, U]) poll() {
	b.ensureStarted()
	// Receive once more than the inbox holds, to notice if it is closed.
	for turn := 0; b.proc != nil && turn <= cap(b.proc.inbox); turn++ {
		select {
		case run, open := <-b.proc.inbox:
			b.receive(run, open)
		default:
		}
	}
	select {
	case <-b.beats.C:
		b.checkLiveness()
	default:
	}
}

// await handles the subprocess's messages until done returns true, or the subprocess dies.
func (b *bolt[T, U]) await(ctx context.Context, done func() bool) error {
	for b.proc != nil && !done() {
		select {
		case run, open := <-b.proc.inbox:
			b.receive(run, open)
		case <-b.ticks: // The subprocess may hold its tuples until the next tick.
			b.sendTick()
		case <-b.beats.C:
			b.checkLiveness()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (b *bolt[T, U]) Execute(ctx context.Context, tuple storm.Tuple[T]) error {
	if err := b.await(ctx, func() bool { return len(b.pending) < b.MaxPending }); err != nil {
		return err
	}
	// Wait for the restart, so that one crash does not fail every queued tuple.
	b.ensureStarted()
	for b.proc == nil {
		if b.startErr != nil {
			return b.startErr
		}
		select {
		case <-time.After(time.Until(b.startAt)):
		case <-ctx.Done():
			return ctx.Err()
		}
		b.ensureStarted()
	}
	b.lastID++
	text, err := b.input.append(b.begin(b.lastID, *tuple.From), tuple.Value)
	if err == nil {
		text, err = finish(text)
	}
	if err == nil {
		b.proc.send(work, text)
		b.pending[b.lastID] = tuple.Anchor
		b.text = text
	}
	return err
}

// begin encodes the part of a message that comes before the tuple.
func (b *bolt[T, U]) begin(id int64, from storm.Sender) []byte {
	text := appendSerial(append(b.text[:0], `{"id":`...), id)
	text = appendString(append(text, `,"comp":`...), from.Component)
	text = appendString(append(text, `,"stream":`...), from.Stream)
	return append(strconv.AppendInt(append(text, `,"task":`...), int64(from.Task), 10), `,"tuple":`...)
}

func (b *bolt[T, U]) sendSystem(k kind, stream, tuple string) {
	b.lastID++
	if b.proc != nil {
		b.proc.send(k, append(b.begin(-b.lastID, storm.Sender{Component: system, Stream: stream, Task: -1}), tuple+"}"+end...))
	}
}

func (b *bolt[T, U]) sendHeartbeat() { b.sendSystem(heartbeat, heartbeatStream, "[]") }
func (b *bolt[T, U]) sendTick() {
	b.sendSystem(tick, tickStream, fmt.Sprintf("[%.0f]", b.handshake.Conf.Tick))
}

// Tick shares a ticker with await, so that no tick is sent twice.
func (b *bolt[T, U]) Tick(context.Context) error {
	select {
	case <-b.ticks:
		b.sendTick()
	default:
	}
	return nil
}

func (b *bolt[T, U]) checkLiveness() {
	if b.proc == nil {
		return
	}
	b.silent++
	if len(b.pending) > 0 {
		b.stalled++
	}
	if b.silent > b.timeoutBeats {
		b.handleFault(b.timeoutError("answered no heartbeat"))
	} else if b.stalled > b.timeoutBeats {
		b.handleFault(b.timeoutError(fmt.Sprintf("acked none of its %d pending tuples", len(b.pending))))
	}
	b.sendHeartbeat()
}

func (b *bolt[T, U]) Finish(ctx context.Context) error {
	return b.await(ctx, func() bool { return len(b.pending) == 0 })
}

func (b *bolt[T, U]) receive(run []message, open bool) {
	if !open {
		b.handleFault(b.proc.readErr)
		return
	}
	b.silent = 0
	for i := range run {
		if fault := b.handle(&run[i]); fault != nil {
			b.handleFault(fault)
			return
		}
	}
}

// handle ignores commands that it does not know, as Storm does.
func (b *bolt[T, U]) handle(m *message) error {
	b.mayExit = m.Command == "fail"
	switch m.Command {
	case "emit":
		return b.emit(m)
	case "ack", "fail":
		return b.settle(m)
	case "error":
		b.reason = ": " + tail(m.Msg)
	}
	return nil
}

func (b *bolt[T, U]) settle(m *message) error {
	id := serial(m.ID)
	anchor, ok := b.pending[id]
	switch {
	case id < 0:
		return nil
	case !ok:
		return fmt.Errorf("sent %s for the id %s, which is not pending", m.Command, excerpt(m.ID))
	case m.Command == "ack":
		b.out.Ack(anchor)
	default:
		b.out.Fail(anchor, fmt.Errorf("%w%s", ErrFailed, b.reason))
	}
	delete(b.pending, id)
	b.stalled = 0
	b.failures = 0
	b.reason = ""
	return nil
}

func (b *bolt[T, U]) emit(m *message) error {
	b.anchors = b.anchors[:0]
	for _, text := range m.Anchors {
		id := serial(text)
		if anchor, ok := b.pending[id]; ok {
			b.anchors = append(b.anchors, anchor)
			b.stalled = 0
		} else if id >= 0 {
			return fmt.Errorf("anchored a tuple to the id %s, which is not pending", excerpt(text))
		}
	}
	if b.anchoredOnly && len(b.anchors) == 0 {
		return errors.New("emitted a tuple with no anchor, which belongs to no record")
	}
	emit, fault := b.outlets.check(m)
	if fault != nil {
		return fault
	}
	emit(b.anchors...)
	return b.proc.answer(m, b.out.Receivers())
}

func (b *bolt[T, U]) handleFault(fault error) {
	cause := b.kill(fault)
	for _, id := range slices.Sorted(maps.Keys(b.pending)) {
		b.out.Fail(b.pending[id], cause)
	}
	clear(b.pending)
	b.silent = 0
	b.stalled = 0
	b.mayExit = false
	b.reason = ""
}
