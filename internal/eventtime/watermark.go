package eventtime

import (
	"maps"
	"math"
	"slices"
	"time"
)

// Dawn comes before all other times, and Never after them. Times are Unix microseconds.
const (
	Dawn  int64 = math.MinInt64
	Never int64 = math.MaxInt64
)

// Watermark says how far event time has advanced for one step: up to the slowest of the partitions that feed it.
// For each batch, in txid order, call [Watermark.Read], [Watermark.Stamp] and [Watermark.Advance].
//
// Invariants:
//
//  1. It never falls.
//  2. A partition with unread records holds it back, however long that takes.
//  3. A partition that is caught up holds it back until it has been silent for its input's idle time. When all are
//     idle, the watermark is the furthest that any has reached.
//  4. No stray time moves it: see [Progress.trust].
//  5. An input of derived records, each made from many, holds it back while the sources behind them have unread
//     records.
//  6. It never passes its ceiling: the earliest time that earlier steps may still emit.
type Watermark struct {
	WatermarkState

	inputs  []TimedInput
	drain   bool
	began   int64
	lastNow int64 // The wall clock's last reading.

	partitions map[Partition]*Progress
	changed    map[Partition]*Progress // Since the last call of Changed. Nil stands for a deletion.
	readers    map[string][]*Unread    // By source. A nil one has yet to report.
}

// WatermarkState is the stored state of a watermark, apart from its partitions.
type WatermarkState struct {
	At int64 `json:"watermark"`
	// Furthest is the highest watermark that any one partition has allowed, and Heard is when the last record
	// came.
	Furthest int64 `json:"furthest"`
	Heard    int64 `json:"heard"`
}

// TimedInput is a stream whose records have event times.
type TimedInput struct {
	// Sources lists the sources whose records reach it with their partitions.
	Sources []string
	// Beyond lists the sources that reach it only through a step that makes records from many.
	Beyond []string
	// Derived says that some of its records come from such a step.
	Derived bool
	// Capped says that earlier steps on event time give it a ceiling.
	Capped    bool
	Lag, Idle time.Duration
	// RunsOn says that while all input is idle, event time advances with the wall clock.
	RunsOn bool
}

// Partition is a partition of a source, as one input sees it. Derived records have an empty Source.
type Partition struct {
	Input        int
	Source, Name string
}

// Unread is what a reader has left after a cut, as in [batch.Cut].
type Unread struct {
	More       bool
	Partitions map[string]bool
}

// forgetAfter is how long a silent partition is remembered.
const forgetAfter = 24 * time.Hour

// NewWatermark resumes from a stored state. readers has the number of readers of each source. Under a drain, a
// partition that is caught up is idle at once.
func NewWatermark(
	inputs []TimedInput,
	readers map[string]int,
	drain bool,
	now int64,
	state WatermarkState,
	partitions map[Partition]*Progress,
) *Watermark {
	w := &Watermark{WatermarkState: state, inputs: inputs, drain: drain, began: now, lastNow: Never, partitions: partitions}
	w.changed = map[Partition]*Progress{}
	w.readers = map[string][]*Unread{}
	w.SetClock(now)
	for source, n := range readers {
		w.readers[source] = make([]*Unread, n)
	}
	return w
}

// Read notes what a reader has left unread after a cut.
func (w *Watermark) Read(source string, reader int, left Unread, now int64) {
	w.readers[source][reader] = &left
	for input, in := range w.inputs {
		for name := range left.Partitions {
			if p := (Partition{input, source, name}); w.partitions[p] == nil && slices.Contains(in.Sources, source) {
				w.partitions[p] = &Progress{Reached: Dawn, Heard: now}
			}
		}
	}
}

// SetClock notes the current time. If the wall clock has been set back, silence is measured from now.
func (w *Watermark) SetClock(now int64) {
	if now < w.lastNow {
		w.began = min(w.began, now)
		w.Heard = min(w.Heard, now)
		for _, progress := range w.partitions {
			progress.Heard = min(progress.Heard, now)
		}
	}
	w.lastNow = now
}

// Stamp advances each partition by the event times of a batch.
func (w *Watermark) Stamp(all map[Partition]*Stamps, now int64) {
	if w.Heard == 0 && len(all) > 0 { // Silence is measured from the step's first record.
		w.began = now
		for _, progress := range w.partitions {
			progress.Heard = now
		}
	}
	furthest := w.Furthest
	for p, stamps := range all {
		in := w.inputs[p.Input]
		if len(in.Sources) == 0 {
			p = Partition{Input: p.Input} // A join's result has the origin of whichever record came last.
		}
		if w.partitions[p] == nil {
			w.partitions[p] = &Progress{Reached: Dawn, Heard: now}
		}
		progress := w.partitions[p]
		unread, _ := w.unread(p)
		e := evidence{now: now, lag: in.Lag.Microseconds(), others: Before(furthest, -in.Lag), caughtUp: !unread}
		switch {
		case in.Capped: // The earlier steps have dealt with strays.
			progress.Reached = max(progress.Reached, stamps.Highest[0])
			progress.Heard = now
		case p.Source == "":
			progress.trust(stamps.sortedByTime(), e)
		default:
			progress.trust(stamps, e)
		}
		w.changed[p] = progress
		w.Heard = now
		w.Furthest = max(w.Furthest, w.limitOf(p))
	}
}

