// Package servertest runs the process of a server for a test, and keeps its output.
package servertest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// startTimeout is how long a server may take to start.
	startTimeout = 3 * time.Minute
	// maxOutput is how many bytes from the end of the output an error quotes.
	maxOutput = 8000
)

// Process is a server that has been started.
type Process struct {
	cmd     *exec.Cmd
	log     string
	ended   chan struct{}
	stopped atomic.Bool
}

// Start runs a command with both of its outputs in the file log, and waits until that
// has one of the ready texts. If the server ends first, the error has its output.
func Start(cmd *exec.Cmd, log string, ready ...string) (*Process, error) {
	out, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	cmd.Stdout, cmd.Stderr = out, out
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, log: log, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome.
		close(p.ended)
	}()
	timeout := time.After(startTimeout)
	for !p.hasPrinted(ready) {
		select {
		case <-p.ended:
			return nil, p.failure("has ended")
		case <-timeout:
			p.Stop(os.Kill)
			return nil, p.failure("was not ready in time")
		case <-time.After(5 * time.Millisecond):
		}
	}
	return p, nil
}

func (p *Process) hasPrinted(texts []string) bool {
	output, _ := os.ReadFile(p.log) // What cannot be read has none of them.
	for _, text := range texts {
		if bytes.Contains(output, []byte(text)) {
			return true
		}
	}
	return false
}

// failure describes a process that has ended.
func (p *Process) failure(what string) error {
	output, err := os.ReadFile(p.log)
	if err != nil {
		output = []byte(err.Error())
	}
	output = output[max(0, len(output)-maxOutput):]
	return fmt.Errorf("%s %s (%v):\n%s", p.cmd.Path, what, p.cmd.ProcessState, output)
}

// Signal sends the process a signal.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Ended is closed once the process has ended.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Stop sends a signal that ends the process, and waits for its end. A nil Process is one that never started.
func (p *Process) Stop(signal os.Signal) {
	if p == nil {
		return
	}
	select {
	case <-p.ended:
	default:
		p.stopped.Store(true)
		_ = p.Signal(signal) // It may just have ended.
		<-p.ended
	}
}

// LogDeath adds the output to a test's log if the process has ended without [Process.Stop].
func (p *Process) LogDeath(t testing.TB) {
	if p == nil || p.stopped.Load() {
		return
	}
	select {
	case <-p.ended:
		t.Log(p.failure("ended during the test"))
	default:
	}
}
