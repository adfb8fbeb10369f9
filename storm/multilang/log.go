package multilang

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
)

// levels has those of the protocol, from trace to error.
var levels = [...]slog.Level{slog.LevelDebug - 4, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError}

func levelOf(level *int) slog.Level {
	if level == nil || *level < 0 || *level >= len(levels) {
		return slog.LevelInfo
	}
	return levels[*level]
}

// An error quotes the last tailSize bytes of a subprocess's output. A line longer than lineSize is logged in
// pieces.
const tailSize, lineSize = 2 << 10, 16 << 10

func tail(text string) string {
	return strings.Clone(strings.TrimSpace(strings.ToValidUTF8(text[max(0, len(text)-tailSize):], "")))
}

// stderr logs a subprocess's standard error line by line, and keeps its end.
type stderr struct {
	logger *slog.Logger
	line   []byte

	mu  sync.Mutex
	end []byte
}

func (s *stderr) Write(text []byte) (int, error) {
	s.mu.Lock()
	s.end = append(s.end, text...)
	s.end = s.end[max(0, len(s.end)-tailSize):]
	s.mu.Unlock()
	for line := range bytes.Lines(text) {
		s.line = append(s.line, line...)
		if line[len(line)-1] == '\n' || len(s.line) >= lineSize {
			s.flush()
		}
	}
	return len(text), nil
}

func (s *stderr) flush() {
	if line := bytes.TrimRight(s.line, "\r\n"); len(line) > 0 {
		s.logger.Info("standard error", "line", string(line))
	}
	s.line = s.line[:0]
}

func (s *stderr) last() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return tail(string(s.end))
}
