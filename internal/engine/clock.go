package engine

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/state"
)

// Clock describes the time of a step that has timers.
type Clock struct {
	// Table is the step's, and Node its place in the graph.
	Table string
	Node  int
	// Inputs is empty for processing time. Stamps has the nodes that give records their times.
	Inputs []coordinator.TimedInput
	Stamps []int
	// Keep is how far the frontier follows the watermark, unless it is Forever.
	Keep time.Duration
	// SortsLate says that the stamping node must know the frontier.
	SortsLate bool
}

// Forever is a [Clock.Keep] under which nothing expires.
const Forever time.Duration = math.MaxInt64

// clockState is a clock's row in the store, under the empty key. Each partition has another, under its JSON.
type clockState struct {
	coordinator.WatermarkState
	Frontier int64 `json:"frontier"`
	// Next has the earliest timer of each queue, so that an idle topology need not look.
	Next [coordinator.Queues]int64 `json:"next"`
	Late int64                     `json:"late"`
}

// clock is the leader's account of one step's time. Only its loop touches it.
type clock struct {
	Clock
	watermark *coordinator.Watermark
	frontier  int64
	ticked    batch.TxID // The last batch that has had its tick.
	stored    clockState // As of the last batch that was handed to the committer.

	// A tick waits until the stages in after have finished the batch, and goes to those in hearers.
	after, hearers, nextHearers []int
	upstream                    []*clock
	warned                      time.Time
}

// timing is what a batch has for one clock.
type timing struct {
	stamps map[coordinator.Partition]*coordinator.Stamps
	state  clockState
	rows   map[string][]byte
	tick   coordinator.Tick
}

func newTiming() *timing {
	return &timing{stamps: map[coordinator.Partition]*coordinator.Stamps{}, state: clockState{Next: [...]int64{coordinator.Never, coordinator.Never}}}
}

func (t *timing) add(from operator.Timing) {
	for _, s := range from.Stamps {
		if t.stamps[s.Key] == nil {
			t.stamps[s.Key] = &coordinator.Stamps{}
		}
		t.stamps[s.Key].Merge(s.Value)
	}
	for queue := 0; from.Next != nil && queue < coordinator.Queues; queue++ {
		t.state.Next[queue] = min(t.state.Next[queue], from.Next[queue])
	}
	t.state.Late += int64(from.Late)
}

// behind reports whether the batch has left timers that were due.
func (t *timing) behind() bool {
	return t.state.Next[coordinator.Closing] <= t.tick.Due(coordinator.Closing) || t.state.Next[coordinator.Expiring] <= t.tick.Due(coordinator.Expiring)
}

func (c Clock) id() state.TableID { return state.TableID{Kind: state.Clock, Name: c.Table} }

// storedPartition has bytes for the name, which need not be UTF-8.
type storedPartition struct {
	Input  int    `json:"input"`
	Source string `json:"source"`
	Name   []byte `json:"partition"`
}

func (e *epoch) openClock(ctx context.Context, spec Clock) (*clock, error) {
	dawn := coordinator.Dawn
	c := &clock{Clock: spec, ticked: e.first - 1, stored: newTiming().state}
	c.stored.WatermarkState, c.stored.Frontier = coordinator.WatermarkState{At: dawn, Furthest: dawn}, dawn
	partitions := map[coordinator.Partition]*coordinator.Progress{}
	err := state.Scan(ctx, e.cfg.Ledger, e.journal.Head(), spec.id(), func(key, value []byte) (err error) {
		var p storedPartition
		if len(key) == 0 {
			err = json.Unmarshal(value, &c.stored)
		} else if err = json.Unmarshal(key, &p); err == nil {
			progress := &coordinator.Progress{}
			partitions[coordinator.Partition{Input: p.Input, Source: p.Source, Name: string(p.Name)}], err = progress, json.Unmarshal(value, progress)
		}
		if err != nil {
			return batch.Errorf(batch.ErrCorrupt, "the store is damaged: the %s does not parse: %w", spec.id(), err)
		}
		return nil
	})
	readers := map[string]int{}
	for _, source := range e.program.Sources {
		readers[source.Name] = e.layout.readers(source)
	}
	c.frontier, c.watermark = c.stored.Frontier, coordinator.NewWatermark(spec.Inputs, readers, e.cfg.Drain, e.cfg.Now().UnixMicro(), c.stored.WatermarkState, partitions)
	return c, err
}

func (c *clock) frontierAt(watermark int64) int64 {
	if c.Keep == Forever {
		return c.frontier
	}
	return max(c.frontier, coordinator.Before(watermark, c.Keep))
}

// advance moves on by a batch. A clock that stands still lets a step before it emit what it owes first.
func (c *clock) advance(t *timing, tick coordinator.Tick, cutAt int64, still bool) {
	w := c.watermark
	tick.Before, tick.Final = [...]int64{w.At, c.frontier}, tick.Final && !still
	if len(c.Inputs) == 0 {
		w.At = max(w.At, tick.Now)
		tick.Now = w.At
	} else if w.Stamp(t.stamps, tick.Now); !still {
		w.Advance(cutAt)
	}
	c.frontier = c.frontierAt(w.At)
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

func (c *clock) overdue() bool {
	return c.stored.Next[coordinator.Closing] <= c.stored.At || c.stored.Next[coordinator.Expiring] <= c.stored.Frontier
}

// wakeAt returns when a batch with no records would have something to fire, or when to look again.
func (c *clock) wakeAt(now int64) int64 {
	due := c.stored.Next[coordinator.Closing]
	if expiry := c.stored.Next[coordinator.Expiring]; expiry != coordinator.Never && c.Keep != Forever {
		due = min(due, expiry+c.Keep.Microseconds())
	}
	if due == coordinator.Never || len(c.Inputs) == 0 {
		return due
	}
	switch at, until, runs := c.watermark.Peek(now); {
	case at >= due:
		return now
	case runs:
		return now + due - at
	default:
		return until
	}
}
