package operator

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
)

// Alarms has the time at which a key wants to be called in each queue, or [coordinator.Never].
type Alarms [coordinator.Queues]int64

var noAlarms = Alarms{coordinator.Never, coordinator.Never}

// alarms returns what a key wants, and what its timers are set to. A timer is not moved to
// a later time, as each record of a session would have it: it fires early, and is set again.
func (t *timers) alarms(key []byte) (wanted, set Alarms) {
	row := t.rows.get(t.sideKey(alarmRow, key))
	if len(row) != 16*coordinator.Queues {
		return noAlarms, noAlarms
	}
	for queue := range wanted {
		wanted[queue], set[queue] = batch.ReadTime(row[16*queue:]), batch.ReadTime(row[16*queue+8:])
	}
	return wanted, set
}

func (t *timers) setAlarms(key []byte, wanted, set Alarms) {
	var row []byte
	for queue, due := range wanted {
		if due < set[queue] || due == coordinator.Never {
			if set[queue] != coordinator.Never {
				t.rows.set(t.key(queue, set[queue], key), nil)
			}
			if set[queue] = due; due != coordinator.Never {
				t.set(t.key(queue, due, key), nil)
			}
		}
		if wanted != noAlarms {
			row = batch.AppendTime(batch.AppendTime(row, due), set[queue])
		}
	}
	t.rows.set(t.sideKey(alarmRow, key), row)
}

// Expire makes a step that keeps a table delete each key that has not been updated since its clock's frontier.
func Expire(table string, inner Spec) Spec {
	open := inner.Open
	inner.Open = func(s *Step) Operator {
		e := &expiring{timers: newTimers(s, table)}
		s.updated = func(shard batch.Shard, key []byte) { e.updates.at(shard).add(key, struct{}{}) }
		s.loading = e.catchUp
		e.Operator = open(s)
		return e
	}
	return inner
}

type expiring struct {
	Operator
	*timers
	updates perShard[bundle[struct{}]]
}

// Finish lets keys expire first, since their time ran out before the batch's records came.
func (e *expiring) Finish() error {
	if err := e.fire(e); err != nil {
		return err
	}
	if err := e.Operator.Finish(); err != nil {
		return err
	}
	wanted := Alarms{coordinator.Never, e.tick().Now}
	for shard, b := range e.updates.all() {
		e.turnTo(shard)
		for key := range b.eachKey {
			e.rows.want(e.sideKey(alarmRow, key))
		}
		for key := range b.eachKey {
			_, set := e.alarms(key)
			e.setAlarms(key, wanted, set)
		}
		if err := e.flush(); err != nil {
			return err
		}
		*b = bundle[struct{}]{}
	}
	e.updates.reset()
	return e.report()
}

func (e *expiring) expect(_ int, key []byte) {
	e.rows.want(e.sideKey(alarmRow, key))
	e.values.want(key)
}

// catchUp lets those of a batch's keys expire that the budget has not reached.
func (e *expiring) catchUp(shard batch.Shard, keys [][]byte) error {
	if e.fired < e.tick().Budget {
		return nil
	}
	e.turnTo(shard)
	for _, key := range keys {
		e.expect(coordinator.Expiring, key)
	}
	for _, key := range keys {
		wanted, set := e.alarms(key)
		e.expire(key, wanted, set)
	}
	return e.flush()
}

func (e *expiring) ring(_ int, key, _ []byte) error {
	wanted, _ := e.alarms(key)
	e.expire(key, wanted, noAlarms)
	return nil
}

func (e *expiring) expire(key []byte, wanted, set Alarms) {
	if wanted[coordinator.Expiring] <= e.tick().Due(coordinator.Expiring) {
		wanted = noAlarms
		e.values.get(key) // Queries may still need it.
		e.values.set(key, nil)
	}
	e.setAlarms(key, wanted, set)
}
