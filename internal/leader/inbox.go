package leader

import (
	"cmp"
	"context"
	"errors"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// openInbox is an inbox in one epoch. It has a writer, or else follows the inbox of another topology.
type openInbox struct {
	*inbox.Log
	writer   *inbox.Writer
	follower *inbox.Follower
	run      func(ctx context.Context, closing <-chan struct{}) error
}

func (e *epoch) openInbox(ctx context.Context, source program.Source, positions map[string][]byte) (err error) {
	recovered := e.journal.Head().Commit.TxID
	settings := source.Inbox
	cfg := inbox.Config{
		Epoch: e.id, Name: source.Name, Now: e.cfg.Now, Memory: e.cfg.CacheBytes / 4,
		Remember: settings.Remember, Keep: *cmp.Or(settings.Keep, &settings.Remember),
		Committed: func() batch.TxID {
			if e.workers == nil {
				return recovered
			}
			return e.workers.own.Cache.Committed()
		},
	}
	if cfg.Done, err = inboxrow.PlaceOf(positions); err != nil {
		return err
	}
	if e.cfg.InboxOf != "" {
		return e.followInbox(ctx, cfg)
	}
	cfg.Ledger, _ = state.Split(e.cfg.Ledger)
	in, err := inbox.Open(ctx, cfg)
	if err != nil {
		return err
	}
	w := inbox.NewWriter(in, inbox.WriterConfig{
		MostBytes:   settings.MostBytes,
		Go:          e.lastingWork.Go,
		Acknowledge: func(number uint64) { e.cfg.Worker.Progress().Acknowledge(map[string]uint64{source.Name: number}) },
	})
	e.inboxes[source.Name] = openInbox{Log: in.Log, writer: w, run: w.Run}
	return nil
}

func (e *epoch) followInbox(ctx context.Context, cfg inbox.Config) error {
	cfg.Ledger, _ = state.Split(e.cfg.InboxLedger)
	head, err := cfg.Ledger.Head(ctx)
	if err != nil {
		return err
	}
	theirs, err := state.ReadCatalog(head)
	if err != nil {
		return err
	}
	schema, has := theirs.Inboxes[cfg.Name]
	if !has {
		return batch.Errorf(batch.ErrInvalid, "%s has no topology %q with such an inbox", e.cfg.Store, e.cfg.InboxOf)
	}
	if _, err := schema.Evolve(e.cfg.Program.Catalog.Inboxes[cfg.Name]); err != nil {
		return batch.Errorf(batch.ErrMismatch, "topology %q has events of type %s: %w", e.cfg.InboxOf, schema, err)
	}
	f, err := inbox.Follow(ctx, cfg)
	if err != nil {
		return err
	}
	if done, _ := f.Places(); done.Passed > cfg.Done.Passed {
		e.cfg.Logger.Warn("beginning at the oldest event that is kept", "inbox", cfg.Name, "event", done.Passed+1)
	}
	e.inboxes[cfg.Name] = openInbox{Log: f.Log, follower: f, run: f.Run}
	return nil
}

// checkInboxes fails if the store has lost events that some worker has given a receipt for.
func (e *epoch) checkInboxes() error {
	for name, had := range e.cfg.Worker.Progress().Acknowledged() {
		in, ok := e.inboxes[name]
		if !ok {
			continue
		}
		if _, end := in.Places(); end.Passed < had {
			return batch.Errorf(batch.ErrLostInput, "inbox %s: the store has lost events %d to %d, which it had acknowledged: "+
				"start again to go on without them, and have their senders append them again", name, end.Passed+1, had)
		}
	}
	return nil
}

// findInbox returns an inbox, and the epoch that it belongs to.
func (l *Leader) findInbox(name string) (in openInbox, _ *epoch, _ error) {
	if l.cfg.Program.InboxNamed(name) == nil {
		return in, nil, batch.Errorf(batch.ErrTransient, "the build that is running has no inbox %s yet", name)
	}
	e := l.newest.Load()
	if e == nil {
		return in, nil, l.again()
	}
	return e.inboxes[name], e, nil
}

// Append is [inbox.Writer.Append].
func (l *Leader) Append(ctx context.Context, name string, events []inbox.Event, after inboxrow.EventRef) (inbox.Appended, error) {
	in, _, err := l.findInbox(name)
	if err != nil {
		return inbox.Appended{}, err
	}
	if in.writer == nil {
		return inbox.Appended{}, batch.Errorf(query.ErrArgument, "this topology reads the inbox of %q: append to that one", l.cfg.InboxOf)
	}
	appended, err := in.writer.Append(ctx, events, after)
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
	if in.follower != nil && !in.Had(event) && in.follower.Refresh(ctx) != nil {
		return 0, l.again()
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
