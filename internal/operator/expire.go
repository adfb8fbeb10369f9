package operator

import (
	"cmp"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/panics"
)

// Expire makes a step that keeps a table delete each key, with its collections, that has not been updated since its clock's frontier.
func Expire(table string, inner Spec) Spec {
	open := inner.Open
	inner.Open = func(s *Step) Operator {
		e := &expiring{timers: newTimers(s, table)}
		s.updated = func(shard batch.Shard, key []byte) { e.updates.at(shard).add(key) }
		s.loading = e.catchUp
		e.Operator = open(s)
		s.collections.follow(e.values)
		return e
	}
	return inner
}

type expiring struct {
	Operator
	*timers
	updates perShard[keyList]
}

// Finish lets keys expire first, since their time ran out before the batch's records came.
func (e *expiring) Finish() error {
	if err := e.fire(e); err != nil {
		return err
	}
	if err := e.Operator.Finish(); err != nil {
		return err
	}
	wanted := noSchedule
	wanted.Alarms[eventtime.Expiring] = e.tick().Now
	for shard, b := range e.updates.all() {
		e.turnTo(shard)
		for key := range b.all {
			e.rows.Want(e.sideKey(alarmRow, key))
		}
		for key := range b.all {
			e.reschedule(key, e.schedule(key), wanted)
		}
		if err := e.flush(); err != nil {
			return err
		}
		*b = keyList{}
	}
	e.updates.reset()
	return e.report()
}

func (e *expiring) expect(_ int, key []byte) {
	e.rows.Want(e.sideKey(alarmRow, key))
	e.values.Want(key)
	e.step.collections.want(key)
}

// catchUp lets those of a batch's keys expire that the budget has not reached.
func (e *expiring) catchUp(shard batch.Shard, keys [][]byte) error {
	if e.fired < e.tick().Budget {
		return nil
	}
	e.turnTo(shard)
	for _, key := range keys {
		e.expect(eventtime.Expiring, key)
	}
	err := panics.Catch(func() error {
		for _, key := range keys {
			e.expire(key, e.schedule(key))
		}
		return nil
	})
	return cmp.Or(err, e.flush())
}

func (e *expiring) ring(_ int, key, _ []byte) error {
	stored := e.schedule(key)
	stored.set = noAlarms
	e.expire(key, stored)
	return nil
}

func (e *expiring) expire(key []byte, stored storedSchedule) {
	next := stored.Schedule
	if next.Alarms[eventtime.Expiring] <= e.tick().Due(eventtime.Expiring) {
		next = noSchedule
		e.values.Get(key) // Queries may still need it.
		e.values.Set(key, nil)
		e.step.collections.drop(key)
	}
	e.reschedule(key, stored, next)
}
