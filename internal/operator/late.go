package operator

import (
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
)

// refuseLate returns the error that makes a late record a bad one, or nil if a step takes
// such records or the program drops them. watermark is that of the table's clock.
func (s *Step) refuseLate(drops bool, table string, at, watermark int64) error {
	if drops || len(s.Outputs[Late]) > 0 {
		return nil
	}
	show := func(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339Nano) }
	return batch.Errorf(batch.ErrBadRecord, "its time %s is too late for %s, whose watermark is at %s: "+
		"give the clock a longer Lag, call DropLate on it, or take the Late stream of a window or join", show(at), table, show(watermark))
}

// TakeTurn is for a step that takes records in the order of their times. It reports whether the current one is still in that
// order. A drain gives the step records that the watermark has yet to pass, so the last of those is the key's horizon.
func (c *CellState) TakeTurn() bool {
	if c.At < c.Tick.Before[eventtime.Closing] || c.At < c.Horizon && c.Horizon != eventtime.Never {
		return false
	}
	// A time in the future is a stray, and must not make all that follows late.
	if c.At > c.Tick.After[eventtime.Closing] && c.At <= c.Tick.Now {
		c.Horizon = c.At
	}
	return true
}
