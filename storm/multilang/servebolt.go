package multilang

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/storm"
)

// ServeBolt runs one task of a bolt as the subprocess of a ShellBolt in Apache Storm. Call it
// from main. It returns nil when the host closes standard input or sends SIGTERM.
//
// It takes over standard input and output. Meanwhile what is printed to [os.Stdout], or logged
// with the task's logger or the default one, goes to the host's log.
//
// The protocol has no clean end and no way to extend a time-out, so Finish is never called and Extend does nothing.
func ServeBolt[T, U any](open storm.OpenBolt[T, U], streams ...Stream) error {
	return serve(func(c *child) (err error) {
		b := &childBolt[T]{child: c, pending: map[uint64]jsontext.Value{}}
		c.link = b.anchor
		out := storm.NewOutput[U](b)
		if b.input, err = newLayout[T](); err != nil {
			return err
		}
		if err := c.connect(out, withDefault[U](streams)); err != nil {
			return err
		}
		b.bolt, err = open(c.ctx, c.task, out)
		return run(c, b.bolt, err, b.work)
	})
}

type childBolt[T any] struct {
	*child
	bolt  storm.Bolt[T]
	input *layout[T]
	// pending maps the id of each anchor to the host's id for the tuple, which is sent back unchanged.
	pending    map[uint64]jsontext.Value
	lastID     uint64
	reportedAt time.Time
}

func (b *childBolt[T]) work() {
	b.runCalls()
	for b.ctx.Err() == nil {
		b.wire.flush()
		if m, ok := b.next(b.woken); ok {
			b.execute(&m)
		}
		b.runCalls()
	}
}

func (b *childBolt[T]) execute(m *message) {
	if m.Task == -1 && m.Stream == heartbeatStream {
		b.wire.send([]byte(syncMessage))
		return
	}
	if !m.hasID() {
		b.check(errors.New("the host sent a tuple with no id"))
		return
	}
	b.lastID++
	anchor := storm.HostAnchor(b.lastID)
	b.pending[b.lastID] = m.ID
	if m.Comp == system && m.Stream == tickStream {
		if ticker, ok := b.bolt.(storm.Ticker); ok {
			b.check(ticker.Tick(b.ctx))
		}
		b.Ack(anchor)
		return
	}
	value, err := b.input.decode(m.Tuple)
	if err != nil {
		b.Fail(anchor, fmt.Errorf("a tuple from %s does not fit: %w", m.Comp, err))
		return
	}
	from := &storm.Sender{Component: m.Comp, Stream: m.Stream, Task: m.Task}
	err = b.bolt.Execute(b.ctx, storm.Tuple[T]{Value: value, Anchor: anchor, From: from})
	if err != nil {
		b.Fail(anchor, err)
	}
	if batch.Permanent(err) {
		b.check(err)
	}
}

func (b *childBolt[T]) anchor(emit []byte, ids []uint64) []byte {
	emit = append(emit, `,"anchors":[`...)
	for i, id := range ids {
		if b.pending[id] == nil {
			b.check(batch.Errorf(batch.ErrInvalid, "a tuple is anchored to one that has been acked or failed"))
		}
		if i > 0 {
			emit = append(emit, ',')
		}
		emit = append(emit, b.pending[id]...)
	}
	return append(emit, ']')
}

// Ack implements [storm.Host].
func (b *childBolt[T]) Ack(a storm.Anchor) { b.settle("ack", a) }

// Fail implements [storm.Host]. It reports one cause a second at most.
func (b *childBolt[T]) Fail(a storm.Anchor, cause error) {
	if time.Since(b.reportedAt) >= time.Second {
		b.reportedAt = time.Now()
		b.report(cmp.Or(cause, errors.New("a tuple failed")))
	}
	b.settle("fail", a)
}

// settle ignores an id that is not pending, for which Storm would end its worker.
func (b *childBolt[T]) settle(command string, a storm.Anchor) {
	if id := b.pending[a.HostID()]; id != nil && b.ctx.Err() == nil {
		delete(b.pending, a.HostID())
		b.wire.send([]byte(`{"command":"` + command + `","id":` + string(id) + "}" + end))
	}
}
