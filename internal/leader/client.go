package leader

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/maintenance"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// Locator finds the leader from one worker.
type Locator interface {
	// Leading returns the leader if it is in this process, or else nil.
	Leading() *Leader
	// Elsewhere returns the worker that is thought to lead, and the last epoch that this worker joined.
	Elsewhere() (_ cluster.Member, _ batch.Epoch, ok bool)
	// InEpoch reports whether an epoch is the last that this worker joined.
	InEpoch(batch.Epoch) bool
}

// Client takes requests to the leader, in this process or another. It tries again
// through recoveries and changes of leader. It is safe for concurrent use.
type Client struct {
	*program.Settings
	Program *program.Program
	Locator Locator
	Peers   Peers
	// Progress is told of the events that are acknowledged.
	Progress *worker.Progress
	// Stopped is closed once this worker has ended.
	Stopped <-chan struct{}
}

// errAgain is the error of a request that arrived between two leaders or two epochs. [Client] retries it.
var errAgain = batch.Errorf(state.ErrOvertaken, "the topology is recovering")

// again returns errAgain, with the cause of the recovery if that is known.
func (l *Leader) again() error {
	if trouble := l.cfg.Monitor.Health().Trouble; trouble != nil {
		return fmt.Errorf("%w: %v", errAgain, trouble) //nolint:errorlint // Its kind is not the request's.
	}
	return errAgain
}

// History implements [Target].
func (l *Leader) History(context.Context) ([]query.Sample, error) {
	return l.cfg.Monitor.History(), nil
}

// Admit returns this worker's leader, for a request from another worker. It refuses a caller that does not know the
// epoch, unless the request only reads.
func (c *Client) Admit(epoch batch.Epoch, onlyReads bool) (Target, error) {
	l := c.Locator.Leading()
	if l == nil || !onlyReads && !c.Locator.InEpoch(epoch) {
		return nil, errAgain
	}
	return l, nil
}

// try repeats a request until a leader answers it. It gives up after patience or, if that is zero, when ctx ends.
func (c *Client) try(ctx context.Context, patience time.Duration, request func(Target) error) error {
	giveUp := time.Now().Add(patience)
	for {
		err := errAgain
		if l := c.Locator.Leading(); l != nil {
			err = request(l)
		} else if member, epoch, ok := c.Locator.Elsewhere(); ok {
			err = request(c.Peers.Leader(member, epoch))
		}
		between := errors.Is(err, state.ErrOvertaken) || errors.Is(err, cluster.ErrUnreached)
		if !between || patience > 0 && time.Now().After(giveUp) {
			return err
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			//nolint:errorlint // The caller's time has run out, whatever it waited for.
			return fmt.Errorf("%w: %v", context.Cause(ctx), err)
		case <-c.Stopped:
			return cluster.ErrStopped
		}
	}
}

// Command sends a command to the leader, and returns the status once it has taken effect.
func (c *Client) Command(ctx context.Context, command Command) (status query.Status, err error) {
	patience := 2 * c.Patience
	if command.Verb == CatchUp {
		patience = 0
	}
	err = c.try(ctx, patience, func(t Target) (err error) {
		status, err = t.Command(ctx, command)
		return err
	})
	return status, err
}

// OwnStatus returns the status if this worker leads, or else nil. It calls no other worker.
func (c *Client) OwnStatus(ctx context.Context) *query.Status {
	if l := c.Locator.Leading(); l != nil {
		if status, err := l.Command(ctx, Command{Verb: Status}); err == nil {
			return &status
		}
	}
	return nil
}

// History returns the leader's samples.
func (c *Client) History(ctx context.Context) (samples []query.Sample, err error) {
	err = c.try(ctx, 2*c.Patience, func(t Target) (err error) {
		samples, err = t.History(ctx)
		return err
	})
	return samples, err
}

// Maintain is [Leader.Maintain]. A job that a recovery has cut short is asked for again, which does nothing twice.
func (c *Client) Maintain(ctx context.Context, r maintenance.Request) (result maintenance.Result, err error) {
	err = c.try(ctx, 0, func(t Target) (err error) {
		result, err = t.Maintain(ctx, r)
		return err
	})
	return result, err
}

// AwaitEvent waits until an event of an inbox is committed, and returns a txid that has it.
func (c *Client) AwaitEvent(ctx context.Context, name string, event inboxrow.EventRef) (txid batch.TxID, err error) {
	err = c.try(ctx, 0, func(t Target) (err error) {
		txid, err = t.AwaitEvent(ctx, name, event)
		return err
	})
	return txid, err
}

// Append adds events to an inbox, and returns once they are durable. If the sequence yields an error, none is
// added. Only one write's events are held in memory, so a longer sequence is iterated twice.
func (c *Client) Append(ctx context.Context, name string, events iter.Seq2[inbox.Event, error]) (all inbox.Appended, _ error) {
	var last []inbox.Event
	parts := 0
	err := inbox.InWrites(events, func(part []inbox.Event) error {
		last = part
		parts++
		return ctx.Err()
	})
	switch {
	case err != nil:
	case parts == 1:
		err = c.appendPart(ctx, name, last, &all)
	case parts > 1:
		err = inbox.InWrites(events, func(part []inbox.Event) error { return c.appendPart(ctx, name, part, &all) })
	}
	return all, err
}

// appendPart repeats an attempt whose outcome is unknown. That is safe for as long as the inbox remembers the ids.
func (c *Client) appendPart(ctx context.Context, name string, events []inbox.Event, all *inbox.Appended) error {
	var some inbox.Appended
	err := c.try(ctx, min(c.Timeout, c.Program.InboxNamed(name).Remember/2), func(t Target) (err error) {
		some, err = t.Append(ctx, name, events, all.Last)
		return err
	})
	if err != nil {
		return err
	}
	c.Progress.Acknowledge(map[string]uint64{name: some.Last.Number})
	if some.Last.Number > all.Last.Number {
		all.Last = some.Last
	}
	all.Added += some.Added
	all.Repeated += len(events) - some.Added
	return nil
}
