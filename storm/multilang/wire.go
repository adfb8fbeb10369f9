package multilang

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

// wire is a child's standard output. Any goroutine may use it.
type wire struct {
	mu     sync.Mutex
	out    io.Writer
	unsent []byte
}

func (w *wire) send(message []byte) {
	w.mu.Lock()
	w.unsent = append(w.unsent, message...)
	full := len(w.unsent) >= 32<<10
	w.mu.Unlock()
	if full {
		w.flush()
	}
}

func (w *wire) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.unsent) > 0 {
		_, _ = w.out.Write(w.unsent) // If the host has gone, the input ends too.
		w.unsent = w.unsent[:0]
	}
}

// clip keeps a text well within a message.
func clip(text string) string { return text[:min(len(text), 1<<20)] }

// logger returns one that sends log messages.
func (w *wire) logger() *slog.Logger {
	line := &logLine{}
	return slog.New(logHandler{slog.NewTextHandler(&line.attrs, nil), w, line})
}

// logHandler sends records to the host's log. It uses a text handler to format their attributes.
type logHandler struct {
	slog.Handler
	wire *wire
	line *logLine
}

type logLine struct {
	sync.Mutex
	attrs bytes.Buffer
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.Handler.WithAttrs(attrs), h.wire, h.line}
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return logHandler{h.Handler.WithGroup(name), h.wire, h.line}
}

func (h logHandler) Handle(ctx context.Context, r slog.Record) error {
	text, level := r.Message, 0
	for level+1 < len(levels) && r.Level >= levels[level+1] {
		level++
	}
	h.line.Lock()
	defer h.line.Unlock()
	h.line.attrs.Reset()
	r.Time = time.Time{}
	r.Level = slog.LevelInfo
	r.Message = ""
	err := h.Handler.Handle(ctx, r)
	text += strings.TrimSuffix(strings.TrimPrefix(h.line.attrs.String(), `level=INFO msg=""`), "\n")
	h.wire.send(append(appendString([]byte(`{"command":"log","level":`+strconv.Itoa(level)+`,"msg":`), clip(text)), "}"+end...))
	h.wire.flush()
	return err
}

// redirectOutput sends what the program prints or logs to a logger, since a stray line would break the protocol.
func redirectOutput(logger *slog.Logger) (restore func(), err error) {
	printed, pipe, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		lines := bufio.NewReaderSize(printed, lineSize)
		for {
			line, _, err := lines.ReadLine()
			if err != nil {
				return
			}
			logger.Info(string(line))
		}
	}()
	stdout := os.Stdout
	was := slog.Default()
	writer := log.Writer()
	flags := log.Flags()
	os.Stdout = pipe
	slog.SetDefault(logger)
	return func() {
		os.Stdout = stdout
		slog.SetDefault(was)
		log.SetOutput(writer)
		log.SetFlags(flags)
		pipe.Close()
		_ = printed.SetReadDeadline(time.Now().Add(stopGrace)) // A subprocess may have the pipe too.
		<-done
		printed.Close()
	}, nil
}
