package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/operator"
)

// Inbox makes a source one whose events are appended to the store.
type Inbox struct {
	Remember  time.Duration
	MostBytes int64
	// Typed returns the source that decodes the stored events.
	Typed func(Events) operator.Source
}

// Events is the source of an inbox's stored events.
type Events interface {
	Open(batch.Resume) (read func(context.Context, batch.Limit) (events [][]byte, first int64, _ batch.Cut, _ error))
}

// The most that one write takes in, but for a single request.
const writeEvents, writeBytes = 1000, 1 << 20

// intake is the leader's one writer of an inbox. What has come during a write shares the next.
// Like a sink it outlasts a failure until the next recovery, so a step that keeps failing turns no event away.
type intake struct {
	*inbox.Inbox
	epoch    *epoch
	source   Source
	requests chan *posting
	ended    chan struct{}
	wake     atomic.Pointer[func()]
	// unsettled has the writes that wait to be durable, oldest first.
	unsettled []unsettled
}

type posting struct {
	events  []inbox.Event
	outcome inbox.Outcome
	done    chan struct{}
}

func (e *epoch) openIntakes(ctx context.Context) error {
	for i, source := range e.program.Sources {
		if source.Inbox == nil {
			continue
		}
		in := &intake{epoch: e, source: source, requests: make(chan *posting), ended: make(chan struct{})}
		done, err := inboxrow.PlaceOf(e.positions[i])
		if err == nil {
			in.Inbox, err = inbox.Open(ctx, e.cfg.Ledger, e.id, source.Name, done, e.first-1, source.Inbox.Remember)
		}
		if err != nil {
			return fmt.Errorf("inbox %s: %w", source.Name, err)
		}
		e.intakes[source.Name] = in
	}
	return nil
}

// checkInboxes compares them with what any worker has given receipts for.
func (e *epoch) checkInboxes() error {
	for name, had := range e.known.events() {
		if in := e.intakes[name]; in != nil {
			if _, end := in.Places(); end.Passed < had {
				return batch.Errorf(batch.ErrLostInput, "inbox %s: the store has lost events %d to %d, which it had acknowledged: "+
					"start again to go on without them, and have their senders append them again", name, end.Passed+1, had)
			}
		}
	}
	return nil
}

func (l *leader) intakeOf(name string) *intake {
	if e := l.newest.Load(); e != nil {
		return e.intakes[name]
	}
	return nil
}

func (in *intake) run() error {
	defer close(in.ended)
	sweep := time.NewTimer(0)
	defer sweep.Stop()
	for {
		requests, spaced := in.nextWrite()
		select {
		case <-spaced:
		case err := <-in.oldestDurable():
			if err := in.settleOldest(err); err != nil {
				return err
			}
		case first := <-requests:
			if err := in.write(in.gather(first)); err != nil {
				return err
			}
		case <-sweep.C:
			more, err := in.Sweep(in.epoch.sinkCtx, in.epoch.cfg.Now())
			if err != nil {
				return err
			}
			if sweep.Reset(time.Second); more {
				sweep.Reset(0)
			}
		case <-in.epoch.closed:
			return in.settleAll()
		}
	}
}

func (in *intake) gather(first *posting) []*posting {
	all, events, size := []*posting{first}, len(first.events), sizeOfEvents(first.events)
	for events < writeEvents && size < writeBytes {
		select {
		case p := <-in.requests:
			all, events, size = append(all, p), events+len(p.events), size+sizeOfEvents(p.events)
		default:
			return all
		}
	}
	return all
}

func sizeOfEvents(events []inbox.Event) (size int) {
	for _, e := range events {
		size += len(e.ID) + len(e.Data)
	}
	return size
}

// Open implements [Events].
func (in *intake) Open(from batch.Resume) func(context.Context, batch.Limit) ([][]byte, int64, batch.Cut, error) {
	in.wake.Store(&from.Wake)
	at, atOpen := in.Places()
	return func(ctx context.Context, limit batch.Limit) (events [][]byte, first int64, cut batch.Cut, err error) {
		first = int64(at.Passed) + 1
		_, before := in.Places() // What comes later brings a wake, and belongs to the next interval.
		events, to, err := in.Read(ctx, at, limit)
		if err != nil {
			return nil, 0, cut, err
		}
		if to != at {
			at, cut.Positions, cut.Committed = to, map[string][]byte{inboxrow.Partition: to.Encode()}, func() { in.Done(to, in.epoch.crew.own.cache.Committed()) }
		}
		_, end := in.Places()
		cut.Lag, cut.Backlog = int64(end.Passed-at.Passed), end.Bytes-at.Bytes
		cut.More = at.Passed < before.Passed && (!from.Drain || at.Passed < atOpen.Passed)
		return events, first, cut, nil
	}
}
