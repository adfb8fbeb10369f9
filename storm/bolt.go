package storm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/tasks"
)

// Bolt is one task of a consumer of tuples. One goroutine calls its methods. It may also
// be a [Ticker], a [Finisher] and an [io.Closer].
//
// A task lasts until its topology next recovers from a failure or changes its workers. What
// it holds in memory is then lost, and a new one is opened.
type Bolt[T any] interface {
	// Execute must see to it that the tuple is acked or failed, now or later. An error fails
	// it. One that no retry can fix, such as a [batch.ErrBadRecord], stops the topology.
	Execute(ctx context.Context, tuple Tuple[T]) error
}

// Ticker is a bolt that takes the tick tuples of [BoltNode.TickEvery].
type Ticker interface {
	Tick(ctx context.Context) error
}

// Finisher is told of a clean end: a drain, a stop or a change of workers. By then no message
// is pending and no more tuples will come. Those that it emits are still executed.
type Finisher interface {
	Finish(ctx context.Context) error
}

// BoltFunc is a function as a [Bolt].
type BoltFunc[T any] func(ctx context.Context, tuple Tuple[T]) error

// Execute implements [Bolt].
func (f BoltFunc[T]) Execute(ctx context.Context, tuple Tuple[T]) error { return f(ctx, tuple) }

// Basic returns a bolt that anchors all that a function emits to its input, and acks that unless there is an error.
func Basic[T, U any](out *Output[U], f func(ctx context.Context, value T, emit func(U)) error) Bolt[T] {
	var current Anchor
	emit := func(value U) { out.Emit(value, current) }
	return BoltFunc[T](func(ctx context.Context, tuple Tuple[T]) error {
		current = tuple.Anchor
		err := f(ctx, tuple.Value, emit)
		if err == nil {
			out.Ack(tuple.Anchor)
		}
		return err
	})
}

// OpenBolt makes one task of a bolt, on that task's goroutine. ctx lasts as long as the task.
type OpenBolt[T, U any] = func(ctx context.Context, task Task, out *Output[U]) (Bolt[T], error)

// BoltNode is a bolt in a topology, and its default stream.
type BoltNode[T any] struct{ Stream[T] }

// Parallelism sets the number of tasks on all workers together. By default each worker has its own --parallelism.
func (n BoltNode[T]) Parallelism(tasks int) BoltNode[T] {
	n.node().setTasks(tasks)
	return n
}

// TickEvery has each task, which must be a [Ticker], called at an interval. A task that is busy misses ticks.
func (n BoltNode[T]) TickEvery(interval time.Duration) BoltNode[T] {
	n.node().tick = checkRange(n.from, "the tick interval", interval, time.Millisecond, maxDuration)
	return n
}

const maxDuration = 366 * 24 * time.Hour

// AddBasicBolt adds a [Basic] bolt. Its tasks share the function, which must be safe for concurrent use.
func AddBasicBolt[T, U any](
	t *Topology, name string, f func(ctx context.Context, value T, emit func(U)) error, inputs ...Input[T],
) BoltNode[U] {
	if f == nil {
		return AddBolt[T, U](t, name, nil, inputs...)
	}
	return AddBolt(t, name, func(_ context.Context, _ Task, out *Output[U]) (Bolt[T], error) { return Basic(out, f), nil }, inputs...)
}

// AddBolt adds a bolt with some inputs.
func AddBolt[T, U any](t *Topology, name string, open OpenBolt[T, U], inputs ...Input[T]) BoltNode[U] {
	b := &bolt[T, U]{component: t.add("bolt", name, open != nil), open: open, inputs: inputs}
	if len(inputs) == 0 {
		t.check(fmt.Errorf("bolt %s has no input", name))
	}
	for _, in := range inputs {
		if in.from == nil || in.from.topology != t {
			t.check(fmt.Errorf("an input of %s is not of this topology", name))
			continue
		}
		if in.grouping == none && len(inputs) > 1 {
			t.check(fmt.Errorf("bolt %s cannot run in the goroutines of several senders: use another grouping than None", name))
		}
		b.Fused = in.grouping == none
		b.Inputs = append(b.Inputs, tasks.Subscription{From: in.from.number, Stream: in.stream, Grouping: in.grouping})
	}
	values, err := codec.New[T]()
	b.values = values
	b.wireError = func() error { return err }
	b.deploy = b.deployQueued
	if b.Fused {
		b.deploy = b.deployFused
	}
	return BoltNode[U]{Stream[U]{b.component, Default}}
}

type bolt[T, U any] struct {
	*component
	open   OpenBolt[T, U]
	inputs []Input[T]
	values *codec.Codec[T]
}

func (b *bolt[T, U]) receivers(d *deployment) receivers {
	to := receivers{firstID: d.firstID[b.number]}
	for task, home := range d.Sets[b.number].Homes {
		to.all = append(to.all, task)
		if home == d.Worker {
			to.local = append(to.local, task)
		}
	}
	return to
}

