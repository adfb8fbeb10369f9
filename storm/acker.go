package storm

import (
	"sync"
	"sync/atomic"
	"time"
)

// acker follows the trees of one spout task's messages, with one word for each.
//
// Every edge of a tree has a random 64-bit id, which is XORed into its root's word twice: by the task that makes
// the edge, and by the task that acks the tuple at its end. A task reports the edges that it makes no later than
// its ack of their parent. So until every tuple is acked, some id is in the word only once, in whatever order
// reports arrive. The word is zero by chance once in 2^64. A message has an edge of its own, which the spout acks
// when it has emitted the message's tuples.
//
// The acker runs on its spout's worker, since the spout's death would end its trees anyway. Reports never wait for
// the spout, so they cannot close a cycle of full queues.
type acker struct {
	timeout time.Duration
	wake    func()
	late    atomic.Bool // A report has come for a tree that had timed out.

	mu       sync.Mutex
	trees    []tree
	finished []outcome
}

type tree struct {
	word       uint64
	deadline   time.Duration // Zero until the first report.
	generation uint32
	expired    bool // An earlier tree in this slot timed out, and none has been acked since.
}

// A root packs three numbers: the ID of its spout's task, its slot among that task's trees, and the slot's
// generation, which counts the trees that had it before. A report that is late by a whole cycle of generations can
// make a tree fail, but never succeed.
const slotBits, generationBits = 24, 20

func rootOf(task int, slot, generation uint32) uint64 {
	return (uint64(task)<<slotBits|uint64(slot))<<generationBits | uint64(generation%(1<<generationBits))
}

func spoutOf(root uint64) int   { return int(root >> (slotBits + generationBits)) }
func slotOf(root uint64) uint32 { return uint32(root>>generationBits) % (1 << slotBits) }

// report tells an acker of a change in a tree. edges is the XOR of the edges that were made or acked.
type report struct {
	root, edges uint64
	kind        verdict
}

type verdict uint8

const (
	acked verdict = iota // In a report it covers only the report's edges, and not the whole tree.
	failed
	extended
	timedOut
)

type outcome struct {
	slot uint32
	verdict
}

// take applies some reports. now is above zero, and never falls.
func (a *acker) take(now time.Duration, reports []report) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := len(a.finished)
	for _, r := range reports {
		slot := slotOf(r.root)
		if more := int(slot) + 1 - len(a.trees); more > 0 {
			a.trees = append(a.trees, make([]tree, more)...)
		}
		t := &a.trees[slot]
		if r.root != rootOf(spoutOf(r.root), slot, t.generation) {
			if t.expired {
				a.late.Store(true)
			}
			continue // It has failed already.
		}
		t.word ^= r.edges
		if t.deadline == 0 || r.kind == extended {
			t.deadline = now + a.timeout
		}
		if r.kind == failed || r.kind == acked && t.word == 0 {
			a.finish(slot, r.kind)
		}
	}
	if before == 0 && len(a.finished) > 0 {
		a.wake()
	}
}

func (a *acker) finish(slot uint32, v verdict) {
	t := &a.trees[slot]
	*t = tree{generation: t.generation + 1, expired: v == timedOut || t.expired && v != acked}
	a.finished = append(a.finished, outcome{slot, v})
}

// expire fails the trees whose time is over.
func (a *acker) expire(now time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for slot, t := range a.trees {
		if t.deadline != 0 && t.deadline <= now {
			a.finish(uint32(slot), timedOut)
		}
	}
}

// collect returns the trees that have finished, in exchange for a slice that is no longer needed.
func (a *acker) collect(spare []outcome) (finished []outcome) {
	a.mu.Lock()
	defer a.mu.Unlock()
	finished = a.finished
	a.finished = spare[:0]
	return finished
}
