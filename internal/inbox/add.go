package inbox

import (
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

// Write is what one [Inbox.Add] has stored. Its outcomes hold once it and all earlier writes are durable.
type Write struct {
	Outcomes []Outcome
	// Await, unless it is nil, must be called once, and returns when the write is durable.
	Await func() error

	end inboxrow.Place
}

// Add stores the events of some posts in one write. An event whose id is remembered is not stored again, and gets
// the number of the original. If full is set, no new event is stored.
func (in *Inbox) Add(ctx context.Context, posts [][]Event, now time.Time, full bool) (w Write, err error) {
	if err := in.index(ctx, in.written.Group, now); err != nil {
		return Write{}, err
	}
	if err := in.payScan(ctx, now); err != nil {
		return Write{}, err
	}
	var hashes []inboxrow.Hash
	for _, events := range posts {
		hashes = slices.Grow(hashes, len(events))
		for _, e := range events {
			hashes = append(hashes, inboxrow.HashOf(e.ID))
		}
	}
	g := newGroup(in, now)
	if g.indexed, err = in.readIndex(ctx, hashes); err != nil {
		return Write{}, err
	}
	w = Write{Outcomes: make([]Outcome, len(posts)), end: in.written}
	for i, events := range posts {
		w.Outcomes[i] = g.add(events, hashes[:len(events)], full)
		hashes = hashes[len(events):]
	}
	if g.end == in.written {
		return w, in.checkEnd(ctx) // No write will show that the store has lost the originals.
	}
	rows := g.finish()
	if !in.erasStored {
		rows[inboxrow.ErasKey] = in.eras.Encode()
		in.erasStored = true
	}
	if ledger, ok := in.ledger.(state.Overlapping); ok {
		w.Await, err = ledger.BeginPut(ctx, in.cfg.Epoch, in.nextBasis(), state.ChangesOf(in.table, rows))
	} else {
		err = in.put(ctx, state.ChangesOf(in.table, rows))
	}
	if err != nil {
		return Write{}, err
	}
	in.storedEnd.Store(new(rows[inboxrow.End]))
	in.written = g.end
	w.end = g.end
	return w, nil
}

// Publish lets a write's events be read. Call it for each write in order, once that write is durable. If an event
// were counted and then lost together with its id, it would count twice when it is sent again.
func (in *Inbox) Publish(w Write) { in.extend(w.end) }

// waiting returns the bytes of the events that are written and not yet committed.
func (in *Inbox) waiting() int64 {
	done, _ := in.Places()
	return in.written.Bytes - done.Bytes
}

// group builds the rows of one write. Its ids are remembered at once, since a write that fails ends the epoch.
type group struct {
	ids      *ids
	indexed  map[inboxrow.Hash]inboxrow.Remembered
	remember time.Duration
	now      time.Time

	end    inboxrow.Place
	events state.Rows
	hashes inboxrow.HashList
}

func newGroup(in *Inbox, now time.Time) *group {
	first := in.written.Passed + 1
	return &group{
		ids: in.ids, remember: in.cfg.Remember, now: now, end: in.written,
		events: binary.BigEndian.AppendUint64(nil, first), hashes: inboxrow.NewHashList(uint64(now.UnixNano()), first),
	}
}

// original returns the event that an id still stands for.
func (g *group) original(h inboxrow.Hash) (r inboxrow.Remembered, ok bool) {
	if r, ok = g.ids.inMemory(h); !ok {
		r, ok = g.indexed[h]
	}
	return r, ok && lasts(r.At, g.remember, g.now)
}

// add adds the new events of one post, all or none.
func (g *group) add(events []Event, hashes []inboxrow.Hash, full bool) (o Outcome) {
	for i, e := range events {
		if full || e.Digest != 0 {
			first, repeated := g.original(hashes[i])
			o.Full = o.Full || full && !repeated
			o.Conflict = o.Conflict || repeated && e.Digest != 0 && first.Digest != 0 && e.Digest != first.Digest
		}
	}
	if o.Full || o.Conflict {
		return o
	}
	for i, e := range events {
		r, repeated := g.original(hashes[i])
		if !repeated {
			g.end.Passed++
			o.Added++
			r = inboxrow.Remembered{Number: g.end.Passed, At: g.hashes.At(), Digest: e.Digest}
			g.ids.add(hashes[i], r)
			g.events.Put(nil, e.Data)
			g.hashes.Add(hashes[i], e.Digest)
		}
		o.Last = max(o.Last, r.Number)
	}
	return o
}

// finish returns the group's rows, and moves its end past it.
func (g *group) finish() map[string][]byte {
	rows := map[string][]byte{
		string(inboxrow.GroupKey(inboxrow.Events, g.end.Group)): g.events,
		string(inboxrow.GroupKey(inboxrow.Hashes, g.end.Group)): g.hashes,
	}
	g.end.Group++
	g.end.Bytes += int64(len(g.events))
	rows[inboxrow.End] = g.end.Encode()
	return rows
}
