package inbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
)

// Event is what an inbox holds.
type Event struct {
	ID   string
	Data []byte
	// Digest, unless it is zero, is a hash of the request that the id stands for. A repeat of the id with another
	// digest is a conflict.
	Digest uint64
}

// Outcome says what has become of the events of one post.
type Outcome struct {
	// Last is the highest number of any of the events, and Added counts those that were not repeats.
	Last  uint64
	Added int
	// Full says that some events were new and the inbox had no room. Conflict says that an id is remembered with
	// another digest. In either case none of the post's events was stored.
	Full, Conflict bool
}

// remembers reports whether an id that was stored at a time, in Unix nanoseconds, still counts as seen.
func (in *Inbox) remembers(at uint64, now time.Time) bool {
	return now.Sub(time.Unix(0, int64(at))) < in.remember
}

// Write is what one [Inbox.Add] has stored. Its outcomes hold once it and all earlier writes are durable.
type Write struct {
	Outcomes []Outcome
	// Await, unless it is nil, must be called once, and returns when the write is durable.
	Await func() error

	end inboxrow.Place
}

// Add stores the events of some posts in one write. An event whose id is remembered is not stored again, and gets
// the number of the original. If full is set, no new event is stored.
func (in *Inbox) Add(ctx context.Context, posts [][]Event, now time.Time, full bool) (Write, error) {
	known, err := in.lookUp(ctx, slices.Concat(posts...), now)
	if err != nil {
		return Write{}, err
	}
	g := newGroup(in.written, known, now)
	w := Write{Outcomes: make([]Outcome, len(posts)), end: in.written}
	for i, events := range posts {
		w.Outcomes[i] = g.add(events, full)
	}
	if len(g.rows) == 0 {
		return w, nil
	}
	w.end = g.finish()
	if !in.erasStored {
		g.rows[inboxrow.ErasKey] = in.eras.Encode()
		in.erasStored = true
	}
	if ledger, ok := in.ledger.(state.Overlapping); ok {
		w.Await, err = ledger.BeginPut(ctx, in.epoch, in.nextBasis(), state.ChangesOf(in.table, g.rows))
	} else {
		err = in.ledger.Put(ctx, in.epoch, in.nextBasis(), state.ChangesOf(in.table, g.rows))
	}
	if err != nil {
		return Write{}, err
	}
	in.storedEnd = g.rows[inboxrow.End]
	if in.forgetAt.IsZero() {
		in.forgetAt = now.Add(in.remember)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.written = w.end
	return w, nil
}

// Publish lets a write's events be read. Call it for each write in order, once that write is durable. If an event
// were counted and then lost together with its id, it would count twice when it is sent again.
func (in *Inbox) Publish(w Write) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.end = w.end
}

// Waiting returns the bytes of the events that are written and not yet committed.
func (in *Inbox) Waiting() int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.written.Bytes - in.done.Bytes
}

// lookUp returns the stored row of each of the events' ids that is still remembered.
func (in *Inbox) lookUp(ctx context.Context, events []Event, now time.Time) (map[string]inboxrow.Remembered, error) {
	keys := make([][]byte, len(events))
	for i, e := range events {
		keys[i] = []byte(inboxrow.ID + e.ID)
	}
	rows, _, err := in.ledger.Get(ctx, in.table, append(keys, []byte(inboxrow.End)))
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(rows[len(keys)], in.storedEnd) { // The store has gone back in time.
		return nil, state.ErrDiverged
	}
	known := map[string]inboxrow.Remembered{}
	for i, e := range events {
		if r, ok := inboxrow.ParseRemembered(rows[i]); ok && in.remembers(r.At, now) {
			known[e.ID] = r
		}
	}
	return known, nil
}

// group builds the rows of one write.
type group struct {
	end       inboxrow.Place
	at        uint64
	known     map[string]inboxrow.Remembered
	rows      map[string][]byte
	data, ids state.Rows
}

func newGroup(after inboxrow.Place, known map[string]inboxrow.Remembered, now time.Time) *group {
	at := uint64(now.UnixNano())
	return &group{end: after, at: at, known: known, rows: map[string][]byte{}, data: bigEndian(after.Passed + 1), ids: bigEndian(at)}
}

// add adds the new events of one post, all or none.
func (g *group) add(events []Event, full bool) (o Outcome) {
	for _, e := range events {
		first, repeated := g.known[e.ID]
		o.Full = o.Full || full && !repeated
		o.Conflict = o.Conflict || e.Digest != 0 && first.Digest != 0 && e.Digest != first.Digest
	}
	if o.Full || o.Conflict {
		return o
	}
	for _, e := range events {
		r, repeated := g.known[e.ID]
		if !repeated {
			g.end.Passed++
			o.Added++
			r = inboxrow.Remembered{Number: g.end.Passed, At: g.at, Digest: e.Digest}
			g.known[e.ID] = r
			g.rows[inboxrow.ID+e.ID] = r.Encode()
			g.data.Put(nil, e.Data)
			g.ids.Put(nil, []byte(e.ID))
		}
		o.Last = max(o.Last, r.Number)
	}
	return o
}

// finish adds the group's own rows, and returns the place after it.
func (g *group) finish() inboxrow.Place {
	g.rows[string(inboxrow.GroupKey(inboxrow.Events, g.end.Group))] = g.data
	g.rows[string(inboxrow.GroupKey(inboxrow.IDs, g.end.Group))] = g.ids
	g.end.Group++
	g.end.Bytes += int64(len(g.data))
	g.rows[inboxrow.End] = g.end.Encode()
	return g.end
}

func bigEndian(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }
