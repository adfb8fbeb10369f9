package operator

import (
	"github.com/tine/tine/internal/eventtime"
)

// Hold is the earliest event time that a key may still emit, such as the start of its open
// session. The watermarks of later steps wait for it. It is kept as a timer that never fires, in
// the queue holdQueue, so the earliest of a shard is found without a search.
type Hold struct {
	// At is [eventtime.Never] for none. The hold lapses once the step's watermark has reached Until.
	At, Until int64
}

// NoHold lets later steps go on.
var NoHold = Hold{eventtime.Never, eventtime.Never}

// checkedHold is the first timer of a shard's holds, once it has been found to be in force.
type checkedHold struct {
	timer string
	until int64
}

func (t *timers) moveHold(key []byte, from, to Hold) {
	lapsed := from.Until <= t.tick().After[eventtime.Closing] // Its timer may have been dropped.
	if from.At == to.At && !lapsed {
		return
	}
	t.holds[t.rows.shard] = checkedHold{}
	if from.At != eventtime.Never {
		t.rows.Set(t.key(holdQueue, from.At, key), nil)
	}
	if to.At != eventtime.Never {
		t.set(t.key(holdQueue, to.At, key), nil)
	}
}

// earliestHold returns that of the current shard. It drops those before it that are gone or have lapsed.
func (t *timers) earliestHold() (int64, error) {
	q := &t.queues[t.rows.shard][holdQueue]
	checked := &t.holds[t.rows.shard]
	watermark := t.tick().After[eventtime.Closing]
	for {
		if err := t.refill(q, holdQueue); err != nil || len(q.keys) == 0 {
			return eventtime.Never, err
		}
		if q.keys[0] == checked.timer && checked.until > watermark {
			return q.next(), nil
		}
		timer := []byte(q.keys[0])
		stored := t.schedule(subjectOf(timer))
		if t.rows.Err() != nil {
			return 0, t.rows.Err()
		}
		if stored.Hold.At == q.next() && stored.Hold.Until > watermark {
			*checked = checkedHold{q.keys[0], stored.Hold.Until}
			continue
		}
		if t.rows.Get(timer) != nil {
			t.rows.Set(timer, nil)
		}
		q.pop()
	}
}
