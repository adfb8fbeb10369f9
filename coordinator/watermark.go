package coordinator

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
//  4. No single record moves it far: see [Progress.trust].
//  5. Records that were made from many hold it back while their sources have more, and
//     until all is idle, keep it behind the steps that made them.
type Watermark struct {
	WatermarkState
	// Upstream is the least watermark of the steps before this one, or Never.
	Upstream int64

	inputs []TimedInput
	drain  bool
	began  int64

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
	Beyond    []string
	Lag, Idle time.Duration
	// RunsOn says that when all is idle, event time goes on with the clock.
	RunsOn bool
}

// Partition is one of a source, as one input sees it. Records that were made from many have no source.
type Partition struct {
	Input        int
	Source, Name string
}

// Unread is a reader's word on what it has left, as in batch.Cut.
type Unread struct {
	More       bool
	Partitions map[string]bool
}

// forgetAfter is how long a silent partition is remembered.
const forgetAfter = 24 * time.Hour

// NewWatermark goes on from what was stored. readers has the number for each source.
// Under a drain, a partition that is caught up is idle at once.
func NewWatermark(inputs []TimedInput, readers map[string]int, drain bool, now int64, state WatermarkState, partitions map[Partition]*Progress) *Watermark {
	w := &Watermark{WatermarkState: state, Upstream: Never, inputs: inputs, drain: drain, began: now, partitions: partitions, changed: map[Partition]*Progress{}, readers: map[string][]*Unread{}}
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

// Stamp takes in the event times of a batch.
func (w *Watermark) Stamp(all map[Partition]*Stamps, now int64) {
	for p, stamps := range all {
		if w.partitions[p] == nil {
			w.partitions[p] = &Progress{Reached: Dawn}
		}
		progress := w.partitions[p]
		unread, _ := w.unread(p)
		progress.trust(stamps, now, p.Source == "", !unread)
		w.changed[p], w.Heard, w.Furthest = progress, now, max(w.Furthest, w.allows(p))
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

// Peek returns where Advance would move the watermark, and when that next changes if no
// record comes. With runs, it is going on with the clock.
func (w *Watermark) Peek(now int64) (at, until int64, runs bool) {
	at, until = Never, Never
	hold := func(p Partition, heard, allows int64) {
		idleAt := heard + w.inputs[p.Input].Idle.Microseconds()
		if unread, _ := w.unread(p); unread {
			at = min(at, allows)
		} else if !w.drain && now < idleAt {
			at, until = min(at, allows), min(until, idleAt)
		}
	}
	known, furthest := map[Partition]bool{}, slices.Repeat([]int64{Dawn}, len(w.inputs))
	for p, progress := range w.partitions {
		if p.Input < len(w.inputs) {
			hold(p, progress.Heard, w.allows(p))
			known[Partition{Input: p.Input, Source: p.Source}], furthest[p.Input] = true, max(furthest[p.Input], w.allows(p))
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
	for _, in := range w.inputs {
		if len(in.Beyond) > 0 && at != Never {
			at = min(at, Before(w.Upstream, in.Lag))
		}
	}
	if at == Never {
		at = w.Furthest
		if runs = at != Dawn && !w.drain && slices.ContainsFunc(w.inputs, func(in TimedInput) bool { return in.RunsOn }); runs {
			at += now - w.Heard
		}
	}
	return max(at, w.At), until, runs
}

// Advance moves the watermark as far as it may go.
func (w *Watermark) Advance(now int64) {
	w.At, _, _ = w.Peek(now)
	for p, progress := range w.partitions {
		if _, listed := w.unread(p); !listed && now-progress.Heard > forgetAfter.Microseconds() {
			delete(w.partitions, p)
			w.changed[p] = nil
		}
	}
}

// Changed returns the partitions to store, with nil for those to delete. They hold until the next Stamp.
func (w *Watermark) Changed() map[Partition]*Progress {
	changed := w.changed
	w.changed = map[Partition]*Progress{}
	return changed
}
