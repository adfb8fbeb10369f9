package eventtime

import (
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
)

// Spec describes the time of a step that has timers.
type Spec struct {
	// Table is the step's, and Node its place in the graph.
	Table string
	Node  int
	// Inputs is empty for processing time. Stamps has the nodes that give records their times.
	Inputs []TimedInput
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

	// The rest follows from the plan. Stages lists those that get a batch's tick, the step's own first,
	// and NextStages those that get it for the batch after.
	Stages, NextStages []int
	// A tick waits until the stages in After have finished the batch.
	After []int
	// Upstream has the tables of all steps with timers before this one.
	Upstream []string
}

// Followed is an earlier step, whose output a clock waits for.
type Followed struct {
	Table string
	// Lag is how far to stay behind the earliest time that it may still emit.
	Lag time.Duration
	// Eager says to wait only for its watermark.
	Eager bool
}

// Forever is a [Spec.Keep] under which nothing expires.
const Forever time.Duration = math.MaxInt64

// clockState is a clock's row in the store, under the empty key. Each partition has another, under its JSON.
type clockState struct {
	WatermarkState
	Frontier int64 `json:"frontier"`
	// The earliest timers are here so that an idle topology need not look.
	Earliest
	Late int64 `json:"late"`
}

// clock is the leader's account of one step's time.
type clock struct {
	Spec
	watermark *Watermark
	frontier  int64
	ticked    batch.TxID // The last batch that has had its tick.
	stored    clockState // As of the last batch that was settled.

	upstream []*clock // One for each of Upstream.
	followed []*clock // One for each of Follows.
	holds    bool     // Some later step waits for its holds.
	warned   time.Time
}

// timing is what a batch has for one clock.
type timing struct {
	stamps map[Partition]*Stamps
	state  clockState
	rows   map[string][]byte
	tick   Tick
}

func newTiming() *timing {
	return &timing{stamps: map[Partition]*Stamps{}, state: clockState{Earliest: NoneEarliest}}
}

