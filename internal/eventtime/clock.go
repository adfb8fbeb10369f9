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

// Spec describes the clock of a step that has timers.
type Spec struct {
	// Table is the name of the step's table, and Node is the step's place in the graph.
	Table string
	Node  int
	// Inputs is empty for a step on processing time. Stamps lists the nodes that assign event times to its
	// records.
	Inputs []TimedInput
	Stamps []int
	// Keep is how far the frontier trails the watermark. With [Forever], the frontier does not move.
	Keep time.Duration
	// SortsLate says that the node which assigns event times also separates late records, and so needs the
	// frontier.
	SortsLate bool
	// Ordered says that the step's results depend on the order of its records.
	Ordered bool
	// ByTime says that this is the order of their times, and not that of their sources.
	ByTime bool
	// Revises says that a record which is not too late replaces an earlier result.
	Revises bool

	// Follows lists the event-time steps whose output reaches this one with no other such step in between.
	Follows []Followed
	// Windows and Reach bound how far before the watermark the time of a result can be. If Windows is set, the
	// bound is the start of the first open window. Otherwise it is Reach before the watermark.
	Windows *ops.Windows
	Reach   time.Duration
	// Zoned says that the windows are those of a calendar in any zone, and that Windows has them in UTC.
	Zoned bool

	// The fields from here on follow from the plan. Stages lists the stages that get a batch's tick, with the
	// step's own stage first. NextStages lists those that get it for the following batch.
	Stages, NextStages []int
	// A tick waits until the stages in After have finished the batch.
	After []int
	// Upstream has the tables of all steps with timers before this one.
	Upstream []string
}

// Followed is an earlier step whose output a clock waits for.
type Followed struct {
	Table string
	// Lag is how far to stay behind the earliest time that the earlier step may still emit.
	Lag time.Duration
	// Eager says to wait only for the earlier step's watermark, and not for the results that it still holds.
	Eager bool
}

// Forever is a [Spec.Keep] under which nothing expires.
const Forever time.Duration = math.MaxInt64

// clockState is a clock's row in the store, under the empty key. Each partition has a row too, whose key is a
// [storedPartition] as JSON.
type clockState struct {
	WatermarkState
	Frontier int64 `json:"frontier"`
	// The earliest timers are stored here, so that an idle topology need not read the table of timers.
	Earliest
	Late int64 `json:"late"`
}

// clock is what the leader knows of one step's time.
type clock struct {
	Spec
	watermark *Watermark
	frontier  int64
	ticked    batch.TxID // The last batch that has had its tick.
	stored    clockState // As of the last batch that was settled.

	upstream []*clock // One for each of Upstream.
	followed []*clock // One for each of Follows.
	holds    bool     // A later step waits for what this one may still emit: see [Tick.Holds].
	warned   time.Time
}

// timing is one clock's share of a batch: what the tasks reported, the tick, and the rows to store.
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

// behind reports whether the batch left due timers unfired, or due records unreleased.
func (t *timing) behind() bool {
	if order := t.tick.Order; order != nil && t.state.Waiting <= order.Release {
		return true
	}
	return t.state.Next[Closing] <= t.tick.Due(Closing) || t.state.Next[Expiring] <= t.tick.Due(Expiring)
}

func (c Spec) id() state.TableID { return state.TableID{Kind: state.Clock, Name: c.Table} }

// storedPartition is the key of a partition's row. The name is bytes, since it need not be UTF-8.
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

