package coordinator

import "time"

// interval is the stretch of time whose input waits for the next batch.
type interval struct {
	end  time.Time // Zero unless input is waiting.
	over bool      // Its input may be cut.
}

func (s *interval) tick(now time.Time, cfg Config, input bool) {
	switch {
	case s.over || cfg.Interval == 0 || cfg.Drain || !s.end.IsZero() && !now.Before(s.end):
		*s = interval{over: true}
	case input && s.end.IsZero():
		s.end = now.Truncate(cfg.Interval).Add(cfg.Interval)
	}
}
