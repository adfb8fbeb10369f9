package operator

import (
	"container/heap"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/eventtime"
)

// queueSize is how many of a shard's timers are read at once. Twice as many are held at most.
const queueSize = 1024

// queue holds the earliest timers of one queue of one shard, by the keys of their rows.
// The others cost nothing until their turn comes. It may have some whose rows are gone.
type queue struct {
	keys []string
	// It has every timer before the key horizon, or if whole every one.
	horizon []byte
	whole   bool
}

// A timer's key is its shard, its queue, its time and what it is for.
const timeAt, subjectAt = 2, 10

func timerKey(shard batch.Shard, queue int, due int64, subject []byte) []byte {
	key := append(make([]byte, 0, subjectAt+len(subject)+batch.PlaceSize), byte(shard), byte(queue))
	return shard.Place(append(codec.AppendTime(key, due), subject...))
}

func subjectOf(timer []byte) []byte { return timer[subjectAt : len(timer)-batch.PlaceSize] }

func dueOf(timer string) int64 { return codec.ReadTime([]byte(timer[timeAt:subjectAt])) }

func (q *queue) Len() int           { return len(q.keys) }
func (q *queue) Less(i, j int) bool { return q.keys[i] < q.keys[j] }
func (q *queue) Swap(i, j int)      { q.keys[i], q.keys[j] = q.keys[j], q.keys[i] }

// Push and Pop leave the keys to add and pop, which spares boxing each.
func (*queue) Push(any) {}
func (*queue) Pop() any { return nil }

func (q *queue) add(key []byte) {
	if !q.whole && string(key) >= string(q.horizon) {
		return
	}
	q.keys = append(q.keys, string(key))
	heap.Fix(q, len(q.keys)-1)
	if len(q.keys) > 2*queueSize {
		slices.Sort(q.keys)
		q.keys = slices.Compact(q.keys)
		if len(q.keys) > queueSize {
			q.horizon = []byte(q.keys[queueSize])
			q.whole = false
			q.keys = slices.Delete(q.keys, queueSize, len(q.keys))
		}
	}
}

// pop returns a key that must not be changed.
func (q *queue) pop() []byte {
	first, last := q.keys[0], len(q.keys)-1
	q.keys[0], q.keys[last] = q.keys[last], ""
	q.keys = q.keys[:last]
	if last > 0 {
		heap.Fix(q, 0)
	} else {
		q.keys = nil
	}
	return bytesOf(first)
}

func (q *queue) next() int64 {
	if len(q.keys) == 0 {
		return eventtime.Never
	}
	return dueOf(q.keys[0])
}

// first returns the key of the earliest timer, or "" if there is none.
func (q *queue) first() string {
	if len(q.keys) == 0 {
		return ""
	}
	return q.keys[0]
}
