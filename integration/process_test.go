//go:build unix

package integration

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience ends a program that hangs. No healthy run comes near it.
const patience = 6 * time.Minute

// process is a program that a test has started. It never outlives the test.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr transcript
	ended          chan struct{}
}

// start runs one of the programs under test, or any other by its absolute path.
func (w workspace) start(program string, args ...string) *process {
	w.t.Helper()
	if !filepath.IsAbs(program) {
		program = filepath.Join(binaries, program)
	}
	ctx, cancel := context.WithTimeout(w.t.Context(), patience+*soakFlag)
	p := &process{t: w.t, cmd: exec.CommandContext(ctx, program, args...), ended: make(chan struct{})}
	p.stdout.grown, p.stderr.grown = make(chan struct{}, 1), make(chan struct{}, 1)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = w.dir, &p.stdout, &p.stderr
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TINE_") })
	p.cmd.Env = slices.Concat(inherited, []string{"TINE_HTTP=off", "TINE_GRPC=off"}, w.env, []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"})
	if err := p.cmd.Start(); err != nil {
		cancel()
		w.t.Fatal(err)
	}
	go func() {
		defer close(p.ended)
		defer cancel()
		_ = p.cmd.Wait() // The exit code says it all.
	}()
	w.t.Cleanup(func() { <-p.ended })
	return p
}

// awaitLog waits until the program has written text to standard error.
func (p *process) awaitLog(text string) {
	p.t.Helper()
	p.await(&p.stderr, text)
}

// awaitOutput does the same for standard output.
func (p *process) awaitOutput(text string) {
	p.t.Helper()
	p.await(&p.stdout, text)
}

func (p *process) await(in *transcript, text string) {
	p.t.Helper()
	for !strings.Contains(in.String(), text) {
		select {
		case <-in.grown:
		case <-p.ended:
			p.wait().contains("output", in.String(), []string{text})
		}
	}
}

func (p *process) signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("%v: %v", err, p.wait())
	}
}

func (p *process) wait() result {
	<-p.ended
	return result{t: p.t, cmd: p.cmd, code: p.cmd.ProcessState.ExitCode(), stdout: p.stdout.String(), stderr: p.stderr.String()}
}

// transcript is output that may be read while it is written.
type transcript struct {
	mu    sync.Mutex
	text  bytes.Buffer
	grown chan struct{}
}

func (t *transcript) Write(text []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case t.grown <- struct{}{}:
	default:
	}
	return t.text.Write(text)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// killed is the exit code of a process that a signal has ended.
const killed = -1

// result is how a program ended. Its checks end the test if they fail.
type result struct {
	t              *testing.T
	cmd            *exec.Cmd
	code           int
	stdout, stderr string
}

func (r result) String() string {
	return r.cmd.String() + ": " + r.cmd.ProcessState.String() + "\nstdout:\n" + r.stdout[:min(len(r.stdout), 2000)] + "\nstderr:\n" + r.stderr
}

func (r result) exits(code int) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("want exit code %d from %v", code, r)
	}
	return r
}

// prints checks the whole of standard output.
func (r result) prints(text string) result {
	r.t.Helper()
	if r.stdout != text {
		r.t.Fatalf("want the output %q from %v", text, r)
	}
	return r
}

// shows checks parts of standard output.
func (r result) shows(parts ...string) result {
	r.t.Helper()
	return r.contains("standard output", r.stdout, parts)
}

// says checks parts of standard error.
func (r result) says(parts ...string) result {
	r.t.Helper()
	return r.contains("standard error", r.stderr, parts)
}

func (r result) contains(stream, text string, parts []string) result {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.t.Fatalf("want %q on the %s of %v", part, stream, r)
		}
	}
	return r
}
