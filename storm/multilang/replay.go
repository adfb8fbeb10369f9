package multilang

import (
	"slices"
	"time"

	"github.com/tine/tine/internal/retry"
)

// Message is the id that a [Spout] has for a tuple that its subprocess emitted with an id.
type Message struct {
	from     *process // Nil once the task has taken it over.
	id       string   // As the subprocess wrote it.
	emit     emission
	failures int
	dueAt    time.Time
}

// replays has the failed messages that a spout's subprocess cannot send again because it has died.
type replays struct {
	due []*Message
	// held has, by id, the failed messages that the live subprocess was told of and has not sent again, in case it
	// dies first. It may also have dropped them, so they expire: held is two generations, and the older is
	// discarded at rotateAt or when the newer is full.
	held     [2]map[string]*Message
	keep     time.Duration
	rotateAt time.Time
}

// The subprocess is asked for no more while maxDue messages wait to be sent again.
const maxDue, maxHeld = 1024, 1 << 16

func (r *replays) hold(m *Message) {
	if now := time.Now(); now.After(r.rotateAt) || len(r.held[0]) >= maxHeld {
		r.held = [2]map[string]*Message{{}, r.held[0]}
		r.rotateAt = now.Add(r.keep)
	}
	r.held[0][m.id] = m
}

func (r *replays) release(id string) {
	delete(r.held[0], id)
	delete(r.held[1], id)
}

// takeOver schedules the held messages for replay, after the subprocess has died.
func (r *replays) takeOver() {
	for _, half := range r.held {
		for _, m := range half {
			r.add(m)
		}
		clear(half)
	}
}

func (r *replays) add(m *Message) {
	m.from = nil
	m.dueAt = time.Now().Add(retry.Usual.After(m.failures))
	m.failures++
	r.due = append(r.due, m)
}

func (r *replays) send(room func() int, track func(*Message)) {
	now := time.Now()
	r.due = slices.DeleteFunc(r.due, func(m *Message) bool {
		if m.dueAt.After(now) || room() == 0 {
			return false
		}
		track(m)
		return true
	})
}
