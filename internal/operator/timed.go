package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/tasks"
)

// TimedCell is a key's value and schedule, while a function works on them.
type TimedCell[K comparable, V any] struct {
	Cell[V]
	Schedule
	Key  K
	Tick eventtime.Tick
	// At is the time of the record or the alarm in hand, and Due how far that alarm's queue has come.
	At, Due int64
	// Late marks the record in hand as late. If that makes it a bad record, it returns the error to fail with.
	Late func() error
}

// TimedFuncs is what a step does for a record, and when an alarm has come due.
type TimedFuncs[K comparable, T, V, U any] struct {
	Record func(ctx context.Context, cell *TimedCell[K, V], record T, emit func(U)) error
	// Alarm is called with that alarm cleared.
	Alarm func(ctx context.Context, cell *TimedCell[K, V], queue int, emit func(U)) error
	// Settle, if set, is called once after a key's records of a batch. It cannot blame one.
	Settle func(cell *TimedCell[K, V])
	// DropsLate reports whether a late record is no bad one, even if no step takes it.
	DropsLate func(record T) bool
	// Interleaves says that alarms ring between a key's records, before the first whose turn has reached them.
	Interleaves bool
}

// Timed is [Ordered] for records that have times, with alarms. Those that a batch's
// watermark passes ring after its records.
func Timed[K comparable, T, V, U any](table Table[K, V], funcs TimedFuncs[K, T, V, U]) Spec {
	return Spec{Routers: []Router{byKey[K, Stamped[T]](table.Keys)}, Open: func(s *Step) Operator {
		o := &timed[K, T, V, U]{Table: table, TimedFuncs: funcs, timers: newTimers(s, table.Name), step: s}
		o.sequencer = newSequencer[K, T](o.timers, table.Keys)
		o.held = held[K, Stamped[T]]{step: s, keys: table.Keys, resequence: o.sequencer.sequence}
		o.out = newEmitter[batch.Pair[K, U]](s, Main)
		o.updates = newEmitter[batch.Pair[K, V]](s, NewValues)
		o.lates = newEmitter[batch.Pair[K, T]](s, Late)
		o.emit = func(u U) {
			o.results = append(o.results, timedResult[K, U]{o.inHand, o.cell.At, batch.Pair[K, U]{Key: o.cell.Key, Value: u}})
		}
		o.cell.Late = o.markLate
		o.replay = Replay{Play: o.play, Save: o.save, Restore: o.restore, Store: o.settleRecords, Retry: s.retry, Failed: o.failed}
		return o
	}}
}

type timed[K comparable, T, V, U any] struct {
	held[K, Stamped[T]]
	Table[K, V]
	TimedFuncs[K, T, V, U]
	*timers
	sequencer *sequencer[K, T]
	step      *Step
	out       *Emitter[batch.Pair[K, U]]
	updates   *Emitter[batch.Pair[K, V]]
	lates     *Emitter[batch.Pair[K, T]]
	emit      func(U)
	replay    Replay

	cell          TimedCell[K, V]
	before        [eventtime.Queues]int64 // As in the batch's tick.
	key, stored   []byte                  // The key in hand, and its value from before the batch.
	saved         checkpoint
	savedSchedule Schedule
	inHand        int // A record, or anAlarm.
	results       []timedResult[K, U]
	isLate        []bool
	updated       map[K]V
	fatal         error
}

const anAlarm = -1

// mostDoubted bounds how often an alarm rings on the word of a record that may be a stray.
const mostDoubted = 10_000

type timedResult[K comparable, U any] struct {
	record int // The one whose place it takes, or anAlarm.
	at     int64
	batch.Pair[K, U]
}

func (o *timed[K, T, V, U]) Push(input int, p Parcel) error {
	o.keep(input, clone(p.(batch.Chunk[batch.Pair[K, Stamped[T]]])))
	return nil
}

func (o *timed[K, T, V, U]) Finish() error {
	o.cell.Tick = o.tick()
	o.before = o.cell.Tick.Before
	if err := o.eachShard(o.finishShard); err != nil {
		return err
	}
	if err := o.fire(o); err != nil {
		return err
	}
	o.emitResults()
	for i, late := range o.isLate {
		if r := o.records[i]; late {
			o.late++
			o.lates.emitFrom(r.place, batch.Pair[K, T]{Key: r.Key, Value: r.Value.Value})
		}
	}
	for key, value := range o.updated {
		o.updates.Emit(batch.Pair[K, V]{Key: key, Value: value})
	}
	o.results, o.isLate, o.updated = nil, nil, nil
	o.reset()
	return cmp.Or(o.out.finish(), o.lates.finish(), o.updates.finish(), o.report())
}

