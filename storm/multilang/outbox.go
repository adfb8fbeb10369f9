package multilang

import (
	"errors"
	"strconv"
	"sync"
)

// outbox is what waits to be written to a subprocess. Adding never waits, since the
// subprocess may itself be waiting to be read. So each kind of message has a bound:
// tuples have MaxPending, a spout has one command open, and the rest are counted here.
type outbox struct {
	filled chan struct{}

	mu      sync.Mutex
	data    []byte
	waiting [kinds]int
}

type kind int

const (
	work kind = iota
	heartbeat
	tick
	reply
	kinds
)

const mostReplies = 1 << 20

// send returns how many of the kind wait. It drops a heartbeat or a tick if one does already.
func (o *outbox) send(k kind, message []byte) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting[k]++
	if o.waiting[k] == 1 || k == work || k == reply {
		o.data = append(o.data, message...)
	}
	signalOn(o.filled)
	return o.waiting[k]
}

// answer tells where an emit went, if it asks.
func (o *outbox) answer(emit *message, tasks []int) error {
	if emit.Task != 0 || emit.NeedTaskIDs != nil && !*emit.NeedTaskIDs {
		return nil
	}
	list := append(make([]byte, 0, 64), '[')
	for i, task := range tasks {
		if i > 0 {
			list = append(list, ',')
		}
		list = strconv.AppendInt(list, int64(task), 10)
	}
	if o.send(reply, append(list, "]"+end...)) > mostReplies {
		return errors.New("does not read the task ids that its emits ask for: set need_task_ids to false")
	}
	return nil
}

// take returns all that waits, in exchange for a slice that is no longer needed.
func (o *outbox) take(spare []byte) (data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	data = o.data
	o.data = spare[:0]
	o.waiting = [kinds]int{}
	return data
}