func (t *timing) add(from Timing) {
	for _, s := range from.Stamps {
		if t.stamps[s.Key] == nil {
			t.stamps[s.Key] = NewStamps()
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
	return t.state.Next[Closing] <= t.tick.Due(Closing) || t.state.Next[Expiring] <= t.tick.Due(Expiring)
}

func (c Spec) id() state.TableID { return state.TableID{Kind: state.Clock, Name: c.Table} }

// storedPartition has bytes for the name, which need not be UTF-8.
type storedPartition struct {
	Input  int    `json:"input"`
	Source string `json:"source"`
	Name   []byte `json:"partition"`
}

// load reads a clock's rows.
func load(spec Spec, cfg Config) (*clock, error) {
	c := &clock{Spec: spec, ticked: cfg.First - 1, stored: newTiming().state}
	c.stored.WatermarkState = WatermarkState{At: Dawn, Furthest: Dawn}
	c.stored.Frontier = Dawn
	partitions := map[Partition]*Progress{}
	err := cfg.Scan(spec.id(), func(key, value []byte) error {
		if err := c.loadRow(key, value, partitions); err != nil {
			return batch.Errorf(batch.ErrCorrupt, "the store is damaged: the %s does not parse: %w", spec.id(), err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if c.stored.Waiting != Never && !spec.Ordered {
		return nil, batch.Errorf(batch.ErrMismatch, "table %s has records that wait for their turn, "+
			"and its aggregator now has Merge: drain with the earlier program first", spec.Table)
	}
	c.frontier = c.stored.Frontier
	c.watermark = NewWatermark(spec.Inputs, cfg.Readers, cfg.Drain, cfg.Now().UnixMicro(), c.stored.WatermarkState, partitions)
	return c, nil
}

func (c *clock) loadRow(key, value []byte, partitions map[Partition]*Progress) error {
	if len(key) == 0 {
		return json.Unmarshal(value, &c.stored)
	}
	var p storedPartition
	if err := json.Unmarshal(key, &p); err != nil {
		return err
	}
	progress := &Progress{}
	partitions[Partition{Input: p.Input, Source: p.Source, Name: string(p.Name)}] = progress
	return json.Unmarshal(value, progress)
}

// earliestAt returns the earliest time that a result can carry, once time has come so far.
func (c Spec) earliestAt(at int64) int64 {
	if c.Windows == nil || at == Dawn {
		return Before(at, c.Reach)
	}
	first, _ := c.Windows.Around(time.UnixMicro(at))
	return first.Start.UnixMicro()
}

// ceilings returns how far the watermark and the frontier may go, given the states of the steps that
// this one follows. The watermark waits for their first results, and the frontier for their revisions.
func (c *clock) ceilings(stateOf func(*clock) clockState) (watermark, frontier int64) {
	watermark, frontier = Never, Never
	for i, follows := range c.Follows {
		up := c.followed[i]
		s := stateOf(up)
		if follows.Eager {
			watermark = min(watermark, Before(s.At, follows.Lag))
			continue
		}
		watermark = min(watermark, Before(min(up.earliestAt(s.At), s.Hold), follows.Lag))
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
	return max(c.frontier, min(Before(watermark, c.Keep), ceiling))
}

// advance moves on by a batch that the steps before this one have finished.
func (c *clock) advance(b *batchTimes, tick Tick) {
	t := b.timing(c.Table)
	w := c.watermark
	ceiling, frontierCeiling := c.ceilings(func(up *clock) clockState { return b.timing(up.Table).state })
	tick.Before = [...]int64{w.At, c.frontier}
	tick.Holds = c.holds
	// An earlier step that has run out of budget must first emit what is due.
	if slices.ContainsFunc(c.upstream, func(up *clock) bool { return b.timing(up.Table).behind() }) {
		ceiling = w.At
		frontierCeiling = c.frontier
		tick.Final = false
	}
	if len(c.Inputs) == 0 {
		w.At = max(w.At, tick.Now)
		tick.Now = w.At
	} else {
		var rises []Rises
		if c.Ordered && c.Inputs[0].Lag > 0 {
			rises = w.Rises(t.stamps, tick.Now)
		}
		w.Stamp(t.stamps, tick.Now)
		forecast := w.Advance(b.cutAt, ceiling)
		if c.Ordered {
			tick.Order = w.Order(rises, forecast.Release, tick.Now)
		}
		if c.Ordered && tick.Final {
			tick.Order.Release = Never - 1
		}
	}
	c.frontier = c.frontierAt(w.At, frontierCeiling)
	tick.After = [...]int64{w.At, c.frontier}
	t.tick = tick
	t.state.WatermarkState = w.WatermarkState
	t.state.Frontier = c.frontier
	t.rows = map[string][]byte{}
	for p, progress := range w.Changed() {
		key := string(encodeJSON(storedPartition{p.Input, p.Source, []byte(p.Name)}))
		t.rows[key] = nil
		if progress != nil {
			t.rows[key] = encodeJSON(progress)
		}
	}
	c.ticked++
}

// settle returns what a batch that is complete stores.
func (c *clock) settle(t *timing) []state.Change {
	t.state.Late += c.stored.Late
	c.stored = t.state
	t.rows[""] = encodeJSON(t.state)
	return state.ChangesOf(c.id(), t.rows)
}

func encodeJSON[T any](value T) []byte {
	data, _ := json.Marshal(value) // These are numbers, names and bytes.
	return data
}

// overdue reports whether the last commit has left timers that were due.
func (c *clock) overdue() bool {
	s := c.stored
	return s.Next[Closing] <= s.At || s.Next[Expiring] <= s.Frontier || s.Waiting < s.At
}

// open reports whether a drain has windows to close, or records to release.
func (c *clock) open() bool {
	return min(c.stored.Next[Closing], c.stored.Waiting) != Never
}

// lookAgain is how often a clock that waits for one which runs on is looked at.
const lookAgain = int64(time.Second / time.Microsecond)

// peek returns where a batch with no records would move an event clock.
func (c *clock) peek(now int64) (_ Forecast, frontier int64) {
	until := Never
	ceiling, frontierCeiling := c.ceilings(func(up *clock) clockState {
		s := up.stored
		f, frontier := up.peek(now)
		s.At = f.At
		s.Frontier = frontier
		until = min(until, f.Until)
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
	closing := c.stored.Next[Closing]
	expiry := c.stored.Next[Expiring]
	due := min(closing, c.stored.Waiting)
	if expiry != Never && c.Keep != Forever {
		due = min(due, expiry+c.Keep.Microseconds())
	}
	if due == Never || len(c.Inputs) == 0 {
		return due
	}
	f, frontier := c.peek(now)
	switch {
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
