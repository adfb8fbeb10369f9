package leader

import (
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/maintenance"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/state"
)

// prepared collects what a batch has for the store. The loop hands it to the committer once it is complete.
type prepared struct {
	txid    batch.TxID
	began   time.Time
	changes []operator.Change
	parts   journal.Sizes // What the workers keep for their groups.
	records int
	more    bool // It has left input behind.
	letters operator.Letters
	result  *maintenance.Result // Set if it is the last batch of a job.
	stored  journal.Stored      // Set by the committer.
}

// lastRead is a reader's last report.
type lastRead struct {
	worker.Read
	reported bool
}

// cut orders the readers to read a batch. waiting is [coordinator.Machine.Waiting].
func (e *epoch) cut(cut coordinator.Cut, waiting func(reader int) bool) {
	txid := cut.Attempt.TxID
	e.batches[txid] = &prepared{txid: txid, began: time.Now()}
	e.clocks.Cut(txid, cut.Size, cut.Final)
	if cut.Still {
		e.clocks.StandStill(txid)
	}
	for i, r := range e.reads {
		// A reader that may have input and is passed over has no partition that is known to be caught up.
		if r.reported && waiting(i) {
			e.clocks.Read(txid, e.cfg.Program.Sources[r.Source].Name, r.Reader, eventtime.Unread{More: true})
		}
	}
	if cut.ForJob {
		e.jobs.cut(cut)
	} else {
		e.orders <- worker.Order{TxID: txid, Limits: cut.Limits}
	}
}

// process has the readers tell the tasks that the batch has no more records.
func (e *epoch) process(txid batch.TxID) {
	e.orders <- worker.Order{TxID: txid}
	e.clocks.Process(txid)
	e.sendTicks()
}

func (e *epoch) sendTicks() {
	for _, tick := range e.clocks.Ticks() {
		e.ticks <- tick
	}
}

// settle adds the clocks' rows to a batch that every task has prepared, and returns it.
func (e *epoch) settle(txid batch.TxID) *prepared {
	b := e.batches[txid]
	for _, change := range e.clocks.Settle(txid) {
		b.changes = append(b.changes, operator.Change{Change: change})
	}
	return b
}

// takeReport keeps what a task has for the store, and tells the machine the rest.
func (l *Leader) takeReport(r worker.Report) {
	e := l.epoch
	switch {
	case !l.running():
	case r.Woke != nil:
		l.step(coordinator.Woke{Source: *r.Woke})
	case r.Read != nil:
		l.handle(e.takeRead(r))
	case r.Prepared != nil:
		l.step(e.takePrepared(r))
	case r.Ended:
		l.step(coordinator.TaskEnded{Epoch: e.id})
	case r.GotEdit:
		e.jobs.received <- struct{}{}
	case r.Stored:
		e.owners.stored <- struct{}{}
	case r.Group != nil:
		e.owners.note(*r.Group)
	}
}

func (e *epoch) takeRead(r worker.Report) coordinator.Event {
	b := e.batches[r.TxID]
	read := r.Read
	reader := e.placement.FirstReader(read.Source) + read.Reader
	if err := e.claim(reader, r.Changes); err != nil {
		return coordinator.Failed{Epoch: e.id, Err: err}
	}
	b.changes = append(b.changes, r.Changes...)
	if e.cfg.Program.Sources[read.Source].Name != state.FillSource {
		b.records += read.Records
	}
	b.more = b.more || read.More
	e.reads[reader] = lastRead{*read, true}
	e.clocks.Read(r.TxID, e.cfg.Program.Sources[read.Source].Name, read.Reader, eventtime.Unread{More: read.More, Partitions: read.Unread})
	return coordinator.Read{Attempt: e.attempt(r.TxID), Source: reader, Records: read.Records, Moved: len(r.Changes) > 0, More: read.More}
}

func (e *epoch) takePrepared(r worker.Report) coordinator.Event {
	b := e.batches[r.TxID]
	task := r.Prepared
	b.changes = append(b.changes, r.Changes...)
	b.parts = append(b.parts, task.Kept...)
	b.letters.Add(task.Letters)
	e.clocks.Finished(r.TxID, task.Stage, task.Timings)
	e.sendTicks()

	event := coordinator.Prepared{Attempt: e.attempt(r.TxID), Stage: task.Stage, Made: task.Made, Changes: task.Kept.Bytes()}
	for _, t := range task.Timings {
		event.Timers += t.Fired
	}
	for _, c := range r.Changes {
		event.Changes += len(c.Rows)
	}
	return event
}

func (e *epoch) attempt(txid batch.TxID) batch.Attempt { return batch.Attempt{TxID: txid, Epoch: e.id} }

// claim keeps two readers of a source from counting one partition twice.
func (e *epoch) claim(reader int, positions []operator.Change) error {
	for _, c := range positions {
		for partition, position := range c.Rows.All() {
			key := [2]string{c.Table.Name, string(partition)}
			if owner, taken := e.claims[key]; taken && owner != reader {
				return batch.Errorf(batch.ErrInvalid, "source %s: two workers read its partition %q: "+
					"a source that divides must read only what Resume.Owns", c.Table.Name, partition)
			}
			e.claims[key] = reader
			if position == nil {
				delete(e.claims, key)
			}
		}
	}
	return nil
}
