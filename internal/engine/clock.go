package engine

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
)

// Clock describes the time of a step that has timers.
type Clock struct {
	// Table is the step's, and Node its place in the graph.
	Table string
	Node  int
	// Inputs is empty for processing time. Stamps has the nodes that give records their times.
	Inputs []eventtime.TimedInput
	Stamps []int
	// Keep is how far the frontier follows the watermark, unless it is Forever.
	Keep time.Duration
	// SortsLate says that the stamping node must know the frontier.
	SortsLate bool
	// Ordered says that the step's results depend on the order of its records.
	Ordered bool
	// Revises says that a record which is not too late replaces an earlier result.
	Revises bool

	// Follows lists the steps on event time whose output reaches this one with no other in between.
	Follows []Followed
	// A result may carry times from before the watermark: back to the start of the first open one of Windows,
	// if that is set, or else by Reach.
	Windows *ops.Windows
	Reach   time.Duration
}

// Followed is an earlier step, whose output a clock waits for.
type Followed struct {
	Table string
	// Lag is how far to stay behind the earliest time that it may still emit.
	Lag time.Duration
	// Eager says to wait only for its watermark.
	Eager bool
}

// Forever is a [Clock.Keep] under which nothing expires.
const Forever time.Duration = math.MaxInt64

// clockState is a clock's row in the store, under the empty key. Each partition has another, under its JSON.
type clockState struct {
	eventtime.WatermarkState
	Frontier int64 `json:"frontier"`
	// The earliest timers are here so that an idle topology need not look.
	eventtime.Earliest
	Late int64 `json:"late"`
}

// clock is the leader's account of one step's time. Only its loop touches it.
type clock struct {
	Clock
	watermark *eventtime.Watermark
	frontier  int64
	ticked    batch.TxID // The last batch that has had its tick.
	stored    clockState // As of the last batch that was handed to the committer.

	// A tick waits until the stages in after have finished the batch, and goes to those in hearers.
	after, hearers, nextHearers []int
	upstream                    []*clock // All steps with timers before this one.
	followed                    []*clock // One for each of Follows.
	holds                       bool     // Some later step waits for its holds.
	warned                      time.Time
}

// timing is what a batch has for one clock.
type timing struct {
	stamps map[eventtime.Partition]*eventtime.Stamps
	state  clockState
	rows   map[string][]byte
	tick   eventtime.Tick
}

func newTiming() *timing {
	return &timing{stamps: map[eventtime.Partition]*eventtime.Stamps{}, state: clockState{Earliest: eventtime.NoneEarliest}}
}

func (t *timing) add(from operator.Timing) {
	for _, s := range from.Stamps {
		if t.stamps[s.Key] == nil {
			t.stamps[s.Key] = eventtime.NewStamps()
		}
		t.stamps[s.Key].Merge(s.Value)
	}
	if from.Earliest != nil {
		t.state.Earliest = t.state.Min(*from.Earliest)
	}
	t.state.Late += int64(from.Late)
}

// behind reports whether the batch has left timers that were due.
func (t *timing) behind() bool {
	if order := t.tick.Order; order != nil && t.state.Waiting <= order.Release {
		return true
	}
	return t.state.Next[eventtime.Closing] <= t.tick.Due(eventtime.Closing) || t.state.Next[eventtime.Expiring] <= t.tick.Due(eventtime.Expiring)
}

func (c Clock) id() state.TableID { return state.TableID{Kind: state.Clock, Name: c.Table} }

// storedPartition has bytes for the name, which need not be UTF-8.
type storedPartition struct {
	Input  int    `json:"input"`
	Source string `json:"source"`
	Name   []byte `json:"partition"`
}

func (e *epoch) openClock(ctx context.Context, spec Clock) (*clock, error) {
	dawn := eventtime.Dawn
	c := &clock{Clock: spec, ticked: e.first - 1, stored: newTiming().state}
	c.stored.WatermarkState, c.stored.Frontier = eventtime.WatermarkState{At: dawn, Furthest: dawn}, dawn
	partitions := map[eventtime.Partition]*eventtime.Progress{}
	err := state.Scan(ctx, e.cfg.Ledger, e.journal.Head(), spec.id(), func(key, value []byte) (err error) {
		var p storedPartition
		if len(key) == 0 {
			err = json.Unmarshal(value, &c.stored)
		} else if err = json.Unmarshal(key, &p); err == nil {
			progress := &eventtime.Progress{}
			partitions[eventtime.Partition{Input: p.Input, Source: p.Source, Name: string(p.Name)}], err = progress, json.Unmarshal(value, progress)
		}
		if err != nil {
			return batch.Errorf(batch.ErrCorrupt, "the store is damaged: the %s does not parse: %w", spec.id(), err)
		}
		return nil
	})
	if err == nil && c.stored.Waiting != eventtime.Never && !spec.Ordered {
		err = batch.Errorf(batch.ErrMismatch, "table %s has records that wait for their turn, "+
			"and its aggregator now has Merge: drain with the earlier program first", spec.Table)
	}
	readers := map[string]int{}
	for _, source := range e.program.Sources {
		readers[source.Name] = e.layout.readers(source)
	}
	c.frontier, c.watermark = c.stored.Frontier, eventtime.NewWatermark(spec.Inputs, readers, e.cfg.Drain, e.cfg.Now().UnixMicro(), c.stored.WatermarkState, partitions)
	return c, err
}

