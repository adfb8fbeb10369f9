package operator

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/tasks"
)

// TimedCell is a key's value and alarms, while a function works on them.
type TimedCell[K comparable, V any] struct {
	Cell[V]
	Key    K
	Alarms Alarms
	Tick   coordinator.Tick
	// At is the time of the record or the alarm in hand, and Due how far that alarm's queue has come.
	At, Due int64
}

// TimedFuncs is what a step does for a record, and when an alarm has come due.
type TimedFuncs[K comparable, T, V, U any] struct {
	// Record may return [ErrLate], before it has changed anything.
	Record func(ctx context.Context, cell *TimedCell[K, V], record T, emit func(U)) error
	// Alarm is called with that alarm cleared.
	Alarm func(ctx context.Context, cell *TimedCell[K, V], queue int, emit func(U)) error
	// Settle, if set, is called once after a key's records of a batch. It cannot blame one.
	Settle func(cell *TimedCell[K, V]) error
}

// ErrLate sends a record to the port Late.
var ErrLate = errors.New("late")

// Timed is [Ordered] for records that have times, with alarms. Those that a batch's
// watermark passes ring after its records.
func Timed[K comparable, T, V, U any](table Table[K, V], funcs TimedFuncs[K, T, V, U]) Spec {
	return Spec{Routers: []Router{byKey[K, Stamped[T]](table.Keys)}, Open: func(s *Step) Operator {
		o := &timed[K, T, V, U]{held: held[K, Stamped[T]]{step: s, keys: table.Keys}, Table: table, TimedFuncs: funcs, timers: newTimers(s, table.Name), step: s}
		o.out, o.updates, o.lates = newEmitter[batch.Pair[K, U]](s, Main), newEmitter[batch.Pair[K, V]](s, NewValues), newEmitter[batch.Pair[K, T]](s, Late)
		o.emit = func(u U) {
			o.results = append(o.results, timedResult[K, U]{o.inHand, o.cell.At, batch.Pair[K, U]{Key: o.cell.Key, Value: u}})
		}
		o.replay = Replay{Play: o.play, Save: o.save, Restore: o.restore, Failed: o.failed}
		return o
	}}
}

type timed[K comparable, T, V, U any] struct {
	held[K, Stamped[T]]
	Table[K, V]
	TimedFuncs[K, T, V, U]
	*timers
	step    *Step
	out     *Emitter[batch.Pair[K, U]]
	updates *Emitter[batch.Pair[K, V]]
	lates   *Emitter[batch.Pair[K, T]]
	emit    func(U)
	replay  Replay

	cell        TimedCell[K, V]
	saved       checkpoint
	savedAlarms Alarms
	inHand      int // A record, or one of the two below.
	results     []timedResult[K, U]
	isLate      []bool
	updated     map[K]V
	fatal       error
}

// Alarms that an earlier batch had no budget for come before a key's records.
const beforeRecords, afterRecords = -1, math.MaxInt

type timedResult[K comparable, U any] struct {
	record int
	at     int64
	batch.Pair[K, U]
}

func (o *timed[K, T, V, U]) Push(input int, p Parcel) error {
	o.keep(input, clone(p.(batch.Chunk[batch.Pair[K, Stamped[T]]])))
	return nil
}

