package eventtime

import (
	"maps"
	"math"
	"slices"
	"time"
)

// Times are Unix microseconds here. These two come before and after all others.
const (
	Dawn  int64 = math.MinInt64
	Never int64 = math.MaxInt64
)

// Watermark says how far event time has come for one step: up to the slowest of the
// partitions that feed it. Give it each batch's readings and stamps, in txid order.
//
// Invariants:
//
//  1. It never falls.
//  2. A partition with unread records holds it back, for however long.
//  3. One that is caught up holds it back until it has been silent for its input's idle
//     time. When all are idle, it is the furthest that any has come.
//  4. No stray time moves it: see [Progress.trust].
//  5. Records that were made from many hold it back while their sources have more.
//  6. It never passes its ceiling: the earliest time that earlier steps may still emit.
type Watermark struct {
	WatermarkState

	inputs []TimedInput
	drain  bool
	began  int64
	latest int64 // The latest that the clock has shown.

	partitions map[Partition]*Progress
	changed    map[Partition]*Progress // Since the last call of Changed. A nil one is gone.
	readers    map[string][]*Unread    // By source. A nil one has yet to report.
}

// WatermarkState is what is stored beside the partitions.
type WatermarkState struct {
	At int64 `json:"watermark"`
	// Furthest is the most that any partition has allowed, and Heard when the last record came.
	Furthest int64 `json:"furthest"`
	Heard    int64 `json:"heard"`
}

// TimedInput is a stream whose records have event times.
type TimedInput struct {
	// Sources lists those whose partitions its records come from.
	Sources []string
	// Beyond lists those that reach it only through a step that makes records from many.
	Beyond []string
	// Derived says that some of its records come from such a step.
	Derived bool
	// Capped says that earlier steps on event time give it a ceiling.
	Capped    bool
	Lag, Idle time.Duration
	// RunsOn says that when all is idle, event time goes on with the clock.
	RunsOn bool
}

// Partition is one of a source, as one input sees it. Records that were made from many have no source.
type Partition struct {
	Input        int
	Source, Name string
}

// Unread is what a reader has left after a cut, as in batch.Cut.
type Unread struct {
	More       bool
	Partitions map[string]bool
}

// forgetAfter is how long a silent partition is remembered.
const forgetAfter = 24 * time.Hour

// NewWatermark goes on from what was stored. readers has the number for each source.
// Under a drain, a partition that is caught up is idle at once.
func NewWatermark(
	inputs []TimedInput,
	readers map[string]int,
	drain bool,
	now int64,
	state WatermarkState,
	partitions map[Partition]*Progress,
) *Watermark {
	w := &Watermark{WatermarkState: state, inputs: inputs, drain: drain, began: now, latest: Never, partitions: partitions}
	w.changed = map[Partition]*Progress{}
	w.readers = map[string][]*Unread{}
	w.SetClock(now)
	for source, n := range readers {
		w.readers[source] = make([]*Unread, n)
	}
	return w
}

// Read takes in what a reader has left after a cut.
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

// SetClock notes the present. If the clock has been set back, silence is measured from here.
func (w *Watermark) SetClock(now int64) {
	if now < w.latest {
		w.began = min(w.began, now)
		w.Heard = min(w.Heard, now)
		for _, progress := range w.partitions {
			progress.Heard = min(progress.Heard, now)
		}
	}
	w.latest = now
}

// Stamp takes in the event times of a batch.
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
			progress.trust(stamps.inOrderOfTime(), e)
		default:
			progress.trust(stamps, e)
		}
		w.changed[p] = progress
		w.Heard = now
		w.Furthest = max(w.Furthest, w.allows(p))
	}
}

func (w *Watermark) allows(p Partition) int64 {
	return Before(w.partitions[p].Reached, w.inputs[p.Input].Lag)
}

// Before returns the time that is a while earlier.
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

// owed reports whether records that are made from many are still to come. In a drain they are, until its last batch.
func (w *Watermark) owed(in TimedInput) bool {
	return slices.ContainsFunc(in.Beyond, func(source string) bool {
		return w.drain || slices.ContainsFunc(w.readers[source], func(r *Unread) bool {
			return r == nil || r.More || slices.Contains(slices.Collect(maps.Values(r.Partitions)), true)
		})
	})
}

// Forecast is where a watermark may go, if no more records come.
type Forecast struct {
	// At is where it may go now, and Until when that next changes.
	At, Until int64
	// Release is the last time for which all records have come. That is just before At, or while all input is
	// idle, before the ceiling.
	Release int64
	// Runs says that it is going on with the clock.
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

// slowest returns how far the partitions that are not idle allow the watermark to go, or Never if all
// are idle, and when the next one will be.
func (w *Watermark) slowest(now int64) (at, until int64) {
	at, until = Never, Never
	hold := func(p Partition, heard, allows int64) {
		idleAt := heard + w.inputs[p.Input].Idle.Microseconds()
		if unread, _ := w.unread(p); unread {
			at = min(at, allows)
		} else if !w.drain && now < idleAt {
			at = min(at, allows)
			until = min(until, idleAt)
		}
	}
	known := map[Partition]bool{}
	furthest := slices.Repeat([]int64{Dawn}, len(w.inputs))
	for p, progress := range w.partitions {
		if p.Input < len(w.inputs) {
			hold(p, progress.Heard, w.allows(p))
			known[Partition{Input: p.Input, Source: p.Source}] = true
			furthest[p.Input] = max(furthest[p.Input], w.allows(p))
		}
	}
	for input, in := range w.inputs {
		for _, source := range in.Sources {
			// A source that has shown no partition stands for one.
			if p := (Partition{Input: input, Source: source}); !known[p] || slices.Contains(w.readers[source], nil) {
				hold(p, w.began, Dawn)
			}
		}
		if p := (Partition{Input: input}); len(in.Sources) == 0 && !known[p] {
			hold(p, w.began, Dawn)
		}
		if w.owed(in) {
			at = min(at, furthest[input])
		}
	}
	return at, until
}

// Advance moves the watermark as far as it may go.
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

// Changed returns the partitions to store, with nil for those to delete. They hold until the next Stamp.
func (w *Watermark) Changed() map[Partition]*Progress {
	changed := w.changed
	w.changed = map[Partition]*Progress{}
	return changed
}
