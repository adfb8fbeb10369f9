package trident

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// The most bytes in an id, and in an encoded event.
const mostID, mostEvent = 256, 1 << 20

// Inbox is a source in the topology's own store, so that a service needs no broker.
// Events are appended from Go or over HTTP. They are kept for a time, so that they can be read again: see [Inbox.Keep].
type Inbox[T any] struct {
	name     string
	events   Stream[T]
	codec    *codec.Codec[T]
	settings *program.Inbox
}

// NewInbox adds an inbox. Its name is that of a source, and its events must be of a type
// that a [Table] could hold.
func NewInbox[T any](t *Topology, name string) Inbox[T] {
	t.claim(state.Positions, name)
	in := Inbox[T]{name: name, codec: valueCodec[T](t), settings: &program.Inbox{Remember: 24 * time.Hour, MostBytes: 256 << 20}}
	in.settings.Typed = func(events *inbox.Log) operator.Source {
		return operator.NewSource(name, inboxSource[T]{events, in.codec})
	}
	erased := in.settings.Typed(nil)
	n := t.add(graph.Node{Name: "inbox " + name}, erased.Spec, graph.Fused)
	n.fallible = true
	in.events = streamOf[T](n, operator.Main)
	if in.codec.Untyped != nil && t.parent == nil {
		t.sources = append(t.sources, func() program.Source { return program.Source{Source: erased, Node: n.index, Inbox: in.settings} })
		t.inboxes[name] = in.codec.Schema()
		t.served.inboxes[name] = in
	}
	return in
}

// Events has the events in the order in which they became durable. In a cluster they are
// on the leader, until a step repartitions them.
func (in Inbox[T]) Events() Stream[T] { return in.events }

// Remember sets for how long a repeated id adds nothing. The default is 24 hours.
func (in Inbox[T]) Remember(ids time.Duration) Inbox[T] {
	in.settings.Remember = ids
	if ids < time.Minute {
		in.events.outlet.owner().check(errors.New("an inbox must remember ids for at least a minute, which makes its own retries safe"))
	}
	return in
}

// Keep sets for how long after its append an event stays in the store. By default that is as long as its id is remembered.
// One that is not yet committed stays in any case. A restore reads the kept events again, and so does [WithInboxOf].
//
// With zero, an event leaves within about a second of its commit. Its id stays as a hash for as long as it is
// remembered.
func (in Inbox[T]) Keep(events time.Duration) Inbox[T] {
	in.settings.Keep = &events
	in.events.outlet.owner().check(atLeast("the time", events, 0))
	return in
}

// Limit sets how many bytes of events may wait to be processed. The default is 256 MiB.
func (in Inbox[T]) Limit(bytes int) Inbox[T] {
	in.settings.MostBytes = int64(bytes)
	if bytes <= 0 {
		in.events.outlet.owner().check(errors.New("the limit of an inbox must be above zero"))
	}
	return in
}

// Append returns once an event is durable, on any worker, also while the topology is paused
// or retrying. If its id is remembered it adds nothing, and returns the first one's receipt.
//
// After an error the event may or may not have been added, so send it again under the
// same id. A full inbox is a [query.ErrFull]. An id has 1 to 256 bytes, and an event at most 1 MiB.
//
// Appends that come at once share one write. During a recovery they wait for up to the batch timeout, or half the
// time that ids are remembered if that is less. On a Redis with appendfsync everysec, an append takes about a second,
// and one more for each further 8,000 events or MiB.
func (in Inbox[T]) Append(ctx context.Context, h *Handle, id string, event T) (query.Receipt, error) {
	posted, err := in.AppendAll(ctx, h, []Pair[string, T]{{Key: id, Value: event}})
	return posted.Receipt, err
}

// AppendAll is [Inbox.Append] for many events, each with its id. They keep their order.
func (in Inbox[T]) AppendAll(ctx context.Context, h *Handle, events []Pair[string, T]) (query.Posted, error) {
	return in.append(ctx, h, in.encode(0, func(yield func(Pair[string, T], error) bool) {
		for _, event := range events {
			if !yield(event, nil) {
				return
			}
		}
	}))
}

func (in Inbox[T]) post(ctx context.Context, h *Handle, p query.Post) (query.Posted, error) {
	var digest uint64
	if p.ID != "" {
		digest = xxh3.Hash(p.Body) | 1 // Zero would be none.
	}
	return in.append(ctx, h, in.encode(digest, text.Events[T](p)))
}

