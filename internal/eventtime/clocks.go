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
	// First is its first txid.
	First batch.TxID
	// Readers counts those of each source, by name, and Tasks those of each stage.
	Readers map[string]int
	Tasks   []int
	Drain   bool
	Now     func() time.Time
	Logger  *slog.Logger
	// Scan visits the committed rows of a table.
	Scan func(table state.TableID, visit func(key, value []byte) error) error
}

// Clocks has the time of every step with timers, for one epoch. It is not safe for concurrent use.
//
// A stage does not begin a batch until it has a tick from each clock that it goes by. A step
// with timers needs the batch's watermark, which follows from the times that earlier stages
// have seen. A step that sorts out late records needs the one before.
type Clocks struct {
	cfg     Config
	all     []*clock
	batches map[batch.TxID]*batchTimes
	ready   []StageTick
	dryAt   int64 // When a drain had read all its input, or zero.
}

// StageTick is a tick for all tasks of a stage.
type StageTick struct {
	Stage int
	TxID  batch.TxID
	Table string
	Tick  Tick
}

// batchTimes is what a batch in flight has for the clocks.
type batchTimes struct {
	size       int
	cutAt      int64 // Silence is measured up to here: what comes later is in later batches.
	cut, final bool
	unread     map[reader]Unread
	finished   []int // The tasks of each stage that have.
	timings    map[string]*timing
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

// Open goes on from what is committed.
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

// Cut begins a batch of at most so many records. final is as in [Tick].
func (cs *Clocks) Cut(txid batch.TxID, size int, final bool) {
	b := &batchTimes{size: size, cutAt: cs.cfg.Now().UnixMicro(), final: final, unread: map[reader]Unread{}}
	b.finished = make([]int, len(cs.cfg.Tasks))
	b.timings = map[string]*timing{}
	if empty := cs.batches[txid]; empty != nil { // That cut found nothing, and so made no batch.
		b.unread = empty.unread
	}
	cs.batches[txid] = b
}

// Read takes in what a reader of a source has left after a batch.
func (cs *Clocks) Read(txid batch.TxID, source string, number int, left Unread) {
	cs.batches[txid].unread[reader{source, number}] = left
}

// Process notes that all readers have reported on a batch.
func (cs *Clocks) Process(txid batch.TxID) { cs.batches[txid].cut = true }

// Finished takes in the report of a task.
func (cs *Clocks) Finished(txid batch.TxID, stage int, timings []Timing) {
	b := cs.batches[txid]
	b.finished[stage]++
	for _, t := range timings {
		b.timing(t.Table).add(t)
	}
}

// Ticks moves each clock on by the batches that it can now judge, and returns the ticks to send.
func (cs *Clocks) Ticks() []StageTick {
	for _, c := range cs.all {
		for b := cs.batches[c.ticked+1]; cs.canJudge(c, b); b = cs.batches[c.ticked+1] {
			now := cs.cfg.Now().UnixMicro()
			tasks := cs.cfg.Tasks[c.Stages[0]]
			c.read(b, now)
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

func (cs *Clocks) canJudge(c *clock, b *batchTimes) bool {
	return b != nil && b.cut && !slices.ContainsFunc(c.After, func(stage int) bool { return b.finished[stage] < cs.cfg.Tasks[stage] })
}

func (cs *Clocks) send(stages []int, txid batch.TxID, c *clock, t Tick) {
	for _, stage := range stages {
		cs.ready = append(cs.ready, StageTick{stage, txid, c.Table, t})
	}
}

func (c *clock) read(b *batchTimes, now int64) {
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

// Due says whether timers need a batch, and else how long it is until they may, or zero.
func (cs *Clocks) Due(status coordinator.Status) (_ coordinator.Timers, wait time.Duration) {
	if slices.ContainsFunc(cs.all, (*clock).overdue) {
		return coordinator.Overdue, 0
	}
	if len(cs.all) == 0 || status.InFlight > 0 {
		return coordinator.NoneDue, 0
	}
	now := cs.cfg.Now().UnixMicro()
	for _, c := range cs.all {
		c.read(cs.batches[c.ticked+1], now) // Any batch that is left is of a cut that found nothing.
	}
	clear(cs.batches)
	if status.Exhausted { // Or timers that set themselves again would keep a drain from ending.
		cs.dryAt = cmp.Or(cs.dryAt, now)
		now = cs.dryAt
	}
	wake := Never
	for _, c := range cs.all {
		wake = min(wake, c.wakeAt(now))
		if status.Exhausted && c.open() {
			wake = now
		}
	}
	switch {
	case wake <= now:
		return coordinator.SomeDue, 0
	case wake == Never:
		return coordinator.NoneDue, 0
	}
	// The clock may be set meanwhile, so it looks again within a minute.
	return coordinator.NoneDue, time.Duration(min(wake-now, time.Minute.Microseconds())) * time.Microsecond
}

// Late counts all records that ever came too late.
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