// emitResults emits those of alarms in the order of time, and then those of records, in their places.
func (o *timed[K, T, V, U]) emitResults() {
	if o.Interleaves {
		o.keepKeyOrder()
	}
	slices.SortStableFunc(o.results, func(a, b timedResult[K, U]) int {
		if a.record == anAlarm && b.record == anAlarm {
			return cmp.Compare(a.at, b.at)
		}
		return cmp.Compare(a.record, b.record)
	})
	var none batch.Origin
	for _, r := range o.results {
		from := place{&none, r.at}
		if r.record != anAlarm {
			from = o.records[r.record].place
		}
		o.out.emitFrom(from, r.Pair)
	}
}

// keepKeyOrder has later steps, which sort by place, see each key's results in the order in which
// they were made. A result that would come before an earlier one of its key takes that one's place.
func (o *timed[K, T, V, U]) keepKeyOrder() {
	if !o.sequencer.moved && !slices.ContainsFunc(o.results, func(r timedResult[K, U]) bool { return r.record == anAlarm }) {
		return
	}
	last := map[K]int{}
	for i := range o.results {
		r := &o.results[i]
		earlier, found := last[r.Key]
		if found && (r.record == anAlarm || o.records[r.record].compare(o.records[earlier].place) < 0) {
			r.record = earlier
		} else if r.record != anAlarm {
			last[r.Key] = r.record
		}
	}
}

func (o *timed[K, T, V, U]) finishShard(shard batch.Shard) error {
	o.turnTo(shard)
	if o.isLate == nil {
		o.isLate = make([]bool, len(o.records))
	}
	for i := range o.groups.Len() {
		o.expect(0, o.groups.Key(i))
	}
	for i := range o.groups.Len() {
		err := o.work(o.groups.Key(i), -1, func() error {
			if err := o.catchUp(o.group(i)[0]); err != nil {
				return err
			}
			return o.replay.Run(o.group(i))
		})
		if err != nil {
			return err
		}
	}
	return o.flush()
}

// catchUp rings the alarms that earlier batches had no budget for, unless the key's first record waited along with them.
func (o *timed[K, T, V, U]) catchUp(first int) (err error) {
	if o.cell.Tick.Order != nil && o.sequencer.ordered[first].waited {
		return nil
	}
	for queue, due := range o.before {
		if err != nil || o.cell.Alarms[queue] > due {
			continue
		}
		if err = o.ringSaved(queue, due); err == nil {
			err = o.save()
		}
	}
	return err
}

// work has a function change and settle a key's cell, starting from the checkpoint. rung is the queue whose timer has just gone, or -1.
func (o *timed[K, T, V, U]) work(key []byte, rung int, change func() error) error {
	schedule := o.schedule(key)
	if rung >= 0 {
		schedule.set[rung] = eventtime.Never
	}
	stored := o.values.get(key)
	if err := cmp.Or(o.values.err, o.rows.err); err != nil {
		return err
	}
	var noKey K
	o.cell.Key, o.cell.Schedule, o.savedSchedule = noKey, schedule.Schedule, schedule.Schedule
	o.key, o.stored, o.saved = key, stored, checkpoint{value: stored, results: len(o.results)}
	err := tasks.Protect(func() (err error) {
		if err = o.Keys.Decode(key, &o.cell.Key); err == nil {
			err = change()
		}
		return err
	})
	if err != nil {
		return cmp.Or(o.fatal, o.failedAt(o.step, key, err))
	}
	o.reschedule(key, schedule, o.cell.Schedule)
	return nil
}

func (o *timed[K, T, V, U]) settleRecords() error {
	if o.Settle != nil {
		o.Settle(&o.cell)
	}
	return o.settle()
}