func (in Inbox[T]) append(ctx context.Context, h *Handle, events iter.Seq2[inbox.Event, error]) (query.Posted, error) {
	if _, ok := h.served.inboxes[in.name]; !ok || in.events.outlet.topology != h.topology {
		return query.Posted{}, batch.Errorf(batch.ErrInvalid, "inbox %q is no part of the topology that this handle runs", in.name)
	}
	appended, err := h.engine.Leader.Append(ctx, in.name, events)
	if err != nil {
		return query.Posted{}, err
	}
	receipt := query.NewReceipt(in.name, appended.Last.Number, appended.Last.Era)
	return query.Posted{Receipt: receipt, Added: appended.Added, Repeated: appended.Repeated}, nil
}

// encode gives the digest to the first event, so that a conflict is found before any is stored.
func (in Inbox[T]) encode(digest uint64, events iter.Seq2[Pair[string, T], error]) iter.Seq2[inbox.Event, error] {
	return func(yield func(inbox.Event, error) bool) {
		number := 0
		var held Pair[string, T] // The codec makes it escape, so all events share it.
		var room []byte
		for event, err := range events {
			number++
			encoded := inbox.Event{ID: event.Key}
			if number == 1 {
				encoded.Digest = digest
			}
			if err == nil {
				held = event
				room, err = in.encodeOne(room[:0], number, &held)
				encoded.Data = append([]byte{}, room...)
			}
			if !yield(encoded, err) {
				return
			}
		}
	}
}

func (in Inbox[T]) encodeOne(room []byte, number int, event *Pair[string, T]) ([]byte, error) {
	data, err := in.codec.Append(room, &event.Value)
	switch id := event.Key; {
	case id == "" || len(id) > mostID:
		return nil, batch.Errorf(query.ErrArgument, "event %d has an id of %d bytes, and needs one of 1 to %d", number, len(id), mostID)
	case len(data) > mostEvent || errors.Is(err, batch.ErrTooLarge):
		return nil, batch.Errorf(batch.ErrTooLarge, "event %d is over the limit of %d MiB", number, mostEvent>>20)
	case err != nil:
		return nil, batch.Errorf(query.ErrArgument, "event %d: %w", number, err)
	}
	return data, nil
}

// AwaitReceipt waits until the events of a receipt are committed. Every read on this
// handle after that sees them. If the store has lost them, the error is a [query.ErrArgument].
//
// Lost events are recognised for the last 1,000 starts and recoveries that took any.
func (h *Handle) AwaitReceipt(ctx context.Context, receipt query.Receipt) error {
	name, number, era, err := receipt.Parse()
	if _, known := h.served.inboxes[name]; err == nil && !known {
		err = batch.Errorf(query.ErrArgument, "there is no inbox %.100q", name)
	}
	var txid batch.TxID
	if err == nil {
		txid, err = h.engine.Leader.AwaitEvent(ctx, name, inboxrow.EventRef{Number: number, Era: era})
	}
	if err == nil {
		_, err = h.engine.LastCommit.Await(ctx, txid)
	}
	if err != nil {
		return fmt.Errorf("waiting for a receipt: %w", err)
	}
	return nil
}

type inboxSource[T any] struct {
	events *inbox.Log
	codec  *codec.Codec[T]
}

func (s inboxSource[T]) Open(_ context.Context, from batch.Resume) (batch.Reader[T], error) {
	return inboxReader[T]{s.events.Open(from), from.Source, s.codec}, nil
}

type inboxReader[T any] struct {
	read  func(context.Context, batch.Limit) ([][]byte, int64, batch.Cut, error)
	name  string
	codec *codec.Codec[T]
}

const inboxBlock = 1024

func (r inboxReader[T]) Read(ctx context.Context, limit batch.Limit, emit func(batch.Block[T]) error) (batch.Cut, error) {
	events, first, cut, err := r.read(ctx, limit)
	for from := 0; from < len(events) && err == nil; from += inboxBlock {
		some := events[from:min(from+inboxBlock, len(events))]
		err = emit(batch.Block[T]{
			Partition: r.name,
			First:     first + int64(from),
			Len:       len(some),
			Decode:    func(into []T) ([]T, error) { return r.decode(some, into) },
		})
	}
	return cut, err
}

// decode rejects what a standby of a later build has appended, and this one cannot hold.
func (r inboxReader[T]) decode(events [][]byte, into []T) ([]T, error) {
	var rejects batch.Rejects
	for i, data := range events {
		var event T
		if err := r.codec.Decode(data, &event); err != nil {
			text, _ := r.codec.Schema().JSON(data)
			rejects = append(rejects, batch.Reject{Index: i, Record: string(text), Err: errors.New(err.Error())})
		}
		into = append(into, event)
	}
	if rejects != nil {
		return into, rejects
	}
	return into, nil
}

func (inboxReader[T]) Close() error { return nil }