// limitOf returns the watermark that one partition allows.
func (w *Watermark) limitOf(p Partition) int64 {
	return Before(w.partitions[p].Reached, w.inputs[p.Input].Lag)
}

// Before returns t minus d. It leaves Dawn and Never as they are.
func Before(t int64, d time.Duration) int64 {
	if t == Dawn || t == Never {
		return t
	}
	return t - d.Microseconds()
}

// unread reports whether a partition has records left, and whether its source lists it.
func (w *Watermark) unread(p Partition) (unread, listed bool) {
	for _, r := range w.readers[p.Source] {
		if r == nil || r.Partitions == nil && r.More {
			return true, true
		}
		if unread, listed := r.Partitions[p.Name]; listed {
			return unread, true
		}
	}
	return false, false
}

// awaitsDerived reports whether an input may still get derived records. In a drain it may, until the last batch.
func (w *Watermark) awaitsDerived(in TimedInput) bool {
	return slices.ContainsFunc(in.Beyond, func(source string) bool {
		return w.drain || slices.ContainsFunc(w.readers[source], func(r *Unread) bool {
			return r == nil || r.More || slices.Contains(slices.Collect(maps.Values(r.Partitions)), true)
		})
	})
}

// Forecast is where a watermark may go, if no more records come.
type Forecast struct {
	// At is where the watermark may go now, and Until is when a partition next turns idle, which may change that.
	At, Until int64
	// Release is the last time for which all records have come. That is just before At or, while all input is
	// idle, just before the ceiling.
	Release int64
	// Runs says that the watermark is advancing with the wall clock.
	Runs bool
}

// Peek returns where Advance would move the watermark.
func (w *Watermark) Peek(now, ceiling int64) Forecast {
	at, until := w.slowest(now)
	f := Forecast{At: at, Until: until}
	idle := at == Never
	if idle {
		f.At = w.Furthest
		f.Runs = f.At != Dawn && !w.drain && slices.ContainsFunc(w.inputs, func(in TimedInput) bool { return in.RunsOn })
	}
	if f.Runs {
		f.At += now - w.Heard
	}
	if f.At >= ceiling {
		f.At = ceiling
		f.Runs = false
		idle = false
	}
	f.At = max(f.At, w.At)
	f.Release = Before(f.At, time.Microsecond)
	if idle {
		f.Release = max(f.At, ceiling-1)
	}
	return f
}

// slowest returns how far the partitions that are not idle allow the watermark to go, or Never if all are idle. It
// also returns when the next of them turns idle.
func (w *Watermark) slowest(now int64) (at, until int64) {
	at, until = Never, Never
	hold := func(p Partition, heard, limit int64) {
		idleAt := heard + w.inputs[p.Input].Idle.Microseconds()
		if unread, _ := w.unread(p); unread {
			at = min(at, limit)
		} else if !w.drain && now < idleAt {
			at = min(at, limit)
			until = min(until, idleAt)
		}
	}
	known := map[Partition]bool{}
	furthest := slices.Repeat([]int64{Dawn}, len(w.inputs))
	for p, progress := range w.partitions {
		if p.Input < len(w.inputs) {
			hold(p, progress.Heard, w.limitOf(p))
			known[Partition{Input: p.Input, Source: p.Source}] = true
			furthest[p.Input] = max(furthest[p.Input], w.limitOf(p))
		}
	}
	for input, in := range w.inputs {
		for _, source := range in.Sources {
			// A source whose partitions are not all known yet counts as one partition with no records.
			if p := (Partition{Input: input, Source: source}); !known[p] || slices.Contains(w.readers[source], nil) {
				hold(p, w.began, Dawn)
			}
		}
		if p := (Partition{Input: input}); len(in.Sources) == 0 && !known[p] {
			hold(p, w.began, Dawn)
		}
		if w.awaitsDerived(in) {
			at = min(at, furthest[input])
		}
	}
	return at, until
}

// Advance moves the watermark as far as it may go. It forgets partitions that are long silent and that no reader
// lists.
func (w *Watermark) Advance(now, ceiling int64) Forecast {
	f := w.Peek(now, ceiling)
	w.At = f.At
	for p, progress := range w.partitions {
		if _, listed := w.unread(p); !listed && now-progress.Heard > forgetAfter.Microseconds() {
			delete(w.partitions, p)
			w.changed[p] = nil
		}
	}
	return f
}

// Changed returns the partitions to store, with nil for those to delete. The values are valid until the next
// Stamp.
func (w *Watermark) Changed() map[Partition]*Progress {
	changed := w.changed
	w.changed = map[Partition]*Progress{}
	return changed
}
