package multilang

import (
	"errors"
	"strconv"
	"sync"

	"github.com/tine/tine/internal/wait"
)

// outbox buffers the messages to a subprocess. Adding one never blocks, since the subprocess may itself be blocked
// until we read its output. Instead each kind of message is bounded: tuples by MaxPending, a spout's commands by
// having one open at a time, and the rest by the counts here.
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

const maxReplies = 1 << 20

// send queues a message, and returns how many of its kind are waiting. It drops a heartbeat or a tick if one is
// already waiting.
func (o *outbox) send(k kind, message []byte) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting[k]++
	if o.waiting[k] == 1 || k == work || k == reply {
		o.data = append(o.data, message...)
	}
	wait.Nudge(o.filled)
	return o.waiting[k]
}

// answer sends the ids of the tasks that received an emit, if the emit asked for them.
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
	if o.send(reply, append(list, "]"+end...)) > maxReplies {
		return errors.New("does not read the task ids that its emits ask for: set need_task_ids to false")
	}
	return nil
}

// take returns the queued bytes, and reuses spare as the new buffer.
func (o *outbox) take(spare []byte) (data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	data = o.data
	o.data = spare[:0]
	o.waiting = [kinds]int{}
	return data
}
