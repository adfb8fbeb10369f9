package multilang

import (
	"fmt"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/storm"
)

// supervisor owns a task's subprocess, and starts another when it dies. Only the task's goroutine may use it.
//
// Timeouts are counted in beats: ticks of a ticker that the task actually receives. So time in which the task was
// blocked on slow receivers, or suspended, is not held against the subprocess.
type supervisor struct {
	Command
	outlets   outlets
	handshake handshake
	wake      func()

	beat         time.Duration
	beats        *time.Ticker
	timeoutBeats int // Timeout in beats.

	proc     *process // Nil while no subprocess is running.
	startErr error
	failures int // Since the last progress.
	startAt  time.Time
}

func newSupervisor(c Command, task storm.Task, input []string, out storm.Emitter, streams []Stream) (s *supervisor, err error) {
	s = &supervisor{wake: func() {}}
	if s.Command, err = c.complete(task.Logger); err != nil {
		return nil, err
	}
	if s.outlets, err = newOutlets(task, out, streams); err != nil {
		return nil, err
	}
	if s.handshake, err = describe(task, c.Conf, input, s.outlets); err != nil {
		return nil, err
	}
	s.beat = min(time.Second, s.Timeout/4)
	s.beats = time.NewTicker(s.beat)
	s.timeoutBeats = int((s.Timeout + s.beat - 1) / s.beat)
	return s, nil
}

// ensureStarted starts a subprocess if none is running and the restart delay has passed. It reports whether it
// started one.
func (s *supervisor) ensureStarted() bool {
	if s.proc != nil || time.Now().Before(s.startAt) {
		return false
	}
	if s.proc, s.startErr = start(s.Command, s.handshake, s.wake); s.startErr != nil {
		s.startErr = batch.Errorf(batch.ErrTransient, "the subprocess %s does not start: %s", s.name(), s.startErr.Error())
		s.scheduleRestart(s.startErr)
	}
	return s.proc != nil
}

// kill ends the subprocess because of a fault, and returns an error that adds the subprocess's last output.
func (s *supervisor) kill(fault error) error {
	cause := s.proc.abort(fault)
	s.proc = nil
	s.scheduleRestart(cause)
	return cause
}

func (s *supervisor) scheduleRestart(cause error) {
	pause := retry.Usual.After(s.failures)
	s.failures++
	s.startAt = time.Now().Add(pause)
	s.Logger.Warn("a subprocess will be started again", "in", pause, "cause", cause)
}

// timeoutError returns the fault for a subprocess that has not done something in time.
func (s *supervisor) timeoutError(what string) error {
	select {
	case <-s.proc.handshakeDone:
	default:
		what = "not answered the handshake"
	}
	return fmt.Errorf("hangs: it has %s for %s, which is its Timeout", what, s.Timeout)
}

func (s *supervisor) Close() error {
	s.beats.Stop()
	if s.proc != nil {
		s.proc.stop(stopGrace)
		s.proc = nil
	}
	return nil
}
