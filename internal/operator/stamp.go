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

// stamped has a dead letter show the record alone.
func (Stamped[T]) stamped() {}

// Stamp is the step before a timed one. It pairs each record with its time, and tells the leader how far each partition has come.
//
//go:noinline
func Stamp[K comparable, T any](by Stamper[T]) Spec {
	type stamped = batch.Pair[K, Stamped[T]]
	return stamp[K](by, TypeOf[stamped](), func(_ *Step, out *emitter) passStamped {
		return func(record Record, at int64) (bool, error) {
			pair := (*batch.Pair[K, T])(record)
			*(*stamped)(out.add()) = stamped{Key: pair.Key, Value: Stamped[T]{at, pair.Value}}
			return false, nil
		}
	})
}

// passStamped passes a pair on, and reports whether it is late. With an error it has emitted nothing.
type passStamped func(pair Record, at int64) (late bool, err error)

// stamp calls the function that bind returns for each record.
//
//go:noinline
func stamp[K comparable, T any](by Stamper[T], out *Type, bind func(*Step, *emitter) passStamped) Spec {
	like := stamping{table: by.Table, input: by.Input, rises: by.Rises}
	if by.Time != nil {
		like.time = func(pair Record) time.Time { return by.Time((*batch.Pair[K, T])(pair).Value) }
	}
	return newStamping(&like, TypeOf[batch.Pair[K, T]](), out, bind)
}

type stamping struct {
	// These are as in a [Stamper].
	table string
	input int
	time  func(pair Record) time.Time
	rises bool

	visitor
	pass      passStamped
	out, late *emitter
	stamps    map[eventtime.Partition]*eventtime.Stamps
	lates     int
}

func newStamping(like *stamping, in, out *Type, bind func(*Step, *emitter) passStamped) Spec {
	return Spec{Routers: []Router{anywhere(in)}, Open: func(s *Step) Operator {
		o := *like
		o.out = newEmitter(s, Main, out)
		o.late = newEmitter(s, Late, in)
		o.stamps = map[eventtime.Partition]*eventtime.Stamps{}
		o.pass = bind(s, o.out)
		o.visitor = visitor{step: s, keyed: true, loop: o.stampAll}
		return &o
	}}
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

func (o *stamping) Push(_ int, p Parcel) error {
	c := p.(chunk)
	o.out.origin, o.late.origin = c.origin, c.origin
	if err := o.visit(c); err != nil {
		return err
	}
	o.out.flush()
	o.late.flush()
	return nil
}

func (o *stamping) stampAll(c chunk, current *cursor) (err error) {
	partition := eventtime.Partition{Input: o.input, Source: c.origin.Source, Name: c.origin.Partition}
	stamps := o.stamps[partition]
	now := o.step.Now().UnixMicro()
	at := o.step.Ticks[o.table].Now
	for current.next() {
		record := c.At(current.i)
		offset := c.offsets[current.i]
		if o.time != nil {
			if at, err = Micros(o.time(record)); err != nil {
				return err
			}
		}
		if o.time != nil && c.origin.Source != redriveSource { // A re-driven record says nothing of how far its source has come.
			if stamps == nil {
				stamps = eventtime.NewStamps()
				o.stamps[partition] = stamps
			}
			stamp := eventtime.Stamp{Sequence: c.origin.Sequence, Offset: offset, Time: at}
			stamps.Add(stamp, now)
			if o.rises {
				stamps.AddRise(stamp, now)
			}
		}
		o.out.offset = offset
		late, err := o.pass(record, at)
		if late {
			o.lates++
		}
		if err != nil {
			return err
		}
		if late {
			o.late.copyFrom(place{&c.origin, offset}, record)
		}
	}
	return nil
}

func (o *stamping) Finish() error {
	timing := eventtime.Timing{Table: o.table, Late: o.lates}
	for partition, stamps := range o.stamps {
		timing.Stamps = append(timing.Stamps, batch.Pair[eventtime.Partition, *eventtime.Stamps]{Key: partition, Value: stamps})
	}
	o.step.Timings = append(o.step.Timings, timing)
	o.lates = 0
	clear(o.stamps)
	if err := o.out.finish(); err != nil {
		return err
	}
	return o.late.finish()
}