// start opens a task, and returns the function that executes a tuple.
func (b *bolt[T, U]) start(t *task) func(Tuple[T]) {
	out := newOutput[U](t)
	opened, err := b.open(t.ctx, t.Task, out)
	if register(t, opened, err) && b.tick > 0 {
		if ticker, ok := opened.(Ticker); ok {
			go t.tickEvery(b.tick, ticker)
		} else {
			t.misused(errors.New("it is given ticks, and has no method Tick"))
		}
	}
	return func(tuple Tuple[T]) {
		if t.err != nil {
			return
		}
		t.taken++
		if err := opened.Execute(t.ctx, tuple); err != nil && batch.Permanent(err) {
			t.check(err)
		} else if err != nil {
			out.Fail(tuple.Anchor, err)
		}
		if t.watch.Beat() {
			t.overdue = true
		}
	}
}

func (t *task) tickEvery(interval time.Duration, bolt Ticker) {
	var waiting atomic.Bool
	for ticks := time.Tick(interval); ; {
		select {
		case <-t.ctx.Done():
			return
		case <-ticks:
		}
		if !waiting.Swap(true) {
			t.host.Do(func() error {
				defer waiting.Store(false)
				return bolt.Tick(t.ctx)
			})
		}
	}
}

func (b *bolt[T, U]) deployFused(d *deployment) {
	in := b.inputs[0]
	to := b.receivers(d)
	d.subscribers[in.from.number] = append(d.subscribers[in.from.number], func(sender *task) {
		t := sender.add(b.component, sender.Index)
		from := &Sender{sender.Component, in.stream, sender.ID}
		t.meter.Watch(t.ctx) // It counts as a task, though its time is its sender's.
		t.watch.Doing(new(t.titles()))
		execute := b.start(t)
		t.current = sender
		in.tap(sender, to, func(_ int, value T) {
			sender.receivers = append(sender.receivers, t.ID)
			t.current = t
			execute(Tuple[T]{value, sender.link(), from})
			t.current = sender
		})
	})
}

func (b *bolt[T, U]) deployQueued(d *deployment) {
	queues := tasks.NewInput(d.Graph, d.Sets[b.number], queueSize, packetWire[T]{b.values})
	senders := 0
	to := b.receivers(d)
	for _, in := range b.inputs {
		senders += len(d.Sets[in.from.number].Homes)
		d.subscribers[in.from.number] = append(d.subscribers[in.from.number], func(sender *task) { connect(sender, in, to, queues) })
	}
	d.Add(queues.Set, func(ctx context.Context, index int) error {
		return d.execute(ctx, b.component, index, make(chan struct{}, 1), func(t *task) {
			serve(t, queues.Queue(index), senders, b.start(t))
		})
	})
}

// connect subscribes a bolt to a sender, which gathers the tuples in a packet for each of the bolt's tasks.
func connect[T any](sender *task, in Input[T], to receivers, queues *tasks.Input[packet[T]]) {
	from := &Sender{sender.Component, in.stream, sender.ID}
	packets := make([]packet[T], len(to.all))
	sizes := make([]int, len(to.all))
	listed := false
	send := func(task int) {
		if p := packets[task]; len(p) > 0 {
			packets[task] = nil
			sizes[task] = len(p)
			sender.err = cmp.Or(sender.err, queues.Send(sender.ctx, task, task+1, p))
		}
	}
	sendAll := func() {
		for task := range packets {
			send(task)
		}
		listed = false
	}
	in.tap(sender, to, func(task int, value T) {
		if packets[task] == nil {
			packets[task] = make(packet[T], 0, min(sizes[task]*5/4+1, packetSize))
			if !listed {
				listed = true
				sender.unsent = append(sender.unsent, sendAll)
			}
		}
		sender.receivers = append(sender.receivers, to.firstID+task)
		packets[task] = append(packets[task], Tuple[T]{value, sender.link(), from})
		if len(packets[task]) == packetSize {
			send(task)
		}
	})
	sender.ends = append(sender.ends, func() { sender.err = cmp.Or(sender.err, queues.Send(sender.ctx, 0, len(to.all), nil)) })
}

// linger is how long a bolt's tuples and acks may wait for the rest of its packet.
const linger = 500 * time.Microsecond

// serve executes packets until every sender has ended.
func serve[T any](t *task, packets <-chan packet[T], senders int, execute func(Tuple[T])) {
	for t.flush(); senders > 0 && t.live(); t.flush() {
		t.watch.Stop()
		var p packet[T]
		select {
		case p = <-packets:
			if len(p) == 0 {
				senders--
			}
		case <-t.woken:
			t.watch.Start()
			t.runCalls()
			continue
		case <-t.ctx.Done():
			return
		}
		t.Turn(t.ctx, tasks.Address{Component: t.Component, Task: t.Index})
		t.watch.Start()
		// Reading the clock is costly, so it is read at strides that double while tuples are quick. overdue forces
		// a read, in case they have turned slow.
		stride := 1
		nextCheck := 1
		flushed := t.now()
		for i := 0; i < len(p) && t.err == nil; {
			execute(p[i])
			i++
			if i < nextCheck && !t.overdue || i == len(p) {
				continue
			}
			stride = min(2*stride, 32)
			t.overdue = false
			if t.now()-flushed > linger {
				if t.ctx.Err() != nil {
					return
				}
				t.runCalls()
				t.flush()
				t.watch.Lap()
				stride = 1
				flushed = t.now()
			}
			nextCheck = i + stride
		}
	}
}
