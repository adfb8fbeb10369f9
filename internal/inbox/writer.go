package inbox

import (
	"context"
	"errors"
	"iter"
	"runtime"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/query"
)

// A write takes no more requests once it has this many events or bytes.
const maxWriteEvents, maxWriteBytes = 8000, 1 << 20

// Writer is the leader's only writer of an inbox. Appends that arrive during a write share the next one. Like a
// sink, it keeps running after a failure until the next recovery, so a step that keeps failing turns no event
// away.
type Writer struct {
	*Inbox
	WriterConfig
	requests chan *request
	ended    chan struct{}

	// pending has the writes that wait to be durable, oldest first.
	pending []pendingWrite
}

// WriterConfig is what a [Writer] needs beside its inbox.
type WriterConfig struct {
	// MostBytes is how many bytes of events may wait to be processed before the inbox is full.
	MostBytes int64
	// Go starts a goroutine that the epoch waits for.
	Go func(func())
	// Acknowledge is told the number of the last durable event, before any sender is.
	Acknowledge func(number uint64)
}

// NewWriter returns a writer, which takes events while it runs.
func NewWriter(in *Inbox, cfg WriterConfig) *Writer {
	return &Writer{Inbox: in, WriterConfig: cfg, requests: make(chan *request), ended: make(chan struct{})}
}

// ErrEnded is the error of an append whose writer stopped first. Its events may or may not be stored.
var ErrEnded = errors.New("the inbox's writer has ended")

// Appended says what became of some events.
type Appended struct {
	// Last is the event with the highest number.
	Last            inboxrow.EventRef
	Added, Repeated int
}

// Append stores one of the parts that [InWrites] makes, and returns once it is durable. after is the last event of
// the earlier parts, or zero. If the store has lost that event, the append fails.
func (in *Writer) Append(ctx context.Context, events []Event, after inboxrow.EventRef) (Appended, error) {
	if !in.Had(after) {
		return Appended{}, batch.Errorf(batch.ErrTransient, "inbox %s lacks the first part of these events: send them all again",
			in.table.Name)
	}
	p := &request{events: events, done: make(chan struct{})}
	for requests := in.requests; ; {
		select {
		case requests <- p:
			requests = nil
		case <-p.done:
			return in.appended(p.outcome)
		case <-in.ended:
			return Appended{}, ErrEnded
		case <-ctx.Done():
			return Appended{}, context.Cause(ctx)
		}
	}
}

func (in *Writer) appended(o Outcome) (Appended, error) {
	switch {
	case o.Conflict:
		return Appended{}, batch.Errorf(query.ErrConflict, "inbox %s has had this Idempotency-Key with another body, so nothing "+
			"was added: send the same body with each retry, and give each new request a new key", in.table.Name)
	case o.Full:
		return Appended{}, batch.Errorf(query.ErrFull, "inbox %s is full: %d bytes of events wait to be processed. "+
			"Try again later; `tine status` says what holds the topology up", in.table.Name, in.MostBytes)
	}
	return Appended{Last: in.Ref(o.Last), Added: o.Added}, nil
}

// InWrites visits events in parts that fit a write.
func InWrites(events iter.Seq2[Event, error], visit func([]Event) error) error {
	var part []Event
	size := 0
	for event, err := range events {
		if err != nil {
			return err
		}
		part = append(part, event)
		size += sizeOfEvents(part[len(part)-1:])
		if len(part) < maxWriteEvents && size < maxWriteBytes {
			continue
		}
		if err := visit(part); err != nil {
			return err
		}
		part = nil
		size = 0
	}
	if len(part) == 0 {
		return nil
	}
	return visit(part)
}

// request is one call of Append. done is closed once it has its outcome.
type request struct {
	events  []Event
	outcome Outcome
	done    chan struct{}
}

// Run writes events and sweeps out old ones, until closing is closed or a write fails.
func (in *Writer) Run(ctx context.Context, closing <-chan struct{}) error {
	defer close(in.ended)
	sweep := time.NewTimer(0)
	defer sweep.Stop()
	for {
		requests, retry := in.nextWrite()
		select {
		case <-retry:
		case err := <-in.oldestDurable():
			if err := in.completeOldest(err); err != nil {
				return err
			}
		case first := <-requests:
			if err := in.write(ctx, in.gather(first)); err != nil {
				return err
			}
		case <-sweep.C:
			more, err := in.Sweep(ctx, in.cfg.Now())
			if err != nil {
				return err
			}
			sweep.Reset(time.Second)
			if more {
				sweep.Reset(0)
			}
		case <-closing:
			return in.completeAll()
		}
	}
}

// gather returns first and the other requests that are waiting, up to the size of a write.
//
// It lets other goroutines run for as long as that brings more. On busy cores more senders so share the cost of a write,
// and on idle ones nobody waits.
func (in *Writer) gather(first *request) []*request {
	all := []*request{first}
	events := len(first.events)
	size := sizeOfEvents(first.events)
	for yielded := false; events < maxWriteEvents && size < maxWriteBytes; {
		select {
		case p := <-in.requests:
			all = append(all, p)
			events += len(p.events)
			size += sizeOfEvents(p.events)
			yielded = false
		default:
			if yielded {
				return all
			}
			runtime.Gosched()
			yielded = true
		}
	}
	return all
}

func sizeOfEvents(events []Event) (size int) {
	for _, e := range events {
		size += len(e.ID) + len(e.Data)
	}
	return size
}
