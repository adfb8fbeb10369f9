package multilang

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tine/tine/batch"
)

// process is one run of a subprocess. Its own goroutines do all blocking I/O, so a task only ever waits on
// channels.
type process struct {
	Command
	outbox
	// inbox delivers batches of messages in order. It is closed when no more will come, and readErr then says why.
	inbox   chan []message
	readErr error
	wake    func()

	cmd       *exec.Cmd
	pidDir    string
	stdout    *os.File
	stderr    stderr
	unsent    []message // Messages that were read, but not yet sent to inbox.
	lastError atomic.Pointer[string]

	// These are closed when the subprocess has answered the handshake, when it has exited, and when the task has
	// stopped listening to it.
	handshakeDone, exited, abandoned chan struct{}
}

// stopGrace is how long each step of a subprocess's end may take.
const stopGrace = time.Second

// start starts a subprocess, without waiting for its answer to the handshake. wake is called after each change to
// the inbox.
func start(c Command, hello handshake, wake func()) (_ *process, err error) {
	p := &process{
		Command: c, outbox: outbox{filled: make(chan struct{}, 1)}, inbox: make(chan []message, 2), wake: wake,
		cmd: exec.Command(c.Args[0], c.Args[1:]...), stderr: stderr{logger: c.Logger},
		handshakeDone: make(chan struct{}), exited: make(chan struct{}), abandoned: make(chan struct{}),
	}
	if p.pidDir, err = os.MkdirTemp("", "tine-pid-"); err != nil {
		return nil, err
	}
	hello.PIDDir = p.pidDir
	greeting, err := json.Marshal(hello, anyBytes)
	var stdin io.WriteCloser
	if err == nil {
		stdin, err = p.launch()
	}
	if err != nil {
		p.removePIDDir()
		return nil, err
	}
	go p.write(stdin, append(greeting, end...))
	go p.read()
	return p, nil
}

func (p *process) launch() (io.WriteCloser, error) {
	// Cmd.StdoutPipe would be closed on exit, possibly with the last messages unread.
	stdout, childEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()
	p.stdout = stdout
	p.cmd.Dir = p.Dir
	p.cmd.SysProcAttr = attributes()
	p.cmd.Env = append(p.cmd.Environ(), p.Env...)
	p.cmd.Stdout = childEnd
	p.cmd.Stderr = &p.stderr
	p.cmd.WaitDelay = stopGrace / 4
	stdin, err := p.cmd.StdinPipe()
	if err == nil {
		started := make(chan error)
		go p.runAndWait(started)
		err = <-started
	}
	if err != nil {
		stdout.Close()
	}
	return stdin, err
}

// runAndWait starts the subprocess and waits for it to exit. It locks its OS thread, since Linux kills the
// subprocess when the thread that started it ends.
func (p *process) runAndWait(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := p.cmd.Start(); err != nil {
		started <- err
		return
	}
	killGroup, err := tether(p.cmd.Process.Pid)
	started <- err
	if err != nil {
		_ = p.cmd.Process.Kill()
	}
	_ = p.cmd.Wait() // ProcessState has the outcome.
	if err == nil {
		killGroup()
	}
	p.stderr.flush()
	p.removePIDDir()
	close(p.exited)
	_ = p.stdout.SetReadDeadline(time.Now().Add(stopGrace))
}

func (p *process) removePIDDir() { _ = os.RemoveAll(p.pidDir) }

func (p *process) write(stdin io.WriteCloser, greeting []byte) {
	defer func() { _ = stdin.Close() }()
	// A write fails if the subprocess has exited or closed its input. Both are detected elsewhere.
	_, err := stdin.Write(greeting)
	var data []byte
	ready := p.handshakeDone
	for err == nil {
		select {
		case <-ready:
			ready = p.filled
			data = p.take(data)
			_, err = stdin.Write(data)
		case <-p.abandoned:
			return
		}
	}
}

func (p *process) read() {
	p.readErr = p.readMessages(newFrames(p))
	p.deliver()
	close(p.inbox)
	p.wake()
	p.stdout.Close()
}

func (p *process) readMessages(in *frames) error {
	for count := 0; ; count++ {
		frame, err := in.next()
		if err != nil {
			return err
		}
		m, err := parse(frame)
		switch {
		case err != nil:
			return err
		case count == 0 && m.PID == 0:
			return fmt.Errorf("answered the handshake with %s, and not with its pid", excerpt(frame))
		case count == 0:
			close(p.handshakeDone)
			m.Command = "pid"
		case m.Command == "":
			return fmt.Errorf("sent %s, which has no command", excerpt(frame))
		case m.Command == "log":
			p.Logger.Log(context.Background(), levelOf(m.Level), m.Msg)
		case m.Command == "error":
			p.Logger.Error(m.Msg)
			p.lastError.Store(new(tail(m.Msg)))
		}
		if count == 1 {
			p.removePIDDir() // The pid file exists by now. Remove it early, since a killed worker cannot clean up.
		}
		p.unsent = append(p.unsent, m)
	}
}

// Read reads the subprocess's output. It first delivers the messages parsed so far, so that none is held back
// while the read blocks.
func (p *process) Read(into []byte) (int, error) {
	p.deliver()
	select {
	case <-p.exited: // A grandchild that left the process group may keep the pipe open.
		_ = p.stdout.SetReadDeadline(time.Now().Add(stopGrace))
	default:
	}
	n, err := p.stdout.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = io.EOF
	}
	return n, err
}

func (p *process) deliver() {
	if len(p.unsent) == 0 {
		return
	}
	select {
	case p.inbox <- p.unsent:
		p.wake()
	case <-p.abandoned:
	}
	p.unsent = nil
}

func (p *process) exits(within time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(within):
		return false
	}
}

// stop closes the subprocess's input, and kills it unless it exits within timeout.
func (p *process) stop(timeout time.Duration) {
	if timeout == 0 {
		_ = p.cmd.Process.Kill() // Kill it first, or its complaint about the closed input would displace its last output.
	}
	close(p.abandoned)
	if !p.exits(timeout) {
		_ = p.cmd.Process.Kill()
		p.exits(5 * stopGrace)
	}
}

// abort ends the subprocess because of a fault, whose text continues the sentence "the subprocess ...". The result
// is always transient, so that no record is blamed.
func (p *process) abort(fault error) error {
	what := fault.Error()
	if errors.Is(fault, io.EOF) {
		what = "closed its standard output"
		if p.exits(2 * stopGrace) {
			what = fmt.Sprintf("ended (%s)", p.cmd.ProcessState)
		}
	}
	p.stop(0)
	if last := p.lastError.Load(); last != nil {
		what += "; the last error that it reported: " + *last
	}
	if last := p.stderr.last(); last != "" {
		what += "; its standard error ends: " + last
	}
	return batch.Errorf(batch.ErrTransient, "the subprocess %s (pid %d) %s", p.name(), p.cmd.Process.Pid, what)
}
