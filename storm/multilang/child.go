package multilang

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"github.com/go-json-experiment/json"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/storm"
)

// child is this process as a host's subprocess. It has what a spout and a bolt share.
type child struct {
	ctx       context.Context
	stop      context.CancelCauseFunc
	handshake handshake
	task      storm.Task
	wire      *wire

	inbox   chan message
	backlog []message // Messages taken from the inbox while waiting for a reply.
	// link appends to an emit the anchors or the message id for the given ids.
	link func(emit []byte, ids []uint64) []byte
	text []byte

	// Every emit asks the host for its receivers, but only Receivers waits for the answer. asked counts the
	// requests.
	asked  int
	direct int // The task that the last emit named.

	mu        sync.Mutex
	answered  int
	receivers []int
	calls     []func() error
	woken     chan struct{}
	answers   chan struct{}
}

// errEnded is the cause of a child's clean end.
var errEnded = errors.New("the host has ended this task")

// serve runs a child on the standard input and output of this process.
func serve(work func(*child) error) (err error) {
	c := &child{wire: &wire{out: os.Stdout}, inbox: make(chan message, 16), woken: make(chan struct{}, 1), answers: make(chan struct{}, 1)}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	defer c.stop(nil)
	signalled, release := signal.NotifyContext(c.ctx, os.Interrupt, syscall.SIGTERM)
	defer release()
	context.AfterFunc(signalled, func() { c.stop(errEnded) })
	// Unless SIGPIPE is handled, a write to a host that has gone ends the process before Close is called.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	greeted := make(chan struct{})
	go func() { c.stop(c.read(newFrames(os.Stdin), greeted)) }()
	select {
	case <-greeted:
		err = c.answerHandshake(work)
	case <-c.ctx.Done():
	}
	if cause := context.Cause(c.ctx); err == nil || cause != nil && errors.Is(err, context.Canceled) {
		err = cause
	}
	if err == nil || errors.Is(err, errEnded) {
		return nil
	}
	c.report(err)
	c.wire.flush()
	return err
}

func (c *child) answerHandshake(work func(*child) error) error {
	pid := strconv.Itoa(os.Getpid())
	if err := os.WriteFile(filepath.Join(c.handshake.PIDDir, pid), nil, 0o600); err != nil {
		return err
	}
	c.wire.send([]byte(`{"pid":` + pid + "}" + end))
	c.wire.flush()
	c.task = c.handshake.task()
	c.task.Logger = c.wire.logger()
	restore, err := redirectOutput(c.task.Logger)
	if err != nil {
		return err
	}
	defer restore()
	return panics.Catch(func() error { return work(c) })
}

func (c *child) read(in *frames, greeted chan<- struct{}) error {
	frame, err := in.next()
	if err == nil {
		if err := json.Unmarshal(frame, &c.handshake, anyBytes); err != nil || c.handshake.PIDDir == "" {
			return errors.Join(fmt.Errorf("the host sent %s, and not a handshake", excerpt(frame)), err)
		}
		close(greeted)
	}
	for err == nil {
		if frame, err = in.next(); err == nil {
			err = c.take(frame)
		}
	}
	if errors.Is(err, io.EOF) {
		return errEnded
	}
	return fmt.Errorf("the host %w", err)
}

func (c *child) take(frame []byte) error {
	if bytes.HasPrefix(frame, []byte("[")) {
		var receivers []int
		if err := json.Unmarshal(frame, &receivers); err != nil {
			return fmt.Errorf("sent %s for a list of task ids", excerpt(frame))
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.answered++
		c.receivers = receivers
		wait.Nudge(c.answers)
		return nil
	}
	m, err := parse(frame)
	if err != nil {
		return err
	}
	select {
	case c.inbox <- m:
		return nil
	case <-c.ctx.Done():
		return io.EOF
	}
}

// next waits for a message. ok is false if woken fires first, or the child has ended.
func (c *child) next(woken <-chan struct{}) (m message, ok bool) {
	if len(c.backlog) > 0 {
		m = c.backlog[0]
		c.backlog = c.backlog[1:]
		return m, true
	}
	select {
	case m = <-c.inbox:
		return m, true
	case <-woken:
	case <-c.ctx.Done():
	}
	return m, false
}

// Receivers is [storm.Output.Receivers].
func (c *child) Receivers() []int {
	if c.direct != 0 {
		return []int{c.direct}
	}
	c.wire.flush()
	for {
		c.mu.Lock()
		answered, receivers := c.answered, c.receivers
		c.mu.Unlock()
		if answered >= c.asked {
			return receivers
		}
		select {
		case m := <-c.inbox:
			c.backlog = append(c.backlog, m)
		case <-c.answers:
		case <-c.ctx.Done():
			return nil
		}
	}
}

// Do implements [storm.Host].
func (c *child) Do(call func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, call)
	wait.Nudge(c.woken)
}

// Abort is for [storm.Host].
func (c *child) Abort(err error) { c.check(err) }

// Extend implements [storm.Host]. The protocol has no such message.
func (c *child) Extend(storm.Anchor) {}

func (c *child) runCalls() {
	c.mu.Lock()
	calls := c.calls
	c.calls = nil
	c.mu.Unlock()
	for _, call := range calls {
		if c.ctx.Err() == nil {
			c.check(call())
		}
	}
}

// check ends the child if err is not nil. Nothing is acked after that.
func (c *child) check(err error) {
	if err != nil {
		c.stop(err)
	}
}

func (c *child) report(err error) {
	c.wire.send(append(appendString([]byte(`{"command":"error","msg":`), clip(err.Error())), "}"+end...))
}

func (c *child) connect(out storm.Emitter, streams []Stream) error {
	for _, s := range streams {
		if s.forward == nil {
			return batch.Errorf(batch.ErrInvalid, "a stream does not come from Declare")
		}
		if err := s.forward(out, c); err != nil {
			return err
		}
	}
	return nil
}

func forward[T any](out storm.Emitter, stream storm.Named[T], c *child) error {
	l, err := newLayout[T]()
	if err != nil {
		return err
	}
	head := appendString([]byte(`{"command":"emit","stream":`), string(stream))
	storm.Forward(out, stream, func(value T, task int, anchors []uint64) {
		text := c.link(append(c.text[:0], head...), anchors)
		c.direct = task
		if task != 0 {
			text = strconv.AppendInt(append(text, `,"task":`...), c.taskOnWire(task), 10)
		} else {
			c.asked++
		}
		text, err := l.append(append(text, `,"tuple":`...), value)
		if err == nil {
			text, err = finish(text)
		}
		c.check(err)
		if c.ctx.Err() == nil {
			c.wire.send(text)
			c.text = text
		}
	})
	return nil
}

// taskOnWire works around Apache Storm 2.8, which casts a task id to Long and crashes if its parser produced an
// Integer. Setting bit 32 forces a Long. Storm keeps only the low 32 bits, so the id is unchanged.
func (c *child) taskOnWire(task int) int64 {
	if c.handshake.Conf.StormID != "" {
		return 1<<32 + int64(task)
	}
	return int64(task)
}

// run calls work if the spout or bolt was opened without error, and closes it afterwards.
func run[C comparable](c *child, opened C, err error, work func()) error {
	var none C
	if err == nil && opened == none {
		err = batch.Errorf(batch.ErrInvalid, "it was opened as nil")
	}
	if err != nil {
		return err
	}
	if closer, ok := any(opened).(io.Closer); ok {
		defer func() {
			if err := closer.Close(); err != nil {
				c.task.Logger.Warn("closing failed", "cause", err)
			}
		}()
	}
	work()
	return nil
}
