package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/internal/panics"
)

// TimedFuncs is what a step does for a record, and when an alarm has come due.
type TimedFuncs[K comparable, T, V, U any] struct {
	Record func(ctx context.Context, cell *Cell[K, V], record T, emit func(U)) error
	// Alarm is called with that alarm cleared.
	Alarm func(ctx context.Context, cell *Cell[K, V], queue int, emit func(U)) error
	// Settle, if set, is called once after a key's records of a batch. It cannot blame one.
	Settle func(cell *Cell[K, V])
	// DropsLate reports whether a late record is no bad one, even if no step takes it.
	DropsLate func(record T) bool
	// Interleaves says that alarms ring between a key's records, before the first whose turn has reached them.
	Interleaves bool
}

// Timed is [Keyed] for records that have times, with alarms. Those that a batch's
// watermark passes ring after its records.
//
//go:noinline
func Timed[K comparable, T, V, U any](t Table[K, V], funcs TimedFuncs[K, T, V, U]) Spec {
	type pair = batch.Pair[K, Stamped[T]]
	stored := t.erased()
	in := TypeOf[pair]()
	return Spec{Routers: []Router{byKey(in, stored.keys)}, Open: func(s *Step) Operator {
		o := newKeyed(s, stored)
		cell, emit := bindCell[K, V, U](o)
		o.takeInput(func(p Record) error { return funcs.Record(s.ctx, cell, (*pair)(p).Value.Value, emit) })
		typed := typedAlarms{
			alarm:     func(queue int) error { return funcs.Alarm(s.ctx, cell, queue, emit) },
			dropsLate: func(p Record) bool { return funcs.DropsLate((*pair)(p).Value.Value) },
			unstamp: func(to, p Record) {
				*(*batch.Pair[K, T])(to) = batch.Pair[K, T]{Key: (*pair)(p).Key, Value: (*pair)(p).Value.Value}
			},
		}
		if funcs.Settle != nil {
			typed.settle = func() { funcs.Settle(cell) }
		}
		o.addAlarms(typed, in, TypeOf[batch.Pair[K, T]](), funcs.Interleaves)
		return o
	}}
}

// alarmed is what timers add to a keyed operator.
type alarmed struct {
	*keyed
	timers      *timers
	typed       typedAlarms
	interleaves bool

	passed [eventtime.Queues]int64 // The Before of the batch's tick.
	isLate []bool                  // By record.
	lates  *emitter

	// A batch can come back to a key for its alarm, so touched numbers the keys. For each it has one more than
	// the index of its new value in latest, or 0. It is only kept if something needs it.
	touched keymap.Map[int]
	key     int // The current one's number there.
	latest  buffer
}

// typedAlarms is the part of that which knows the types.
type typedAlarms struct {
	alarm     func(queue int) error
	settle    func()
	dropsLate func(pair Record) bool
	// unstamp copies a pair without its time.
	unstamp func(to, pair Record)
}

// mostDoubted bounds how often an alarm rings on the word of a record that may be a stray.
const mostDoubted = 10_000

func (o *keyed) addAlarms(typed typedAlarms, in, late *Type, interleaves bool) {
	a := &alarmed{keyed: o, timers: newTimers(o.step, o.table.id.Name), typed: typed, interleaves: interleaves}
	a.lates = newEmitter(o.step, Late, late)
	a.latest = newBuffer(o.newValues.records.typ)
	o.alarms = a
	a.timers.values = o.values
	o.cell.Late = a.markLate
	o.sequence(a.timers, in)
}

// sequence has the operator take its records, which are stamped pairs, in the order of their turns.
func (o *keyed) sequence(t *timers, in *Type) {
	o.sequencer = newSequencer(t, o.keys, in)
	o.resequence = o.sequencer.sequence
}

func (a *alarmed) finish() error {
	a.cell.Tick = a.timers.tick()
	a.passed = a.cell.Tick.Before
	if err := a.eachShard(a.finishShard); err != nil {
		return err
	}
	if err := a.timers.fire(a); err != nil {
		return err
	}
	if a.interleaves {
		a.keepKeyOrder()
	}
	a.emitResults()
	for i, late := range a.isLate {
		if late {
			a.timers.late++
			a.typed.unstamp(a.lates.addFrom(a.records[i].place), a.records[i].pair)
		}
	}
	for _, n := range a.touched.Values {
		if n > 0 {
			a.latest.typ.copy(a.newValues.add(), a.latest.At(n-1), 1)
		}
	}
	a.isLate = nil
	a.touched.Reset()
	a.latest.release()
	a.reset()
	return cmp.Or(a.out.finish(), a.lates.finish(), a.newValues.finish(), a.timers.report())
}

func (a *alarmed) addNewValue() Record {
	a.touched.Values[a.key] = a.latest.n + 1
	return a.latest.add()
}

func (a *alarmed) dropNewValue() { a.touched.Values[a.key] = 0 }

