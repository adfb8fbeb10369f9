package stdout

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/go-json-experiment/json"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

// JSONLines prints a line for each record, by the rules of [encoding/json]. It refuses
// a record that JSON cannot hold, such as one with a NaN or with a string that is not
// UTF-8. A pipe that has been closed stops the topology.
func JSONLines[T any]() batch.Sink[T] { return &sink[T]{} }

type sink[T any] struct {
	torn atomic.Pointer[[]byte] // The rest of a line that a full disk cut short.
}

func (s *sink[T]) Open(_ context.Context, at batch.Outlet) (batch.Writer[T], batch.Commit, error) {
	// Unless SIGPIPE is handled, a closed pipe ends the process silently.
	pipe := make(chan os.Signal, 1)
	signal.Notify(pipe, syscall.SIGPIPE)
	return &writer[T]{sink: s, out: os.Stdout, pipe: pipe, options: codec.StrictJSON[T]()}, at.Known, nil
}

type writer[T any] struct {
	*sink[T]
	out     *os.File
	pipe    chan os.Signal
	options json.Options
}

func (w *writer[T]) Write(ctx context.Context, out batch.Output[T]) error {
	var lines []byte
	refusals := batch.Refusals{}
	for i := range out.Records {
		line, err := json.Marshal(&out.Records[i], w.options)
		if err != nil {
			refusals[i] = err
		}
		lines = append(append(lines, line...), '\n')
	}
	if len(refusals) > 0 {
		return refusals
	}
	return classifyError(w.print(ctx, lines))
}

func (w *writer[T]) print(ctx context.Context, lines []byte) error {
	torn := w.torn.Swap(nil)
	if torn != nil {
		lines = append(*torn, lines...)
	}
	for done := 0; done < len(lines); {
		n, err := w.out.Write(piece(lines[done:]))
		done += n
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			if done == 0 && torn != nil || done > 0 && lines[done-1] != '\n' {
				w.torn.Store(new(bytes.Clone(firstLine(lines[done:]))))
			}
			return err
		}
	}
	if info, err := w.out.Stat(); err == nil && info.Mode().IsRegular() {
		return w.out.Sync()
	}
	return nil
}

// atomicWrite is the largest write that a Linux pipe takes whole or not at all, even if others write to it or the
// process is killed.
const atomicWrite = 4096

// piece returns as many whole lines as one atomic write holds, and at least one.
func piece(lines []byte) []byte {
	if end := bytes.LastIndexByte(lines[:min(len(lines), atomicWrite)], '\n'); end >= 0 {
		return lines[:end+1]
	}
	return firstLine(lines)
}

func firstLine(lines []byte) []byte { return lines[:bytes.IndexByte(lines, '\n')+1] }

func classifyError(err error) error {
	switch {
	case errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.EBADF), errors.Is(err, os.ErrClosed):
		return batch.Errorf(batch.ErrInvalid, "standard output has been closed (%w): what was not printed comes at the next start", err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return batch.Mark(batch.ErrTransient, err)
	}
	return err
}

func (w *writer[T]) Close() error {
	signal.Stop(w.pipe)
	return nil
}
