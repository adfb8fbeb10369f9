package eventtime

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// Config is what [Clocks] needs to know of an epoch.
type Config struct {
	// First is the epoch's first txid.
	First batch.TxID
	// Readers has the number of readers of each source, by name, and Tasks the number of tasks of each stage.
	Readers map[string]int
	Tasks   []int
	Drain   bool
	Now     func() time.Time
	Logger  *slog.Logger
	// Scan visits the committed rows of a table.
	Scan func(table state.TableID, visit func(key, value []byte) error) error
}

// Clocks keeps the time of every step with timers, for one epoch. It is not safe for concurrent use.
//
// A stage does not begin a batch until it has a tick from each clock that it depends on. A step with timers needs
// the batch's own watermark, which follows from the times that earlier stages have seen in that batch. A step that
// only separates late records needs the previous batch's.
//
// For each batch the leader calls [Clocks.Cut], [Clocks.Read] for each reader, [Clocks.Process], [Clocks.Finished]
// for each task, and last [Clocks.Settle]. In between, [Clocks.Ticks] returns the ticks that have become ready.
type Clocks struct {
	cfg         Config
	all         []*clock
	batches     map[batch.TxID]*batchTimes
	ready       []StageTick
	exhaustedAt int64 // When a drain first had read all its input, or zero.
}

// StageTick is a tick for all tasks of a stage.
type StageTick struct {
	Stage int
	TxID  batch.TxID
	Table string
	Tick  Tick
}

// batchTimes collects the reports on one batch in flight.
type batchTimes struct {
	still          bool
	size           int
	cutAt          int64 // Silence is measured up to here, since later records are in later batches.
	allRead, final bool
	unread         map[reader]Unread
	finished       []int // For each stage, how many tasks have finished.
	timings        map[string]*timing
}

type reader struct {
	source string
	number int
}

func (b *batchTimes) timing(table string) *timing {
	if b.timings[table] == nil {
		b.timings[table] = newTiming()
	}
	return b.timings[table]
}

// Open returns clocks that resume from their committed rows.
func Open(specs []Spec, cfg Config) (*Clocks, error) {
	cs := &Clocks{cfg: cfg, batches: map[batch.TxID]*batchTimes{}}
	byTable := map[string]*clock{}
	for _, spec := range specs {
		c, err := load(spec, cfg)
		if err != nil {
			return nil, err
		}
		byTable[c.Table] = c
		cs.all = append(cs.all, c)
		cs.send(c.NextStages, cfg.First, c, Tick{Before: [...]int64{c.watermark.At, c.frontier}})
	}
	for _, c := range cs.all {
		for _, table := range c.Upstream {
			c.upstream = append(c.upstream, byTable[table])
		}
		for _, follows := range c.Follows {
			up := byTable[follows.Table]
			up.holds = up.holds || !follows.Eager
			c.followed = append(c.followed, up)
		}
	}
	return cs, nil
}

// Cut begins a batch of at most size records. final becomes [Tick.Final].
func (cs *Clocks) Cut(txid batch.TxID, size int, final bool) {
	b := &batchTimes{size: size, cutAt: cs.cfg.Now().UnixMicro(), final: final, unread: map[reader]Unread{}}
	b.finished = make([]int, len(cs.cfg.Tasks))
	b.timings = map[string]*timing{}
	if empty := cs.batches[txid]; empty != nil { // An earlier cut found no records, and so made no batch.
		b.unread = empty.unread
	}
	cs.batches[txid] = b
}

// StandStill makes a batch that has been cut fire no timers, and move no watermark. Its records are in no order of time.
func (cs *Clocks) StandStill(txid batch.TxID) {
	cs.batches[txid].still = true
	cs.batches[txid].size = 0
}

// Read notes what a reader of a source has left unread after a batch.
func (cs *Clocks) Read(txid batch.TxID, source string, number int, left Unread) {
	cs.batches[txid].unread[reader{source, number}] = left
}

// Process notes that all readers have reported on a batch.
func (cs *Clocks) Process(txid batch.TxID) { cs.batches[txid].allRead = true }

// Finished notes that a task of a stage has finished a batch, and adds its timings.
func (cs *Clocks) Finished(txid batch.TxID, stage int, timings []Timing) {
	b := cs.batches[txid]
	b.finished[stage]++
	for _, t := range timings {
		b.timing(t.Table).add(t)
	}
}