// keepKeyOrder has later steps, which sort by place, see each key's results in the order in which
// they were made. A result that would come before an earlier one of its key takes that one's place.
func (a *alarmed) keepKeyOrder() {
	if !a.sequencer.moved && !slices.ContainsFunc(a.results, func(r result) bool { return r.record == anAlarm }) {
		return
	}
	last := slices.Repeat([]int{anAlarm}, a.touched.Len())
	for i := range a.results {
		r := &a.results[i]
		earlier := last[r.key]
		if earlier != anAlarm && (r.record == anAlarm || a.records[r.record].compare(a.records[earlier].place) < 0) {
			r.record = earlier
		}
		last[r.key] = r.record
	}
}

func (a *alarmed) finishShard(shard batch.Shard) error {
	a.timers.turnTo(shard)
	if a.isLate == nil {
		a.isLate = make([]bool, len(a.records))
	}
	for row := range a.groups.Len() {
		a.expect(0, a.groups.Key(row))
	}
	for row := range a.groups.Len() {
		records := a.group(row)
		err := a.work(row, -1, func() error {
			a.keyed.typed.setKey(a.records[records[0]].pair)
			if err := a.catchUp(records[0]); err != nil {
				return err
			}
			return a.run(records)
		})
		if err != nil {
			return err
		}
	}
	return a.timers.flush()
}

// catchUp rings the alarms that earlier batches had no budget for, unless the key's first record waited along with them.
func (a *alarmed) catchUp(first int) error {
	if a.cell.Tick.Order != nil && a.sequencer.ordered[first].waited {
		return nil
	}
	for queue, due := range a.passed {
		if a.cell.Alarms[queue] > due {
			continue
		}
		if err := a.ringSaved(queue, due); err != nil {
			return err
		}
		if err := a.save(); err != nil {
			return err
		}
	}
	return nil
}

// work has a function change and store the cell of a row, and then sets its timers to
// match. rung is the queue whose timer has just gone, or -1.
func (a *alarmed) work(row, rung int, change func() error) error {
	key := a.values.Key(row)
	schedule := a.timers.schedule(key)
	if rung >= 0 {
		schedule.set[rung] = eventtime.Never
	}
	a.turnTo(row)
	if err := a.timers.err(); err != nil {
		return err
	}
	a.cell.Schedule = schedule.Schedule
	a.saved.schedule = schedule.Schedule
	if a.interleaves || len(a.step.Outputs[NewValues]) > 0 {
		a.key, _ = a.touched.Add(key)
	}
	if err := panics.Catch(change); err != nil {
		return a.failed(err)
	}
	a.timers.reschedule(key, schedule, a.cell.Schedule)
	return nil
}

// before sets the cell's times for a record, and rings the alarms that come before it.
func (a *alarmed) before(record int) error {
	a.isLate[record] = false
	a.cell.Tick.Before = a.passed
	if a.cell.Tick.Order != nil {
		turn := &a.sequencer.ordered[record]
		if turn.waited { // It was on time when it came.
			a.cell.Tick.Before = [...]int64{min(a.passed[0], turn.turn), min(a.passed[1], turn.turn)}
		}
		if a.interleaves && !turn.stray {
			if err := a.ringUpTo(turn.turn); err != nil {
				return err
			}
		}
	}
	a.cell.At = *a.sequencer.timeOf(a.records[record].pair)
	return nil
}

// ringUpTo rings the key's alarm for as long as it is due. Its failure is not that of the next record.
func (a *alarmed) ringUpTo(turn int64) error {
	for doubted := 0; a.cell.Alarms[eventtime.Expiring] <= turn && doubted < mostDoubted; {
		if a.cell.Alarms[eventtime.Expiring] > a.cell.Tick.Order.Trusted {
			doubted++
		}
		a.timers.fired++
		err := panics.Catch(func() error { return a.alarm(eventtime.Expiring, turn) })
		err = cmp.Or(err, a.step.Err())
		if err != nil && !errors.Is(err, batch.ErrTransient) {
			a.fatal = a.failed(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *alarmed) markLate() error {
	pair := a.records[a.current].pair
	err := a.step.refuseLate(a.typed.dropsLate(pair), a.table.id.Name, *a.sequencer.timeOf(pair), a.passed[eventtime.Closing])
	if err != nil {
		a.timers.late++
	}
	a.isLate[a.current] = err == nil
	return err
}

func (a *alarmed) expect(_ int, key []byte) {
	a.timers.rows.Want(a.timers.sideKey(alarmRow, key))
	a.values.Want(key)
	a.step.collections.want(key)
}

func (a *alarmed) ring(queue int, key, _ []byte) error {
	return a.work(a.values.Want(key), queue, func() error {
		if err := a.keys.Decode(key, a.keyed.typed.key); err != nil {
			return err
		}
		if err := a.ringSaved(queue, a.cell.Tick.Due(queue)); err != nil {
			return err
		}
		return a.store()
	})
}

// ringSaved goes back to the checkpoint, and rings an alarm if it is due.
func (a *alarmed) ringSaved(queue int, due int64) error {
	return a.step.persist(func() error {
		if err := a.restore(); err != nil || a.cell.Alarms[queue] > due {
			return err
		}
		return a.alarm(queue, due)
	})
}

func (a *alarmed) alarm(queue int, due int64) error {
	a.current = anAlarm
	a.cell.At = a.cell.Alarms[queue]
	a.cell.Due = due
	a.cell.Alarms[queue] = eventtime.Never
	return a.typed.alarm(queue)
}
