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
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/storm"
)

// child is this process as a host's subprocess. It has what a spout and a bolt share.
type child struct {
	ctx   context.Context
	stop  context.CancelCauseFunc
	hello handshake
	task  storm.Task
	wire  *wire

	inbox chan message
	early []message // Taken from the inbox on the way to a reply.
	// link adds to an emit what ties it to the tuples or messages with some ids.
	link func(emit []byte, ids []uint64) []byte
	text []byte

	// Every emit asks where it went, and only Receivers waits for the answer.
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
	// Unless SIGPIPE is asked for, a write to a host that has gone ends the process with no Close.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	greeted := make(chan struct{})
	go func() { c.stop(c.read(newFrames(os.Stdin), greeted)) }()
	select {
	case <-greeted:
		err = c.greet(work)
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

func (c *child) greet(work func(*child) error) error {
	pid := strconv.Itoa(os.Getpid())
	if err := os.WriteFile(filepath.Join(c.hello.PIDDir, pid), nil, 0o600); err != nil {
		return err
	}
	c.wire.send([]byte(`{"pid":` + pid + "}" + end))
	c.wire.flush()
	c.task = c.hello.task()
	c.task.Logger = c.wire.logger()
	restore, err := divert(c.task.Logger)
	if err != nil {
		return err
	}
	defer restore()
	return tasks.Protect(func() error { return work(c) })
}

func (c *child) read(in *frames, greeted chan<- struct{}) error {
	frame, err := in.next()
	if err == nil {
		if err := json.Unmarshal(frame, &c.hello, anyBytes); err != nil || c.hello.PIDDir == "" {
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
		c.answered = c.answered + 1
		c.receivers = receivers
		signalOn(c.answers)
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

func signalOn(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// next waits for a message. There is none if it is woken, or at the end.
func (c *child) next(woken <-chan struct{}) (m message, ok bool) {
	if len(c.early) > 0 {
		m = c.early[0]
		c.early = c.early[1:]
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
	for c.wire.flush(); ; {
		c.mu.Lock()
		answered, receivers := c.answered, c.receivers
		c.mu.Unlock()
		if answered >= c.asked {
			return receivers
		}
		select {
		case m := <-c.inbox:
			c.early = append(c.early, m)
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
	signalOn(c.woken)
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

// check ends the child at an error. Nothing is acked after that.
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

// taskOnWire is for Apache Storm 2.8, which casts a task id to Long and dies if its parser
// has made an Integer. It keeps only the low 32 bits, so a higher one does no harm.
func (c *child) taskOnWire(task int) int64 {
	if c.hello.Conf.StormID != "" {
		return 1<<32 + int64(task)
	}
	return int64(task)
}

// run calls work if a spout or bolt has been opened, and then closes that.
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
