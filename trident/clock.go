package trident

import (
	"errors"
	"fmt"
	"time"

	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
)

// Clock says what the time of a record is, and so how time passes for the step that gets it.
type Clock[T any] struct {
	time  func(T) time.Time
	input eventtime.TimedInput
	kind  string

	dropsLate, eager bool
}

const eventTime, processingTime = "event time", "processing time"

// EventTime reads each record's time from the record, to the microsecond. Time passes with
// the watermark: the latest time of the source partition that is furthest behind, less the lag.
// A record with the zero time is a bad one.
func EventTime[T any](of func(T) time.Time) Clock[T] {
	return Clock[T]{time: of, input: eventtime.TimedInput{Idle: 10 * time.Second}, kind: eventTime}
}

// ProcessingTime gives each record the time of its batch, by the leader's clock.
func ProcessingTime[T any]() Clock[T] { return Clock[T]{kind: processingTime} }

// Lag holds the watermark back by the time that records may be out of order. The default is none.
func (c Clock[T]) Lag(d time.Duration) Clock[T] {
	c.input.Lag = d
	return c
}

// Idle sets how long a partition that is caught up and silent holds the others back. The default is 10 s.
func (c Clock[T]) Idle(d time.Duration) Clock[T] {
	c.input.Idle = d
	return c
}

// RunsOn lets event time go on with the clock while all input is idle, so that the last
// windows close too. Records that were only held up on their way are then late.
func (c Clock[T]) RunsOn() Clock[T] {
	c.input.RunsOn = true
	return c
}

// DropLate says that a record which comes too late for the step is dropped, and only counted.
// Otherwise it is a bad record, unless a step takes it from the stream Late.
func (c Clock[T]) DropLate() Clock[T] {
	c.dropsLate = true
	return c
}

// Eager is for a step after a window, a session, a join or timers. Its watermark normally waits for the
// earliest time that those may still emit, such as the start of a session that is open. With Eager
// it waits only for their watermarks. Use it if the clock reads a window's end, or a timer's time.
func (c Clock[T]) Eager() Clock[T] {
	c.eager = true
	return c
}

func (c Clock[T]) check() error {
	switch {
	case c.kind == "" || c.kind == eventTime && c.time == nil:
		return errors.New("the clock is incomplete: use EventTime with a function, or ProcessingTime")
	case c.kind == processingTime && (c.input.Lag != 0 || c.input.Idle != 0 || c.input.RunsOn):
		return errors.New("processing time has no Lag, Idle or RunsOn")
	case c.input.Lag < 0 || c.input.Idle < 0:
		return errors.New("a clock's Lag and Idle cannot be below zero")
	}
	return nil
}

// Keep says how long a window is kept after it has closed, by its own clock. Until then it
// can be queried, and a late record revises it. For [JoinStreams] it says how long a record is kept.
type Keep struct {
	time  time.Duration
	given bool
}

// KeepFor keeps closed windows for a time, which may be zero.
func KeepFor(d time.Duration) Keep { return Keep{d, d >= 0} }

// KeepForever keeps all windows, so no record is too late, and the table grows without end.
func KeepForever() Keep { return KeepFor(eventtime.Forever) }

func (k Keep) check(what string) error {
	if !k.given {
		return fmt.Errorf("say how long %s are kept: KeepFor a time that is not below zero, or KeepForever", what)
	}
	return nil
}

// timed gathers what the engine must know of a step's time, while its nodes are added.
type timed struct {
	*Topology
	eventtime.Spec
	kind string
	// eager has that setting for each input.
	eager []bool
	// passes says that the step's output has the times of its input, as a rule.
	passes bool
}

// stampWith adds the step that gives one input its times.
func stampWith[K comparable, T any](
	c *timed, s Grouped[K, T], clock Clock[T], like graph.Node, spec func(operator.Stamper[T]) operator.Spec,
) *node {
	c.check(clock.check())
	if c.kind != "" && c.kind != clock.kind {
		c.check(errors.New("one side is on event time, and the other on processing time"))
	}
	like.Name = "time for " + c.Table
	by := operator.Stamper[T]{Table: c.Table, Input: len(c.Stamps), Time: clock.time, DropsLate: clock.dropsLate}
	by.Rises = c.Ordered && !c.ByTime && clock.input.Lag > 0
	n := c.add(like, spec(by), graph.Fused, s.outlet)
	n.fallible = true
	c.kind = clock.kind
	c.Stamps = append(c.Stamps, n.index)
	if clock.kind == eventTime {
		c.Inputs = append(c.Inputs, clock.input)
		c.eager = append(c.eager, clock.eager)
	}
	return n
}

// drive makes a node the one that the clock is for. what says what its table holds, so that other things are not mixed in.
func (c *timed) drive(n *node, what string) {
	c.Node = n.index
	n.timed = true
	if c.kind == eventTime {
		n.Apart = c.Stamps
	}
	c.describeTable(c.Table, what+" on "+c.kind)
	c.clocks = append(c.clocks, c)
}

func (t *Topology) describeTable(name, what string) {
	if schema, ok := t.tables[name]; ok {
		schema.Holds = what
		t.tables[name] = schema
	}
}

// describeResults notes the type of the results that a step stores beside its table, so that it is checked as that of a value is.
func (t *Topology) describeResults(name string, results *codec.Value) {
	if schema, ok := t.tables[name]; ok && results != nil {
		schema.Result = new(results.Schema())
		t.tables[name] = schema
	}
}

func atLeast(what string, d, least time.Duration) error {
	if d < least {
		return fmt.Errorf("%s is %s, and must be at least %s", what, d, least)
	}
	return nil
}
