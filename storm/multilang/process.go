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

// process is one life of a subprocess. Goroutines of its own do all that may block, so a
// task only ever waits on channels.
type process struct {
	Command
	outbox
	// inbox has runs of messages in order, and is closed when no more will come. Then readErr says why.
	inbox   chan []message
	readErr error
	wake    func()

	cmd       *exec.Cmd
	pidDir    string
	stdout    *os.File
	stderr    stderr
	run       []message // What the reader has yet to pass on.
	lastError atomic.Pointer[string]

	// These are closed once it has answered the handshake, has exited, and is no longer listened to.
	greeted, exited, dropped chan struct{}
}

// grace is how long each step of a subprocess's end may take.
const grace = time.Second

// start does not wait for the answer to the handshake. wake is called after each change of the inbox.
func start(c Command, hello handshake, wake func()) (_ *process, err error) {
	p := &process{
		Command: c, outbox: outbox{filled: make(chan struct{}, 1)}, inbox: make(chan []message, 2), wake: wake,
		cmd: exec.Command(c.Args[0], c.Args[1:]...), stderr: stderr{logger: c.Logger},
		greeted: make(chan struct{}), exited: make(chan struct{}), dropped: make(chan struct{}),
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
	// A pipe of the Cmd's would be closed at the exit, with the last messages unread.
	stdout, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p.stdout = stdout
	p.cmd.Dir = p.Dir
	p.cmd.SysProcAttr = attributes()
	p.cmd.Env = append(p.cmd.Environ(), p.Env...)
	p.cmd.Stdout = theirs
	p.cmd.Stderr = &p.stderr
	p.cmd.WaitDelay = grace / 4
	stdin, err := p.cmd.StdinPipe()
	if err == nil {
		started := make(chan error)
		go p.live(started)
		err = <-started
	}
	if err != nil {
		stdout.Close()
	}
	return stdin, err
}

// live keeps its thread, since Linux kills the subprocess when the thread that started it ends.
func (p *process) live(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := p.cmd.Start(); err != nil {
		started <- err
		return
	}
	killFamily, err := tether(p.cmd.Process.Pid)
	started <- err
	if err != nil {
		_ = p.cmd.Process.Kill()
	}
	_ = p.cmd.Wait() // ProcessState has the outcome.
	if err == nil {
		killFamily()
	}
	p.stderr.flush()
	p.removePIDDir()
	close(p.exited)
	_ = p.stdout.SetReadDeadline(time.Now().Add(grace))
}

func (p *process) removePIDDir() { _ = os.RemoveAll(p.pidDir) }

func (p *process) write(stdin io.WriteCloser, greeting []byte) {
	defer func() { _ = stdin.Close() }()
	// A write fails when the subprocess has gone or is deaf, and either is noticed elsewhere.
	_, err := stdin.Write(greeting)
	for ready, data := p.greeted, []byte(nil); err == nil; ready = p.filled {
		select {
		case <-ready:
			data = p.take(data)
			_, err = stdin.Write(data)
		case <-p.dropped:
			return
		}
	}
}

func (p *process) read() {
	p.readErr = p.readMessages(newFrames(p))
	p.passOn()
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
			close(p.greeted)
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
			p.removePIDDir() // It has made its file by now, and a worker that is killed cannot tidy up.
		}
		p.run = append(p.run, m)
	}
}

// Read is for the reader, which must hold no message back while it waits for more.
func (p *process) Read(into []byte) (int, error) {
	p.passOn()
	select {
	case <-p.exited: // A child of its own that left the group may keep the pipe open.
		_ = p.stdout.SetReadDeadline(time.Now().Add(grace))
	default:
	}
	n, err := p.stdout.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = io.EOF
	}
	return n, err
}

func (p *process) passOn() {
	if len(p.run) == 0 {
		return
	}
	select {
	case p.inbox <- p.run:
		p.wake()
	case <-p.dropped:
	}
	p.run = nil
}

func (p *process) exits(within time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(within):
		return false
	}
}

// stop closes the subprocess's input, and kills it unless it exits in some time.
func (p *process) stop(patience time.Duration) {
	if patience == 0 {
		_ = p.cmd.Process.Kill() // First, or its complaint of the closed input would hide its last words.
	}
	close(p.dropped)
	if !p.exits(patience) {
		_ = p.cmd.Process.Kill()
		p.exits(5 * grace)
	}
}

// abort ends the subprocess for a fault, which reads as a predicate: "sent ...".
// The result never blames a record, whatever the kind of the fault.
func (p *process) abort(fault error) error {
	what := fault.Error()
	if errors.Is(fault, io.EOF) {
		what = "closed its standard output"
		if p.exits(2 * grace) {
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
