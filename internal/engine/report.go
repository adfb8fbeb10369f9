package engine

import (
	"context"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
)

// report goes to the leader, from a reader if it has a reading, and else from a task.
type report struct {
	TxID    batch.TxID
	Changes []operator.Change
	Stage   int
	Timings []operator.Timing
	Letters operator.Letters
	Made    int
	Reading *reading
	// Ended is from a task of a spout or a bolt.
	Ended bool
}

// reading is a reader's part of a cut. With no txid, it only says that there may be input.
type reading struct {
	coordinator.Reading
	Name         string
	Reader       int // Among those of its source.
	Backlog, Lag int64
	Waiting      string
	Unread       map[string]bool
}

// reporter takes reports to the leader's loop.
type reporter struct{ epoch *epoch }

func (r reporter) Handle(_ context.Context, rep report) error {
	r.epoch.tell(func(l *leader) {
		if err := l.report(rep); err != nil {
			l.fail(r.epoch.id, err)
		}
	})
	return nil
}

func (reporter) Close() error { return nil }

func (l *leader) report(r report) error {
	e := l.epoch
	if r.Ended {
		e.storm.running--
		return nil
	}
	if r.TxID == 0 {
		l.machine.Woke(r.Reading.Source)
		return nil
	}
	b, attempt := e.batches[r.TxID], batch.Attempt{TxID: r.TxID, Epoch: e.id}
	if b.changes = append(b.changes, r.Changes...); r.Reading == nil {
		for _, t := range r.Timings {
			b.timing(t.Table).add(t)
			l.machine.Fired(attempt, t.Fired)
		}
		b.letters.Add(r.Letters)
		b.finished[r.Stage]++
		e.tick()
		bytes := 0
		for _, c := range r.Changes {
			bytes += len(c.Rows)
		}
		l.machine.Made(attempt, r.Made)
		l.machine.Finished(time.Now(), attempt, r.Stage, bytes)
		return nil
	}
	if err := e.claim(r); err != nil {
		return err
	}
	b.records += r.Reading.Records
	e.readings[r.Reading.Source] = *r.Reading
	if len(e.clocks) > 0 {
		b.leave(left{r.Reading.Name, r.Reading.Reader, eventtime.Unread{More: r.Reading.More, Partitions: r.Reading.Unread}})
	}
	e.noteBacklog(r.TxID, r.Reading.Moved)
	l.machine.Read(attempt, r.Reading.Reading)
	return nil
}

// claim keeps two readers of a source from counting one partition twice.
func (e *epoch) claim(r report) error {
	for _, c := range r.Changes {
		for partition, position := range c.Rows.All() {
			key := [2]string{c.Table.Name, string(partition)}
			if reader, taken := e.claims[key]; taken && reader != r.Reading.Source {
				return batch.Errorf(batch.ErrInvalid, "source %s: two workers read its partition %q: a source that divides must read only what Resume.Owns", c.Table.Name, partition)
			}
			if e.claims[key] = r.Reading.Source; position == nil {
				delete(e.claims, key)
			}
		}
	}
	return nil
}