func (o *timed[K, T, V, U]) Finish() error {
	if err := o.eachShard(o.finishShard); err != nil {
		return err
	}
	if err := o.fire(o); err != nil {
		return err
	}
	slices.SortStableFunc(o.results, func(a, b timedResult[K, U]) int {
		return cmp.Or(cmp.Compare(a.record, b.record), cmp.Compare(a.at, b.at))
	})
	for _, r := range o.results {
		from := place{&batch.Origin{}, r.at}
		if r.record != beforeRecords && r.record != afterRecords {
			from = o.records[r.record].place
		}
		o.out.emitFrom(from, r.Pair)
	}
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

func (o *timed[K, T, V, U]) finishShard(shard batch.Shard) error {
	if o.turnTo(shard); o.isLate == nil {
		o.isLate = make([]bool, len(o.records))
	}
	for i := range o.groups.Len() {
		o.expect(0, o.groups.Key(i))
	}
	for i := range o.groups.Len() {
		err := o.work(o.groups.Key(i), -1, func() error {
			if err := o.catchUp(); err != nil {
				return err
			}
			if err := o.replay.Run(o.group(i)); err != nil || o.Settle == nil {
				return err
			}
			return o.Settle(&o.cell)
		})
		if err != nil {
			return err
		}
	}
	return o.flush()
}

func (o *timed[K, T, V, U]) catchUp() (err error) {
	for queue, due := range o.cell.Tick.Before {
		if err != nil || o.cell.Alarms[queue] > due {
			continue
		}
		if err = o.restore(); err == nil {
			err = o.alarm(queue, beforeRecords)
		}
		if err == nil {
			err = o.save()
		}
	}
	return err
}

// work has a function change a key's cell, starting from the checkpoint. rung is the queue whose timer has just gone, or -1.
func (o *timed[K, T, V, U]) work(key []byte, rung int, change func() error) error {
	wanted, set := o.alarms(key)
	if rung >= 0 {
		set[rung] = coordinator.Never
	}
	stored := o.values.get(key)
	if err := cmp.Or(o.values.err, o.rows.err); err != nil {
		return err
	}
	o.cell, o.savedAlarms = TimedCell[K, V]{Tick: o.tick(), Alarms: wanted}, wanted
	o.saved = checkpoint{value: stored, results: len(o.results)}
	err := tasks.Protect(func() (err error) {
		if err = o.Keys.Decode(key, &o.cell.Key); err == nil {
			err = change()
		}
		if err == nil {
			err = o.settle(key, stored)
		}
		return err
	})
	if err != nil {
		return cmp.Or(o.fatal, o.failedAt(o.step, key, err))
	}
	o.setAlarms(key, o.cell.Alarms, set)
	return nil
}

func (o *timed[K, T, V, U]) settle(key, stored []byte) (err error) {
	var value []byte
	if o.cell.Exists {
		value, err = o.Values.Append([]byte{}, &o.cell.Value)
	}
	switch o.values.set(key, value); {
	case len(o.step.Outputs[NewValues]) == 0:
	case !o.cell.Exists:
		delete(o.updated, o.cell.Key)
	case o.cell.Set || string(value) != string(stored):
		if o.updated == nil {
			o.updated = map[K]V{}
		}
		o.updated[o.cell.Key] = o.cell.Value
	}
	return err
}

func (o *timed[K, T, V, U]) play(record int) error {
	if o.step.halted.Load() {
		return o.step.Err()
	}
	r := o.records[record].Value
	o.inHand, o.cell.At = record, r.At
	err := o.Record(o.step.ctx, &o.cell, r.Value, o.emit)
	if o.isLate[record] = errors.Is(err, ErrLate); o.isLate[record] {
		return nil
	}
	return err
}

func (o *timed[K, T, V, U]) failed(record int, err error) error {
	r := o.records[record]
	o.fatal = o.step.setAside(r.place, func() (string, string) { return Show(r.Key), Show(r.Value.Value) }, err)
	return o.fatal
}

func (o *timed[K, T, V, U]) save() (err error) {
	if o.saved, o.savedAlarms = (checkpoint{set: o.cell.Set, results: len(o.results)}), o.cell.Alarms; o.cell.Exists {
		o.saved.value, err = o.Values.Append([]byte{}, &o.cell.Value)
	}
	return err
}

func (o *timed[K, T, V, U]) restore() error {
	o.results, o.cell.Alarms = o.results[:o.saved.results], o.savedAlarms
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
		if err := o.restore(); err != nil || o.cell.Alarms[queue] > o.cell.Tick.Due(queue) {
			return err
		}
		return o.alarm(queue, afterRecords)
	})
}

func (o *timed[K, T, V, U]) alarm(queue, when int) error {
	o.inHand, o.cell.At, o.cell.Alarms[queue] = when, o.cell.Alarms[queue], coordinator.Never
	if o.cell.Due = o.cell.Tick.Due(queue); when == beforeRecords {
		o.cell.Due = o.cell.Tick.Before[queue]
	}
	return o.Alarm(o.step.ctx, &o.cell, queue, o.emit)
}