// Ticks advances each clock by the batches whose reports are in, and returns the ticks to send.
func (cs *Clocks) Ticks() []StageTick {
	for _, c := range cs.all {
		for b := cs.batches[c.ticked+1]; cs.canAdvance(c, b); b = cs.batches[c.ticked+1] {
			now := cs.cfg.Now().UnixMicro()
			tasks := cs.cfg.Tasks[c.Stages[0]]
			c.noteUnread(b, now)
			c.advance(b, Tick{Now: now, Final: b.final, Budget: (b.size + tasks - 1) / tasks})
			tick := b.timing(c.Table).tick
			cs.send(c.Stages, c.ticked, c, tick)
			cs.send(c.NextStages, c.ticked+1, c, tick.Next())
		}
	}
	ready := cs.ready
	cs.ready = nil
	return ready
}

// canAdvance reports whether all readers, and all tasks of the stages that a clock waits for, have reported on a
// batch.
func (cs *Clocks) canAdvance(c *clock, b *batchTimes) bool {
	return b != nil && b.allRead && !slices.ContainsFunc(c.After, func(stage int) bool { return b.finished[stage] < cs.cfg.Tasks[stage] })
}

func (cs *Clocks) send(stages []int, txid batch.TxID, c *clock, t Tick) {
	for _, stage := range stages {
		cs.ready = append(cs.ready, StageTick{stage, txid, c.Table, t})
	}
}

// noteUnread passes the current time and the readers' reports on a batch, which may be nil, to the watermark.
func (c *clock) noteUnread(b *batchTimes, now int64) {
	c.watermark.SetClock(now)
	if b == nil {
		return
	}
	for r, left := range b.unread {
		c.watermark.Read(r.source, r.number, left, now)
	}
}

// Settle ends a batch that is about to commit, and returns the clocks' rows for it.
func (cs *Clocks) Settle(txid batch.TxID) (changes []state.Change) {
	b := cs.batches[txid]
	delete(cs.batches, txid)
	for _, c := range cs.all {
		t := b.timing(c.Table)
		if t.state.Late > 0 && time.Since(c.warned) > time.Minute {
			c.warned = time.Now()
			cs.cfg.Logger.Warn("records came too late for a step", "table", c.Table, "total", c.stored.Late+t.state.Late)
		}
		changes = append(changes, c.settle(t)...)
	}
	return changes
}

// Due reports whether timers need a batch now. If not, wait is how long until they may, or zero if there is
// nothing to wait for.
func (cs *Clocks) Due(status coordinator.Status) (_ coordinator.Timers, wait time.Duration) {
	if slices.ContainsFunc(cs.all, (*clock).overdue) {
		return coordinator.Overdue, 0
	}
	if len(cs.all) == 0 || status.InFlight > 0 {
		return coordinator.NoneDue, 0
	}
	now := cs.cfg.Now().UnixMicro()
	for _, c := range cs.all {
		c.noteUnread(cs.batches[c.ticked+1], now) // With none in flight, a batch here is from a cut that found nothing.
	}
	clear(cs.batches)
	if status.Exhausted {
		// Time stops here. Otherwise timers that set themselves again would keep a drain from ending.
		cs.exhaustedAt = cmp.Or(cs.exhaustedAt, now)
		now = cs.exhaustedAt
	}
	wake := Never
	for _, c := range cs.all {
		wake = min(wake, c.wakeAt(now))
		if status.Exhausted && c.needsFinalBatch() {
			wake = now
		}
	}
	switch {
	case wake <= now:
		return coordinator.SomeDue, 0
	case wake == Never:
		return coordinator.NoneDue, 0
	}
	// The wall clock may be changed meanwhile, so check again within a minute.
	return coordinator.NoneDue, time.Duration(min(wake-now, time.Minute.Microseconds())) * time.Microsecond
}

// Late returns how many records have ever come too late, over all steps.
func (cs *Clocks) Late() (n int64) {
	for _, c := range cs.all {
		n += c.stored.Late
	}
	return n
}

// Status describes the clocks on event time.
func (cs *Clocks) Status() (all []query.ClockStatus) {
	for _, c := range cs.all {
		if len(c.Inputs) == 0 {
			continue
		}
		s := query.ClockStatus{Table: c.Table, Late: c.stored.Late}
		if c.stored.At != Dawn {
			s.Watermark = time.UnixMicro(c.stored.At).UTC()
		}
		all = append(all, s)
	}
	return all
}
