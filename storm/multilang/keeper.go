package multilang

import (
	"fmt"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/storm"
)

// keeper has a task's subprocess, and starts another when it dies. It is for the task's goroutine.
//
// Time-outs are counted in the beats that the task is there to see. So a subprocess is
// not blamed for the time in which its task waited for slow receivers, or was suspended.
type keeper struct {
	Command
	outlets outlets
	hello   handshake
	wake    func()

	beat     time.Duration
	beats    *time.Ticker
	patience int // Timeout in beats.

	p        *process // Nil between two lives.
	startErr error
	deaths   int // Since the last progress.
	startAt  time.Time
}

func newKeeper(c Command, task storm.Task, input []string, out storm.Emitter, streams []Stream) (k *keeper, err error) {
	k = &keeper{wake: func() {}}
	if k.Command, err = c.complete(task.Logger); err != nil {
		return nil, err
	}
	if k.outlets, err = newOutlets(task, out, streams); err != nil {
		return nil, err
	}
	if k.hello, err = describe(task, c.Conf, input, k.outlets); err != nil {
		return nil, err
	}
	k.beat = min(time.Second, k.Timeout/4)
	k.beats = time.NewTicker(k.beat)
	k.patience = int((k.Timeout + k.beat - 1) / k.beat)
	return k, nil
}

// revive starts a subprocess if there is none and its pause is over. It reports whether it has.
func (k *keeper) revive() bool {
	if k.p != nil || time.Now().Before(k.startAt) {
		return false
	}
	if k.p, k.startErr = start(k.Command, k.hello, k.wake); k.startErr != nil {
		k.startErr = batch.Errorf(batch.ErrTransient, "the subprocess %s does not start: %s", k.name(), k.startErr.Error())
		k.pause(k.startErr)
	}
	return k.p != nil
}

// bury ends the subprocess for a fault, and returns the whole story.
func (k *keeper) bury(fault error) error {
	cause := k.p.abort(fault)
	k.p = nil
	k.pause(cause)
	return cause
}

func (k *keeper) pause(cause error) {
	pause := retry.Usual.After(k.deaths)
	k.deaths = k.deaths + 1
	k.startAt = time.Now().Add(pause)
	k.Logger.Warn("a subprocess will be started again", "in", pause, "cause", cause)
}

// hung is the fault of a subprocess that has not done something in time.
func (k *keeper) hung(lack string) error {
	select {
	case <-k.p.greeted:
	default:
		lack = "not answered the handshake"
	}
	return fmt.Errorf("hangs: it has %s for %s, which is its Timeout", lack, k.Timeout)
}

func (k *keeper) Close() error {
	k.beats.Stop()
	if k.p != nil {
		k.p.stop(grace)
		k.p = nil
	}
	return nil
}
