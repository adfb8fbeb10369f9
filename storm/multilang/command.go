package multilang

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tine/tine/batch"
)

// Command says how to start a subprocess, of which each task has its own.
type Command struct {
	// Args is the program and its arguments. No shell reads them.
	Args []string
	// Dir is the working directory, and Env is added to the worker's environment, each as NAME=VALUE.
	Dir string
	Env []string
	// Conf is a JSON object of settings, which the subprocess finds in its handshake.
	Conf json.RawMessage
	// Timeout is how long the subprocess may take to start, be silent, or hold tuples
	// and ack none, before it is killed. The default is 30 s.
	Timeout time.Duration
	// MaxPending is how many tuples a bolt or a function may have neither acked nor
	// failed. The default is 1,000. A spout has that of its [storm.SpoutNode].
	MaxPending int
	// Logger takes the subprocess's log and standard error. The default is the task's, and [slog.Default] for a [Function].
	Logger *slog.Logger
}

// complete checks a command, and fills in its defaults.
func (c Command) complete(logger *slog.Logger) (Command, error) {
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.MaxPending = cmp.Or(c.MaxPending, 1000)
	switch {
	case len(c.Args) == 0:
		return c, batch.Errorf(batch.ErrInvalid, "the command of a subprocess has no Args")
	case c.Timeout < time.Millisecond || c.MaxPending < 0:
		return c, batch.Errorf(batch.ErrInvalid,
			"a subprocess needs a Timeout of at least 1ms and a MaxPending of at least 1, and has %s and %d", c.Timeout, c.MaxPending)
	}
	program := c.Args[0]
	if filepath.Base(program) != program && !filepath.IsAbs(program) {
		program = cmp.Or(c.Dir, ".") + string(filepath.Separator) + program
	}
	if _, err := exec.LookPath(program); err != nil {
		return c, batch.Errorf(batch.ErrInvalid, "cannot run a subprocess: %w", err)
	}
	c.Logger = cmp.Or(c.Logger, logger).With("subprocess", c.name())
	return c, nil
}

// name leaves out the arguments, which may hold a secret or a whole script.
func (c Command) name() string { return filepath.Base(c.Args[0]) }
