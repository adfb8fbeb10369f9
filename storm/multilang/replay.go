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
	// held has, by id, those that a live subprocess was told of and has not sent again, in case it
	// dies first. It may also have given them up, so they are forgotten, the older half at a time.
	held    [2]map[string]*Message
	keep    time.Duration
	turnsAt time.Time
}

// The subprocess is asked for no more while mostDue messages wait to be sent again.
const mostDue, mostHeld = 1024, 1 << 16

func (r *replays) hold(m *Message) {
	if now := time.Now(); now.After(r.turnsAt) || len(r.held[0]) >= mostHeld {
		r.held = [2]map[string]*Message{{}, r.held[0]}
		r.turnsAt = now.Add(r.keep)
	}
	r.held[0][m.id] = m
}

func (r *replays) release(id string) {
	delete(r.held[0], id)
	delete(r.held[1], id)
}

// inherit is for when the subprocess has died.
func (r *replays) inherit() {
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
