package coordinator

import "time"

// slice is the stretch of time whose input waits for the next batch.
type slice struct {
	end  time.Time // Zero unless input is waiting.
	over bool      // Its input may be cut.
}

func (s *slice) tick(now time.Time, cfg Config, input bool) {
	switch {
	case s.over || cfg.Interval == 0 || cfg.Drain || !s.end.IsZero() && !now.Before(s.end):
		*s = slice{over: true}
	case input && s.end.IsZero():
		s.end = now.Truncate(cfg.Interval).Add(cfg.Interval)
	}
}