// earliestAt returns the earliest time that a result can carry, once time has come so far.
func (c Clock) earliestAt(at int64) int64 {
	if c.Windows == nil || at == eventtime.Dawn {
		return eventtime.Before(at, c.Reach)
	}
	first, _ := c.Windows.Around(time.UnixMicro(at))
	return first.Start.UnixMicro()
}

// ceilings returns how far the watermark and the frontier may go, given the states of the steps that
// this one follows. The watermark waits for their first results, and the frontier for their revisions.
func (c *clock) ceilings(stateOf func(*clock) clockState) (watermark, frontier int64) {
	watermark, frontier = eventtime.Never, eventtime.Never
	for i, follows := range c.Follows {
		up := c.followed[i]
		s := stateOf(up)
		if follows.Eager {
			watermark = min(watermark, eventtime.Before(s.At, follows.Lag))
			continue
		}
		watermark = min(watermark, eventtime.Before(min(up.earliestAt(s.At), s.Hold), follows.Lag))
		if c.Revises && up.Revises {
			frontier = min(frontier, up.earliestAt(s.Frontier))
		}
	}
	return watermark, frontier
}

func (c *clock) frontierAt(watermark, ceiling int64) int64 {
	if c.Keep == Forever {
		return c.frontier
	}
	return max(c.frontier, min(eventtime.Before(watermark, c.Keep), ceiling))
}

// advance moves on by a batch that the steps before this one have finished.
func (c *clock) advance(b *prepared, tick eventtime.Tick) {
	t, w := b.timing(c.Table), c.watermark
	ceiling, frontierCeiling := c.ceilings(func(up *clock) clockState { return b.timing(up.Table).state })
	tick.Before, tick.Holds = [...]int64{w.At, c.frontier}, c.holds
	// An earlier step that has run out of budget must first emit what is due.
	if slices.ContainsFunc(c.upstream, func(up *clock) bool { return b.timing(up.Table).behind() }) {
		ceiling, frontierCeiling, tick.Final = w.At, c.frontier, false
	}
	if len(c.Inputs) == 0 {
		w.At = max(w.At, tick.Now)
		tick.Now = w.At
	} else {
		var rises []eventtime.Rises
		if c.Ordered && c.Inputs[0].Lag > 0 {
			rises = w.Rises(t.stamps, tick.Now)
		}
		w.Stamp(t.stamps, tick.Now)
		forecast := w.Advance(b.cutAt, ceiling)
		if c.Ordered {
			tick.Order = w.Order(rises, forecast.Release, tick.Now)
		}
		if c.Ordered && tick.Final {
			tick.Order.Release = eventtime.Never - 1
		}
	}
	c.frontier = c.frontierAt(w.At, frontierCeiling)
	tick.After = [...]int64{w.At, c.frontier}
	t.tick, t.state.WatermarkState, t.state.Frontier, t.rows = tick, w.WatermarkState, c.frontier, map[string][]byte{}
	for p, progress := range w.Changed() {
		key := string(encodeJSON(storedPartition{p.Input, p.Source, []byte(p.Name)}))
		if t.rows[key] = nil; progress != nil {
			t.rows[key] = encodeJSON(progress)
		}
	}
	c.ticked++
}

// settle returns what a batch that is complete stores.
func (c *clock) settle(t *timing) []state.Change {
	t.state.Late += c.stored.Late
	c.stored, t.rows[""] = t.state, encodeJSON(t.state)
	return state.ChangesOf(c.id(), t.rows)
}

func encodeJSON[T any](value T) []byte {
	data, _ := json.Marshal(value) // These are numbers, names and bytes.
	return data
}

// overdue reports whether the last commit has left timers that were due.
func (c *clock) overdue() bool {
	s := c.stored
	return s.Next[eventtime.Closing] <= s.At || s.Next[eventtime.Expiring] <= s.Frontier || s.Waiting < s.At
}

// open reports whether a drain has windows to close, or records to release.
func (c *clock) open() bool {
	return min(c.stored.Next[eventtime.Closing], c.stored.Waiting) != eventtime.Never
}

// lookAgain is how often a clock that waits for one which runs on is looked at.
const lookAgain = int64(time.Second / time.Microsecond)

// peek returns where a batch with no records would move an event clock.
func (c *clock) peek(now int64) (_ eventtime.Forecast, frontier int64) {
	until := eventtime.Never
	ceiling, frontierCeiling := c.ceilings(func(up *clock) clockState {
		s := up.stored
		f, frontier := up.peek(now)
		s.At, s.Frontier, until = f.At, frontier, min(until, f.Until)
		if f.Runs {
			until = min(until, now+lookAgain)
		}
		return s
	})
	f := c.watermark.Peek(now, ceiling)
	f.Until = min(f.Until, until)
	return f, c.frontierAt(f.At, frontierCeiling)
}

// wakeAt returns when a batch with no records would have something to fire, or when to look again.
func (c *clock) wakeAt(now int64) int64 {
	closing, expiry := c.stored.Next[eventtime.Closing], c.stored.Next[eventtime.Expiring]
	due := min(closing, c.stored.Waiting)
	if expiry != eventtime.Never && c.Keep != Forever {
		due = min(due, expiry+c.Keep.Microseconds())
	}
	if due == eventtime.Never || len(c.Inputs) == 0 {
		return due
	}
	switch f, frontier := c.peek(now); {
	case closing <= f.At || expiry <= frontier || c.stored.Waiting <= f.Release:
		return now
	case f.Runs && due > f.At:
		return min(f.Until, now+due-f.At)
	case f.Runs:
		return min(f.Until, now+lookAgain)
	default:
		return f.Until
	}
}
