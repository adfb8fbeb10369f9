package drpc

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/text"
)

// startGrace is how long a start may go on after its first warning before it counts as stalled.
const startGrace = 2 * time.Second

// startup records why a topology has not started yet.
type startup struct {
	cause   atomic.Pointer[string]
	once    sync.Once
	stalled chan struct{}
}

func (s *startup) warn(cause string) {
	s.cause.Store(&cause)
	s.once.Do(func() { time.AfterFunc(startGrace, func() { close(s.stalled) }) })
}

func (s *startup) err() error {
	if cause := s.cause.Load(); cause != nil {
		return batch.Errorf(batch.ErrTransient, "the topology has not started, and keeps trying: %s", text.Redact(*cause))
	}
	return batch.Errorf(batch.ErrTransient, "the topology is still starting: its log says what it waits for")
}

// StartLogger wraps the logger that the topology is started with. Until [Ports.Serve], callers are told the cause
// of its latest warning, such as a store that is down.
func (p *Ports) StartLogger(logger *slog.Logger) *slog.Logger {
	return slog.New(startHandler{logger.Handler(), &p.startup})
}

type startHandler struct {
	slog.Handler
	startup *startup
}

func (h startHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return level == slog.LevelWarn || h.Handler.Enabled(ctx, level)
}

func (h startHandler) Handle(ctx context.Context, r slog.Record) error {
	r.Attrs(func(a slog.Attr) bool {
		if r.Level == slog.LevelWarn && a.Key == "cause" {
			h.startup.warn(a.Value.String())
		}
		return true
	})
	if !h.Handler.Enabled(ctx, r.Level) {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h startHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return startHandler{h.Handler.WithAttrs(attrs), h.startup}
}

func (h startHandler) WithGroup(name string) slog.Handler {
	return startHandler{h.Handler.WithGroup(name), h.startup}
}
