package operator

import (
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
)

// Stamper says which table's clock some records move, and how to tell their time.
type Stamper[T any] struct {
	Table string
	Input int
	// Time is nil for processing time.
	Time func(T) time.Time
	// Rises says that the step needs them for its [eventtime.Order].
	Rises bool
	// DropsLate says that a late record is no bad one, even if no step takes it.
	DropsLate bool
}

// Stamped is a record with its time, in Unix microseconds.
type Stamped[T any] struct {
	At    int64
	Value T
}

func (s Stamped[T]) showValue() string { return Show(s.Value) }

// Stamp is the step before a timed one. It pairs each record with its time, and tells the leader how far each partition has come.
func Stamp[K comparable, T any](by Stamper[T]) Spec {
	return stamp(by, func(_ *Step, out *Emitter[batch.Pair[K, Stamped[T]]]) passStamped[K, T] {
		return func(record *batch.Pair[K, T], at int64) (bool, error) {
			out.Emit(batch.Pair[K, Stamped[T]]{Key: record.Key, Value: Stamped[T]{at, record.Value}})
			return false, nil
		}
	})
}

// passStamped passes a record on, and reports whether it is late. With an error it has emitted nothing.
type passStamped[K comparable, T any] func(record *batch.Pair[K, T], at int64) (late bool, err error)

// stamp calls the function that bind returns for each record.
func stamp[K comparable, T, U any](by Stamper[T], bind func(*Step, *Emitter[U]) passStamped[K, T]) Spec {
	return Spec{Routers: []Router{anywhere[batch.Pair[K, T]]()}, Open: func(s *Step) Operator {
		o := &stamping[K, T, U]{Stamper: by, out: newEmitter[U](s, Main), late: newEmitter[batch.Pair[K, T]](s, Late), stamps: map[eventtime.Partition]*eventtime.Stamps{}}
		o.pass, o.visitor = bind(s, o.out), visitor[batch.Pair[K, T]]{step: s, show: showPair[K, T], loop: o.loop}
		return o
	}}
}

type stamping[K comparable, T, U any] struct {
	visitor[batch.Pair[K, T]]
	Stamper[T]
	pass passStamped[K, T]
	out  *Emitter[U]
	late *Emitter[batch.Pair[K, T]]

	stamps map[eventtime.Partition]*eventtime.Stamps
	lates  int
}

// A time outside these years cannot be stored, and the zero time is one that is missing.
var firstTime, lastTime = time.Date(2, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(9700, 1, 1, 0, 0, 0, 0, time.UTC)

// Micros returns a time as steps keep it.
func Micros(t time.Time) (int64, error) {
	if t.Before(firstTime) || t.After(lastTime) {
		return 0, batch.Errorf(batch.ErrBadRecord, "the time %s is missing, or in the wrong unit", t.UTC().Format(time.RFC3339))
	}
	return t.UnixMicro(), nil
}

func (o *stamping[K, T, U]) Push(_ int, p Parcel) error {
	c := p.(batch.Chunk[batch.Pair[K, T]])
	o.out.origin, o.late.origin = c.Origin, c.Origin
	if err := o.visit(c); err != nil {
		return err
	}
	o.out.flush()
	o.late.flush()
	return nil
}

func (o *stamping[K, T, U]) loop(c batch.Chunk[batch.Pair[K, T]], cursor *Cursor) (err error) {
	partition := eventtime.Partition{Input: o.Input, Source: c.Origin.Source, Name: c.Origin.Partition}
	stamps, now, at := o.stamps[partition], o.step.Now().UnixMicro(), o.step.Ticks[o.Table].Now
	for cursor.Next() {
		record, offset := &c.Records[cursor.I], c.Offsets[cursor.I]
		if o.Time != nil {
			if at, err = Micros(o.Time(record.Value)); err != nil {
				return err
			}
			if stamps == nil {
				stamps = eventtime.NewStamps()
				o.stamps[partition] = stamps
			}
			stamp := eventtime.Stamp{Sequence: c.Origin.Sequence, Offset: offset, Time: at}
			stamps.Add(stamp, now)
			if o.Rises {
				stamps.AddRise(stamp, now)
			}
		}
		o.out.offset = offset
		late, err := o.pass(record, at)
		if !late {
			continue
		}
		o.lates++
		if err != nil {
			return err
		}
		o.late.offset = offset
		o.late.Emit(*record)
	}
	return nil
}

func (o *stamping[K, T, U]) Finish() error {
	timing := Timing{Table: o.Table, Late: o.lates}
	for partition, stamps := range o.stamps {
		timing.Stamps = append(timing.Stamps, batch.Pair[eventtime.Partition, *eventtime.Stamps]{Key: partition, Value: stamps})
	}
	o.step.Timings, o.lates = append(o.step.Timings, timing), 0
	clear(o.stamps)
	if err := o.out.finish(); err != nil {
		return err
	}
	return o.late.finish()
}
