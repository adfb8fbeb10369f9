package operator

import (
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/eventtime"
)

// Alarms has the time at which a key wants to be called in each queue, or [eventtime.Never].
type Alarms [eventtime.Queues]int64

var noAlarms = Alarms{eventtime.Never, eventtime.Never}

// Schedule is what a key has beside its value. It is stored for as long as it has an alarm, or a horizon
// that the frontier has yet to reach.
type Schedule struct {
	Alarms Alarms
	Hold   Hold
	// Horizon is the time before which the key's past is forgotten, or [eventtime.Never] if its step has not said.
	Horizon int64
}

var noSchedule = Schedule{Alarms: noAlarms, Hold: NoHold, Horizon: eventtime.Never}

// storedSchedule also has what the key's timers are set to. A timer is not moved to a later
// time, as each record of a session would have it: it fires early, and is set again.
type storedSchedule struct {
	Schedule
	set Alarms
}

// A schedule's row has two times for each queue, and then, unless they are unset, the hold and the horizon.
const alarmsSize, scheduleSize = 16 * eventtime.Queues, alarmsSize + 24

func (t *timers) schedule(key []byte) storedSchedule {
	s := storedSchedule{noSchedule, noAlarms}
	row := t.rows.Get(t.sideKey(alarmRow, key))
	if len(row) >= alarmsSize {
		for queue := range s.set {
			s.Alarms[queue] = codec.ReadTime(row[16*queue:])
			s.set[queue] = codec.ReadTime(row[16*queue+8:])
		}
	}
	if len(row) >= scheduleSize {
		rest := row[alarmsSize:]
		s.Hold = Hold{codec.ReadTime(rest), codec.ReadTime(rest[8:])}
		s.Horizon = codec.ReadTime(rest[16:])
	}
	return s
}

// reschedule replaces a key's schedule, and sets its timers to match.
func (t *timers) reschedule(key []byte, was storedSchedule, next Schedule) {
	if next.Alarms == noAlarms || !t.tick().Holds {
		next.Hold = NoHold
	}
	t.moveHold(key, was.Hold, next.Hold)
	row := make([]byte, 0, scheduleSize)
	timers := next.Alarms
	if next.Horizon > t.tick().After[eventtime.Expiring] {
		timers[eventtime.Expiring] = min(timers[eventtime.Expiring], next.Horizon)
	}
	for queue, due := range timers {
		set := was.set[queue]
		if due < set || due == eventtime.Never {
			if set != eventtime.Never {
				t.rows.Set(t.key(queue, set, key), nil)
			}
			set = due
			if due != eventtime.Never {
				t.set(t.key(queue, due, key), nil)
			}
		}
		row = codec.AppendTime(codec.AppendTime(row, next.Alarms[queue]), set)
	}
	switch {
	case timers == noAlarms:
		row = nil
	case next.Hold != NoHold || next.Horizon != eventtime.Never:
		for _, at := range []int64{next.Hold.At, next.Hold.Until, next.Horizon} {
			row = codec.AppendTime(row, at)
		}
	}
	t.rows.Set(t.sideKey(alarmRow, key), row)
}
