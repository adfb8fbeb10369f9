package operator

import (
	"cmp"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/state"
)

// timers is a task's hold on a table and on its timers. These are rows of a second table,
// so they commit, fold and move with their shards as any others do. A key of that table is
// its shard, a byte that is a queue's number or one of the kinds below, and the rest.
type timers struct {
	step         *Step
	values, rows *workingSet
	ahead        cache.Lookahead
	queues       [batch.Shards][allQueues]queue
	holds        [batch.Shards]checkedHold
	fired, late  int
}

// Two more queues follow those of the alarms: see [Hold] and [sequencer].
const (
	holdQueue = eventtime.Queues + iota
	waitingQueue
	allQueues
)

const (
	alarmRow   = 'a' // A key's schedule.
	emittedRow = 'e' // The last result of a sliding window.
)

func newTimers(s *Step, table string) *timers {
	t := &timers{
		step:   s,
		values: newWorkingSet(s, state.TableID{Kind: state.Values, Name: table}),
		rows:   newWorkingSet(s, state.TableID{Kind: state.Timers, Name: table}),
	}
	t.ahead.Table = t.rows.Table
	s.timers = append(s.timers, t)
	return t
}

func (t *timers) tick() eventtime.Tick { return t.step.Ticks[t.values.id.Name] }

// turnTo must come before any work on a shard, and flush after it.
func (t *timers) turnTo(shard batch.Shard) {
	t.values.begin(shard)
	t.rows.begin(shard)
}

// err returns why a read has failed.
func (t *timers) err() error { return cmp.Or(t.values.Err(), t.rows.Err()) }

func (t *timers) flush() error { return cmp.Or(t.values.flush(), t.rows.flush()) }

func (t *timers) sideKey(kind byte, subject []byte) []byte {
	key := append(make([]byte, 0, timeAt+len(subject)+batch.PlaceSize), byte(t.rows.shard), kind)
	return t.rows.shard.Place(append(key, subject...))
}

func (t *timers) key(queue int, due int64, subject []byte) []byte {
	return timerKey(t.rows.shard, queue, due, subject)
}

// set adds a timer, with a note for when it fires.
func (t *timers) set(key, note []byte) {
	if note == nil {
		note = []byte{}
	}
	t.rows.Set(key, note)
	t.queues[t.rows.shard][key[1]].add(key)
}

// ringer is what a step does with its timers.
type ringer interface {
	// expect wants the rows that ring will need.
	expect(queue int, subject []byte)
	ring(queue int, subject, note []byte) error
}

// fire rings the timers that are due, as far as the batch's budget goes.
func (t *timers) fire(r ringer) error {
	tick := t.tick()
	shards := t.step.Shards
	for n := range shards {
		t.turnTo(shards[(n+int(t.step.TxID%batch.Shards))%len(shards)]) // So that none waits for ever behind the others.
		// Nothing expires before it has closed, since the budget ends both.
		for queue := range eventtime.Queues {
			if err := t.fireQueue(r, queue, tick.Due(queue), tick.Budget); err != nil {
				return err
			}
		}
		if err := t.flush(); err != nil {
			return err
		}
	}
	return nil
}

// fireWaiting is fire for the records that wait for their turns. It reports whether the budget has left some that are due.
func (t *timers) fireWaiting(r ringer, until int64) (backlog bool, err error) {
	budget := t.tick().Budget
	for _, shard := range t.step.Shards {
		t.turnTo(shard)
		if err := cmp.Or(t.fireQueue(r, waitingQueue, until, budget), t.flush()); err != nil {
			return false, err
		}
		backlog = backlog || t.queues[shard][waitingQueue].next() <= until
	}
	return backlog, nil
}

func (t *timers) fireQueue(r ringer, number int, until int64, budget int) error {
	q := &t.queues[t.rows.shard][number]
	for expected := 0; ; expected-- {
		if err := t.refill(q, number); err != nil || q.next() > until || t.fired >= budget {
			return cmp.Or(err, t.step.Err())
		}
		if expected <= 0 {
			expected = t.expect(r, q, number, until, budget-t.fired)
		}
		key := q.pop()
		if note := t.rows.Get(key); note != nil {
			t.fired++
			t.rows.Set(key, nil)
			// A failed read looks like an absent row, so its error comes first.
			if err := panics.Catch(func() error { return r.ring(number, subjectOf(key), note) }); cmp.Or(t.err(), err) != nil {
				return cmp.Or(t.err(), err)
			}
		}
		if t.step.halted.Load() {
			return t.step.Err()
		}
	}
}

// expect reads ahead for the timers that are due, and returns their number.
func (t *timers) expect(r ringer, q *queue, number int, until int64, most int) (n int) {
	for _, key := range q.keys {
		if n < most && dueOf(key) <= until {
			t.rows.Want(bytesOf(key))
			r.expect(number, subjectOf(bytesOf(key)))
			n++
		}
	}
	return n
}

func (t *timers) refill(q *queue, number int) error {
	for len(q.keys) == 0 && !q.whole {
		if err := t.flush(); err != nil {
			return err
		}
		page, err := t.ahead.Page(t.step.ctx, t.rows.shard, t.step.TxID, []byte{byte(t.rows.shard), byte(number)}, q.horizon, queueSize)
		if err != nil {
			return fmt.Errorf("read %s: %w", t.rows.id, err)
		}
		for key := range page.Rows.All() {
			q.keys = append(q.keys, string(key)) // Keys in order are a heap.
		}
		q.horizon = page.Next
		q.whole = page.Next == nil
	}
	return nil
}

// report tells the leader when the next timers are due. It comes after the last change of a batch.
func (t *timers) report() error {
	tick := t.tick()
	earliest := eventtime.NoneEarliest
	for _, shard := range t.step.Shards {
		t.turnTo(shard)
		for number := range allQueues {
			if number == holdQueue || number == waitingQueue && tick.Order == nil {
				continue
			}
			if err := t.refill(&t.queues[shard][number], number); err != nil {
				return err
			}
		}
		queues := &t.queues[shard]
		found := eventtime.Earliest{Hold: eventtime.Never, Waiting: queues[waitingQueue].next()}
		found.Next = [...]int64{queues[eventtime.Closing].next(), queues[eventtime.Expiring].next()}
		if tick.Holds {
			var err error
			found.Hold, err = t.earliestHold()
			if err := cmp.Or(err, t.flush()); err != nil {
				return err
			}
		}
		earliest = earliest.Min(found)
	}
	t.step.Timings = append(t.step.Timings, eventtime.Timing{Table: t.values.id.Name, Earliest: &earliest, Fired: t.fired, Late: t.late})
	t.fired, t.late = 0, 0
	return nil
}