// earliestAt returns the earliest time that a result of the step can carry, once its clock has reached at.
func (c Spec) earliestAt(at int64) int64 {
	if c.Windows == nil || at == Dawn {
		return Before(at, c.Reach)
	}
	var offset time.Duration
	if c.Zoned {
		offset = 16 * time.Hour // No zone has been further from UTC.
	}
	first, _ := c.Windows.Around(time.UnixMicro(at).Add(-offset))
	return first.Start.Add(-offset).UnixMicro()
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

// release returns the last turn that may be processed. Records in the order of time wait for the watermark even
// while all input is idle, since one that is within the lag may still come before them.
func (c Spec) release(f Forecast) int64 {
	if c.ByTime {
		return Before(f.At, time.Microsecond)
	}
	return f.Release
}

// frontierAt returns the frontier that goes with a watermark. It never falls.
func (c *clock) frontierAt(watermark, ceiling int64) int64 {
	if c.Keep == Forever {
		return c.frontier
	}
	return max(c.frontier, min(Before(watermark, c.Keep), ceiling))
}

// advance moves the clock on by one batch, which the earlier steps have finished, and completes that batch's tick.
func (c *clock) advance(b *batchTimes, tick Tick) {
	t := b.timing(c.Table)
	w := c.watermark
	ceiling, frontierCeiling := c.ceilings(func(up *clock) clockState { return b.timing(up.Table).state })
	tick.Before = [...]int64{w.At, c.frontier}
	tick.Holds = c.holds
	// If an earlier step ran out of budget, this clock stands still until that step has emitted what is due.
	if b.still || slices.ContainsFunc(c.upstream, func(up *clock) bool { return b.timing(up.Table).behind() }) {
		ceiling = w.At
		frontierCeiling = c.frontier
		tick.Final = false
	}
	if len(c.Inputs) == 0 {
		w.At = max(w.At, tick.Now)
		tick.Now = w.At
	} else {
		var rises []Rises
		if c.Ordered && !c.ByTime && c.Inputs[0].Lag > 0 {
			rises = w.Rises(t.stamps, tick.Now)
		}
		w.Stamp(t.stamps, tick.Now)
		forecast := w.Advance(b.cutAt, ceiling)
		if c.Ordered {
			tick.Order = w.Order(c.ByTime, rises, c.release(forecast), tick.Now)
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

// settle makes a finished batch's state the stored one, and returns the rows for its commit.
func (c *clock) settle(t *timing) []state.Change {
	t.state.Late += c.stored.Late
	c.stored = t.state
	t.rows[""] = encodeJSON(t.state)
	return state.ChangesOf(c.id(), t.rows)
}

func encodeJSON[T any](value T) []byte {
	data, _ := json.Marshal(value) // Numbers, names and bytes always encode.
	return data
}

// overdue reports whether the last commit left due timers unfired, or due records unreleased.
func (c *clock) overdue() bool {
	s := c.stored
	return s.Next[Closing] <= s.At || s.Next[Expiring] <= s.Frontier || s.Waiting < s.At
}

// needsFinalBatch reports whether a drain still has windows to close, or records to release.
func (c *clock) needsFinalBatch() bool {
	return min(c.stored.Next[Closing], c.stored.Waiting) != Never
}

// recheckInterval is how often a clock is checked while it waits for one that advances with the wall clock.
const recheckInterval = int64(time.Second / time.Microsecond)

// peek returns where a batch with no records would move the watermark and the frontier of an event-time clock.
func (c *clock) peek(now int64) (_ Forecast, frontier int64) {
	until := Never
	ceiling, frontierCeiling := c.ceilings(func(up *clock) clockState {
		s := up.stored
		f, frontier := up.peek(now)
		s.At = f.At
		s.Frontier = frontier
		until = min(until, f.Until)
		if f.Runs {
			until = min(until, now+recheckInterval)
		}
		return s
	})
	f := c.watermark.Peek(now, ceiling)
	f.Until = min(f.Until, until)
	return f, c.frontierAt(f.At, frontierCeiling)
}

// wakeAt returns when a batch with no records would have a timer to fire, or else when to check again.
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
	case closing <= f.At || expiry <= frontier || c.stored.Waiting <= c.release(f):
		return now
	case f.Runs && due > f.At:
		return min(f.Until, now+due-f.At)
	case f.Runs:
		return min(f.Until, now+recheckInterval)
	default:
		return f.Until
	}
}
