package engine

import (
	"context"
	"iter"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/query"
)

// Appended says what became of some events.
type Appended struct {
	// Last is the one with the highest number.
	Last            inboxrow.EventRef
	Added, Repeated int
}

type appendRequest struct {
	Inbox  string
	Events []inbox.Event
	// After is the last of the earlier parts of the same append.
	After inboxrow.EventRef
}

// Append returns once some events are durable. If one comes with an error, none is added.
// It holds only the events of one write at a time, and so loops twice over more than that.
func (e *Engine) Append(ctx context.Context, name string, events iter.Seq2[inbox.Event, error]) (all Appended, _ error) {
	var last []inbox.Event
	parts := 0
	err := inWrites(events, func(part []inbox.Event) error {
		last = part
		parts++
		return ctx.Err()
	})
	switch {
	case err != nil:
	case parts == 1:
		err = e.appendPart(ctx, name, last, &all)
	case parts > 1:
		err = inWrites(events, func(part []inbox.Event) error { return e.appendPart(ctx, name, part, &all) })
	}
	return all, err
}

// inWrites visits events in parts that fit a write.
func inWrites(events iter.Seq2[inbox.Event, error], visit func([]inbox.Event) error) error {
	var part []inbox.Event
	size := 0
	for event, err := range events {
		if err != nil {
			return err
		}
		part = append(part, event)
		size += sizeOfEvents(part[len(part)-1:])
		if len(part) < writeEvents && size < writeBytes {
			continue
		}
		if err := visit(part); err != nil {
			return err
		}
		part, size = nil, 0
	}
	if len(part) == 0 {
		return nil
	}
	return visit(part)
}

// appendPart simply repeats an attempt whose outcome is unknown, which the ids make safe while they are remembered.
func (e *Engine) appendPart(ctx context.Context, name string, events []inbox.Event, all *Appended) error {
	patience := e.cfg.Timeout
	for _, s := range e.program.Sources {
		if s.Name == name && s.Inbox != nil {
			patience = min(patience, s.Inbox.Remember/2)
		}
	}
	some, err := atLeader(ctx, e, toAppend, appendRequest{name, events, all.Last}, patience, (*leader).append)
	if err != nil {
		return err
	}
	e.known.acknowledge(map[string]uint64{name: some.Last.Number})
	if some.Last.Number > all.Last.Number {
		all.Last = some.Last
	}
	all.Added += some.Added
	all.Repeated += len(events) - some.Added
	return nil
}

func (l *leader) append(ctx context.Context, r appendRequest) (a Appended, err error) {
	in, err := l.findIntake(r.Inbox)
	if err != nil {
		return a, err
	}
	if !in.Had(r.After) {
		return a, batch.Errorf(batch.ErrTransient, "inbox %s lacks the first part of these events: send them all again", r.Inbox)
	}
	p := &posting{events: r.Events, done: make(chan struct{})}
	for requests := in.requests; ; {
		select {
		case requests <- p:
			requests = nil
		case <-p.done:
			return appended(in, p.outcome)
		case <-in.ended:
			return a, l.again()
		case <-ctx.Done():
			return a, context.Cause(ctx)
		}
	}
}

func appended(in *intake, o inbox.Outcome) (Appended, error) {
	switch {
	case o.Conflict:
		return Appended{}, batch.Errorf(query.ErrConflict, "inbox %s has had this Idempotency-Key with another body, so nothing "+
			"was added: send the same body with each retry, and give each new request a new key", in.source.Name)
	case o.Full:
		return Appended{}, batch.Errorf(query.ErrFull, "inbox %s is full: %d bytes of events wait to be processed. "+
			"Try again later; `tine status` says what holds the topology up", in.source.Name, in.source.Inbox.MostBytes)
	}
	return Appended{Last: in.Ref(o.Last), Added: o.Added}, nil
}

func (l *leader) findIntake(name string) (*intake, error) {
	if !slices.ContainsFunc(l.program.Sources, func(s Source) bool { return s.Name == name && s.Inbox != nil }) {
		return nil, batch.Errorf(batch.ErrTransient, "the build that is running has no inbox %s yet", name)
	}
	if in := l.intakeOf(name); in != nil {
		return in, nil
	}
	return nil, l.again()
}

type receipt struct {
	Inbox string
	Event inboxrow.EventRef
}

// AwaitEvent waits until this worker's readers see an event of an inbox, and returns the txid that they are at.
func (e *Engine) AwaitEvent(ctx context.Context, name string, event inboxrow.EventRef) (batch.TxID, error) {
	txid, err := atLeader(ctx, e, toAwait, receipt{name, event}, 0, (*leader).awaitEvent)
	if err != nil {
		return 0, err
	}
	return e.Await(ctx, txid)
}

func (l *leader) awaitEvent(ctx context.Context, r receipt) (batch.TxID, error) {
	in, err := l.findIntake(r.Inbox)
	if err != nil {
		return 0, err
	}
	if !in.Had(r.Event) {
		return 0, l.refuseReceipt(ctx, in, r)
	}
	for {
		moved := l.Moved()
		if done, _ := in.Places(); done.Passed >= r.Event.Number {
			return in.epoch.crew.own.cache.Committed(), nil
		}
		select {
		case <-moved:
		case <-in.epoch.ctx.Done():
			return 0, l.again()
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

// refuseReceipt first makes sure that no other epoch or leader can have given it.
func (l *leader) refuseReceipt(ctx context.Context, in *intake, r receipt) error {
	head, err := l.cfg.Ledger.Head(ctx)
	if err != nil || head.Admit(in.epoch.id) != nil || in.epoch.ctx.Err() != nil {
		return l.again()
	}
	const cause = "so the receipt is of another store, or of events that this one has lost: append them again"
	if _, end := in.Places(); end.Passed < r.Event.Number {
		return batch.Errorf(query.ErrArgument, "inbox %s has only %d events, %s", r.Inbox, end.Passed, cause)
	}
	return batch.Errorf(query.ErrArgument, "event %d of inbox %s is another one, %s", r.Event.Number, r.Inbox, cause)
}
