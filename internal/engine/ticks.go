package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/query"
)

// A stage does not begin a batch until it has a tick from each clock that it goes by. A step
// with timers needs the batch's watermark, which follows from the times that earlier stages
// have seen. A step that sorts out late records needs the one before.

// tick is a message's parcel.
type tick struct {
	Table string
	eventtime.Tick
}

// posted is a tick on its way to a stage.
type posted struct {
	stage int
	message
}

// hearers returns the stages that get a clock's tick for a batch, and those that get it for the next.
func (p *Program) hearers(c Clock) (now, next []int) {
	now = []int{p.stageOfNode(c.Node)}
	for _, node := range c.Stamps {
		if stage := p.stageOfNode(node); len(c.Inputs) == 0 && !slices.Contains(now, stage) {
			now = append(now, stage)
		} else if len(c.Inputs) > 0 && c.SortsLate {
			next = append(next, stage)
		}
	}
	return now, next
}

// gates counts the ticks that a stage needs for each batch.
func (p *Program) gates(stage int) (n int) {
	for _, c := range p.Clocks {
		if now, next := p.hearers(c); slices.Contains(now, stage) || slices.Contains(next, stage) {
			n++
		}
	}
	return n
}

func (e *epoch) openClocks(ctx context.Context) error {
	p := e.program
	for _, spec := range p.Clocks {
		c, err := e.openClock(ctx, spec)
		if err != nil {
			return err
		}
		c.hearers, c.nextHearers = p.hearers(spec)
		e.clocks = append(e.clocks, c)
		e.post(c.nextHearers, e.first, c, eventtime.Tick{After: [...]int64{c.watermark.At, c.frontier}}.Next())
	}
	for _, c := range e.clocks {
		if len(c.Inputs) == 0 {
			continue
		}
		for _, node := range c.Stamps {
			c.after = append(c.after, p.stageOfNode(node))
		}
		for _, other := range e.clocks {
			if other != c && p.Graph.Downstream(other.Node)[c.Node] {
				c.upstream, c.after = append(c.upstream, other), append(c.after, p.stageOfNode(other.Node))
			}
		}
		for _, follows := range c.Follows {
			up := e.clocks[slices.IndexFunc(e.clocks, func(up *clock) bool { return up.Table == follows.Table })]
			c.followed, up.holds = append(c.followed, up), up.holds || !follows.Eager
		}
	}
	return nil
}

func (e *epoch) post(stages []int, txid batch.TxID, c *clock, t eventtime.Tick) {
	for _, stage := range stages {
		e.ticks <- posted{stage, message{txid: txid, parcel: tick{c.Table, t}}}
	}
}

// left is a reader's word on what it has left, which each clock takes in with the batch.
type left struct {
	source string
	reader int
	eventtime.Unread
}

// leave lets a reader's last word replace its earlier ones, from cuts that made no batch.
func (b *prepared) leave(word left) {
	b.left = append(slices.DeleteFunc(b.left, func(l left) bool { return l.source == word.source && l.reader == word.reader }), word)
}

// passOver notes the readers that may have input and that a cut leaves out. None of their partitions is known to be caught up.
func (e *epoch) passOver(b *prepared, waiting func(reader int) bool) {
	for i, r := range e.readings {
		if reported := r.Name != ""; reported && waiting(i) {
			b.leave(left{r.Name, r.Reader, eventtime.Unread{More: true}})
		}
	}
}

func (c *clock) read(all []left, now int64) {
	c.watermark.SetClock(now)
	for _, l := range all {
		c.watermark.Read(l.source, l.reader, l.Unread, now)
	}
}

func (b *prepared) timing(table string) *timing {
	if b.timings[table] == nil {
		b.timings[table] = newTiming()
	}
	return b.timings[table]
}

// tick gives each clock the batches that it can now judge.
func (e *epoch) tick() {
	for _, c := range e.clocks {
		for b := e.batches[c.ticked+1]; b != nil && b.cut; b = e.batches[c.ticked+1] {
			if slices.ContainsFunc(c.after, func(stage int) bool { return b.finished[stage] < e.tasks[stage] }) {
				break
			}
			t, now := b.timing(c.Table), e.cfg.Now().UnixMicro()
			c.read(b.left, now)
			tasks := e.tasks[c.hearers[0]]
			c.advance(b, eventtime.Tick{Now: now, Final: b.final, Budget: (b.size + tasks - 1) / tasks})
			e.post(c.hearers, c.ticked, c, t.tick)
			e.post(c.nextHearers, c.ticked+1, c, t.tick.Next())
		}
	}
}

// settleClocks adds the clocks' rows to a batch that is about to commit.
func (e *epoch) settleClocks(b *prepared) {
	for _, c := range e.clocks {
		t := b.timing(c.Table)
		if t.state.Late > 0 && time.Since(c.warned) > time.Minute {
			c.warned = time.Now()
			e.cfg.Logger.Warn("records came too late for a step", "table", c.Table, "total", c.stored.Late+t.state.Late)
		}
		for _, change := range c.settle(t) {
			b.changes = append(b.changes, operator.Change{Change: change})
		}
	}
}

// timers says whether they need a batch, and else how long it is until they may.
func (e *epoch) timers(status coordinator.Status) (_ coordinator.Timers, wait time.Duration) {
	if slices.ContainsFunc(e.clocks, (*clock).overdue) {
		return coordinator.Overdue, 0
	}
	if len(e.clocks) == 0 || status.InFlight > 0 {
		return coordinator.NoneDue, 0
	}
	now, wake := e.cfg.Now().UnixMicro(), eventtime.Never
	for _, c := range e.clocks {
		var left []left
		if empty := e.batches[c.ticked+1]; empty != nil { // Its cut found nothing, and so made no batch.
			left = empty.left
		}
		c.read(left, now)
	}
	if status.Exhausted { // Or timers that set themselves again would keep a drain from ending.
		e.dryAt = cmp.Or(e.dryAt, now)
		now = e.dryAt
	}
	for _, c := range e.clocks {
		wake = min(wake, c.wakeAt(now))
		if status.Exhausted && c.open() {
			wake = now
		}
	}
	clear(e.batches)
	switch {
	case wake <= now:
		return coordinator.SomeDue, 0
	case wake == eventtime.Never:
		return coordinator.NoneDue, 0
	}
	return coordinator.NoneDue, time.Duration(min(wake-now, time.Minute.Microseconds())) * time.Microsecond // The clock may be set meanwhile.
}

func (e *epoch) clockStatus() (all []query.ClockStatus) {
	for _, c := range e.clocks {
		if len(c.Inputs) == 0 {
			continue
		}
		all = append(all, query.ClockStatus{Table: c.Table, Late: c.stored.Late})
		if c.stored.At != eventtime.Dawn {
			all[len(all)-1].Watermark = time.UnixMicro(c.stored.At).UTC()
		}
	}
	return all
}

// ticksOnceBegun holds back the first ticks, which are ready before the followers are.
func (e *epoch) ticksOnceBegun(ctx context.Context) <-chan posted {
	select {
	case <-e.begun:
	case <-ctx.Done():
	}
	return e.ticks
}