// settle stores the value of the key in hand.
func (o *timed[K, T, V, U]) settle() (err error) {
	var value []byte
	if o.cell.Exists {
		if value, err = o.Values.Append([]byte{}, &o.cell.Value); err != nil {
			return err
		}
	}
	o.values.set(o.key, value)
	switch {
	case len(o.step.Outputs[NewValues]) == 0:
	case !o.cell.Exists:
		delete(o.updated, o.cell.Key)
	case o.cell.Set || string(value) != string(o.stored):
		if o.updated == nil {
			o.updated = map[K]V{}
		}
		o.updated[o.cell.Key] = o.cell.Value
	}
	return nil
}

func (o *timed[K, T, V, U]) play(record int) error {
	if o.step.halted.Load() {
		return o.step.Err()
	}
	r := o.records[record].Value
	o.cell.Tick.Before, o.isLate[record] = o.before, false
	if o.cell.Tick.Order != nil {
		turn := &o.sequencer.ordered[record]
		if turn.waited { // It was on time when it came.
			o.cell.Tick.Before = [...]int64{min(o.before[0], turn.turn), min(o.before[1], turn.turn)}
		}
		if o.Interleaves && !turn.stray {
			if err := o.ringUpTo(turn.turn); err != nil {
				return err
			}
		}
	}
	o.inHand, o.cell.At = record, r.At
	return o.Record(o.step.ctx, &o.cell, r.Value, o.emit)
}

// ringUpTo rings the key's alarm for as long as it is due. Its failure is not that of the next record.
func (o *timed[K, T, V, U]) ringUpTo(turn int64) error {
	for doubted := 0; o.cell.Alarms[eventtime.Expiring] <= turn && doubted < mostDoubted; {
		if o.cell.Alarms[eventtime.Expiring] > o.cell.Tick.Order.Trusted {
			doubted++
		}
		o.fired++
		err := tasks.Protect(func() error { return o.alarm(eventtime.Expiring, turn) })
		err = cmp.Or(err, o.step.Err())
		if err != nil && !errors.Is(err, batch.ErrTransient) {
			o.fatal = o.failedAt(o.step, o.key, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *timed[K, T, V, U]) markLate() error {
	r := o.records[o.inHand].Value
	err := o.step.refuseLate(o.DropsLate(r.Value), o.Name, r.At, o.before[eventtime.Closing])
	if err != nil {
		o.late++
	}
	o.isLate[o.inHand] = err == nil
	return err
}

func (o *timed[K, T, V, U]) failed(record int, err error) error {
	if o.fatal == nil {
		o.isLate[record] = false
		o.fatal = o.step.setAside(o.records[record].place, o.records[record].show, err)
	}
	return o.fatal
}

func (o *timed[K, T, V, U]) save() error {
	err := saveCell(&o.saved, o.Values, &o.cell.Cell, len(o.results))
	if err == nil {
		o.savedSchedule = o.cell.Schedule
	}
	return err
}

func (o *timed[K, T, V, U]) restore() error {
	o.results, o.cell.Schedule = o.results[:o.saved.results], o.savedSchedule
	if o.cell.Cell = (Cell[V]{Exists: o.saved.value != nil, Set: o.saved.set}); !o.cell.Exists {
		return nil
	}
	return o.Values.Decode(o.saved.value, &o.cell.Value)
}

func (o *timed[K, T, V, U]) expect(_ int, key []byte) {
	o.rows.want(o.sideKey(alarmRow, key))
	o.values.want(key)
}

func (o *timed[K, T, V, U]) ring(queue int, key, _ []byte) error {
	return o.work(key, queue, func() error {
		if err := o.ringSaved(queue, o.cell.Tick.Due(queue)); err != nil {
			return err
		}
		return o.settle()
	})
}

// ringSaved goes back to the checkpoint, and rings an alarm if it is due.
func (o *timed[K, T, V, U]) ringSaved(queue int, due int64) error {
	return o.step.persist(func() error {
		if err := o.restore(); err != nil || o.cell.Alarms[queue] > due {
			return err
		}
		return o.alarm(queue, due)
	})
}

func (o *timed[K, T, V, U]) alarm(queue int, due int64) error {
	o.inHand, o.cell.At, o.cell.Due = anAlarm, o.cell.Alarms[queue], due
	o.cell.Alarms[queue] = eventtime.Never
	return o.Alarm(o.step.ctx, &o.cell, queue, o.emit)
}
