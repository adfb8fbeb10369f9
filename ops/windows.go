package ops

import (
	"errors"
	"fmt"
	"time"

	"github.com/tine/tine/batch"
)

// Window is the time from Start on and before End, in UTC.
type Window = batch.Window

// Windows says how time is cut into windows.
type Windows struct {
	size, slide time.Duration

	calendar     string
	zone         *time.Location
	days, months int
	firstDay     time.Weekday
}

// Tumbling windows have one size, and follow each other from the Unix epoch on.
func Tumbling(size time.Duration) Windows { return Sliding(size, size) }

// Sliding windows have one size, and one begins at each multiple of slide.
func Sliding(size, slide time.Duration) Windows { return Windows{size: size, slide: slide} }

// Days are the calendar days of a time zone, which may have 23 or 25 hours.
func Days(zone *time.Location) Windows { return Windows{calendar: "days", zone: zone, days: 1} }

// Weeks are the calendar weeks of a time zone that begin on a given day.
func Weeks(zone *time.Location, first time.Weekday) Windows {
	return Windows{calendar: "weeks from " + first.String(), zone: zone, days: 7, firstDay: first}
}

// Months are the calendar months of a time zone.
func Months(zone *time.Location) Windows { return Windows{calendar: "months", zone: zone, months: 1} }

// In returns the same calendar in another zone. Tumbling and sliding windows have none, and stay as they are.
func (w Windows) In(zone *time.Location) Windows {
	if w.calendar != "" {
		w.zone = zone
	}
	return w
}

// MostSlices is the most slices that a window, or a span that is read at once, may have.
const MostSlices = 100_000

// Check says what is wrong with the windows.
func (w Windows) Check() error {
	switch {
	case w.calendar != "" && (w.zone == nil || w.zone == time.Local):
		return errors.New("calendar windows need a zone that is the same on every machine: use time.UTC or time.LoadLocation")
	case w.calendar != "" && (w.firstDay < time.Sunday || w.firstDay > time.Saturday):
		return errors.New("a week must begin on a weekday")
	case w.calendar != "":
	case w.slide < time.Millisecond || w.slide > w.size || w.size%time.Microsecond != 0 || w.slide%time.Microsecond != 0:
		return fmt.Errorf("windows of %s that slide by %s cannot be: "+
			"both must be whole microseconds and at least 1ms, and the slide at most the size", w.size, w.slide)
	case w.size/w.slice() > MostSlices:
		return fmt.Errorf("windows of %s that slide by %s have over %d slices: slide by more, and by a part of the size",
			w.size, w.slide, MostSlices)
	}
	return nil
}

// String is stored with a table, so that other windows are not mixed into it.
func (w Windows) String() string {
	switch {
	case w.calendar != "":
		return fmt.Sprint(w.calendar, " in ", w.zone)
	case w.Overlap():
		return fmt.Sprint("windows of ", w.size, " every ", w.slide)
	}
	return fmt.Sprint("windows of ", w.size)
}

// Overlap reports whether a time is in more than one window.
func (w Windows) Overlap() bool { return w.slide < w.size }

func (w Windows) slice() time.Duration {
	a, b := w.size, w.slide
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Slice returns the longest interval around a time in which no window begins or ends. Unless windows overlap, that
// is the time's window.
func (w Windows) Slice(t time.Time) Window {
	if w.calendar == "" {
		start := floor(t, w.slice())
		return Window{Start: start, End: start.Add(w.slice())}
	}
	local := t.In(w.zone)
	year, month, day := local.Date()
	switch {
	case w.months > 0:
		day = 1
	case w.days > 1:
		day -= int(local.Weekday()-w.firstDay+7) % 7
	}
	window := Window{Start: w.dayStart(year, month, day), End: w.dayStart(year, month+time.Month(w.months), day+w.days)}
	if !t.Before(window.End) { // The clock was set back across midnight.
		return w.Slice(window.End)
	}
	return window
}

// Around returns the first and the last window that a time is in.
func (w Windows) Around(t time.Time) (first, last Window) {
	if !w.Overlap() {
		return w.Slice(t), w.Slice(t)
	}
	from := floor(t.Add(-w.size), w.slide).Add(w.slide)
	to := floor(t, w.slide)
	return Window{Start: from, End: from.Add(w.size)}, Window{Start: to, End: to.Add(w.size)}
}

// Next returns the window after another.
func (w Windows) Next(after Window) Window {
	if !w.Overlap() {
		return w.Slice(after.End)
	}
	return Window{Start: after.Start.Add(w.slide), End: after.End.Add(w.slide)}
}

func floor(t time.Time, step time.Duration) time.Time {
	at := t.UnixMicro()
	n := step.Microseconds()
	return time.UnixMicro(at - (at%n+n)%n).UTC()
}

// dayStart returns the first instant of a date, which may have no midnight, or two.
func (w Windows) dayStart(year int, month time.Month, day int) time.Time {
	midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	for at := midnight.Add(-24 * time.Hour); ; {
		local := at.In(w.zone)
		_, offset := local.Zone()
		_, until := local.ZoneBounds()
		if !until.IsZero() && !until.After(at) { // For a zone defined by a rule, ZoneBounds ends a leap year a day early.
			until = at.Add(24 * time.Hour)
		}
		start := midnight.Add(-time.Duration(offset) * time.Second)
		if start.Before(at) {
			return at.UTC()
		}
		if until.IsZero() || start.Before(until) {
			return start
		}
		at = until
	}
}
