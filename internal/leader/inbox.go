package leader

import (
	"context"
	"errors"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

func (e *epoch) openInbox(ctx context.Context, source program.Source, positions map[string][]byte) error {
	done, err := inboxrow.PlaceOf(positions)
	if err != nil {
		return err
	}
	root, _ := state.Split(e.cfg.Ledger)
	in, err := inbox.Open(ctx, root, e.id, source.Name, done, e.journal.Head().Commit.TxID, source.Inbox.Remember)
	if err != nil {
		return err
	}
	e.inboxes[source.Name] = inbox.NewWriter(in, inbox.WriterConfig{
		MostBytes:   source.Inbox.MostBytes,
		Now:         e.cfg.Now,
		Go:          e.lastingWork.Go,
		Acknowledge: func(number uint64) { e.cfg.Worker.Progress().Acknowledge(map[string]uint64{source.Name: number}) },
		Committed:   func() batch.TxID { return e.workers.own.Cache.Committed() },
	})
	return nil
}

// checkInboxes fails if the store has lost events that some worker has given a receipt for.
func (e *epoch) checkInboxes() error {
	for name, had := range e.cfg.Worker.Progress().Acknowledged() {
		in := e.inboxes[name]
		if in == nil {
			continue
		}
		if _, end := in.Places(); end.Passed < had {
			return batch.Errorf(batch.ErrLostInput, "inbox %s: the store has lost events %d to %d, which it had acknowledged: "+
				"start again to go on without them, and have their senders append them again", name, end.Passed+1, had)
		}
	}
	return nil
}

// findInbox returns an inbox's writer, and the epoch that it belongs to.
func (l *Leader) findInbox(name string) (*inbox.Writer, *epoch, error) {
	if l.cfg.Program.InboxNamed(name) == nil {
		return nil, nil, batch.Errorf(batch.ErrTransient, "the build that is running has no inbox %s yet", name)
	}
	e := l.newest.Load()
	if e == nil {
		return nil, nil, l.again()
	}
	return e.inboxes[name], e, nil
}

// Append is [inbox.Writer.Append].
func (l *Leader) Append(ctx context.Context, name string, events []inbox.Event, after inboxrow.EventRef) (inbox.Appended, error) {
	in, _, err := l.findInbox(name)
	if err != nil {
		return inbox.Appended{}, err
	}
	appended, err := in.Append(ctx, events, after)
	if errors.Is(err, inbox.ErrEnded) {
		err = l.again()
	}
	return appended, err
}

// AwaitEvent returns a txid that has committed an event, once there is one.
func (l *Leader) AwaitEvent(ctx context.Context, name string, event inboxrow.EventRef) (batch.TxID, error) {
	in, e, err := l.findInbox(name)
	if err != nil {
		return 0, err
	}
	if !in.Had(event) {
		return 0, l.refuseReceipt(ctx, e, name, event)
	}
	for {
		_, moved := l.cfg.LastCommit.Get()
		if done, _ := in.Places(); done.Passed >= event.Number {
			return e.workers.own.Cache.Committed(), nil
		}
		if err := l.hurry(ctx); err != nil {
			return 0, err
		}
		select {
		case <-moved:
		case <-e.ctx.Done():
			return 0, l.again()
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

// refuseReceipt returns the error for an event that the inbox never had. It first makes sure that no other epoch
// or leader can have given the receipt.
func (l *Leader) refuseReceipt(ctx context.Context, e *epoch, name string, event inboxrow.EventRef) error {
	if l.cfg.Worker.Confirm(ctx, e.id) != nil || e.ctx.Err() != nil {
		return l.again()
	}
	const cause = "so the receipt is of another store, or of events that this one has lost: append them again"
	if _, end := e.inboxes[name].Places(); end.Passed < event.Number {
		return batch.Errorf(query.ErrArgument, "inbox %s has only %d events, %s", name, end.Passed, cause)
	}
	return batch.Errorf(query.ErrArgument, "event %d of inbox %s is another one, %s", event.Number, name, cause)
}
