package inbox

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
)

// Config says which inbox to open, and how far its topology has come.
type Config struct {
	Ledger state.Ledger
	Epoch  batch.Epoch
	Name   string
	// Done is the end of the committed events. Committed returns the txid of the last commit.
	Done      inboxrow.Place
	Committed func() batch.TxID
	// Remember is for how long repeats of an id are dropped, and Keep for how long an event stays at least.
	Remember, Keep time.Duration
	// Memory is about how many bytes the ids may take there.
	Memory int
	Now    func() time.Time
}

func (cfg Config) newLog() *Log {
	table := state.TableID{Kind: state.Events, Name: cfg.Name}
	return &Log{ledger: cfg.Ledger, table: table, committed: cfg.Committed, done: cfg.Done, doneBy: cfg.Committed()}
}

// Inbox is the leader's handle on an inbox, for one epoch. One goroutine may add and sweep while another reads.
// After any error of a write, take a new epoch.
type Inbox struct {
	*Log
	cfg Config
	ids *ids

	written    inboxrow.Place // Ahead of the log's end while writes wait to be durable.
	puts       uint64
	erasStored bool                   // The last era is this epoch's, which is stored with its first events.
	storedEnd  atomic.Pointer[[]byte] // The row [inboxrow.End], as last read or written.

	oldestEvents, oldestHashes oldest
}

// Open returns an inbox, as the last epoch has left it.
func Open(ctx context.Context, cfg Config) (*Inbox, error) {
	in := &Inbox{Log: cfg.newLog(), cfg: cfg}
	in.verify = in.checkStore
	head, err := cfg.Ledger.Head(ctx)
	if err != nil {
		return nil, err
	}
	in.puts = head.Puts[cfg.Name]
	for _, step := range []func(context.Context) error{in.findEnd, in.hashPlainIDs, in.findOldest, in.loadIDs} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return in, nil
}

func (in *Inbox) findEnd(ctx context.Context) error {
	row, end, eras, err := in.readEnd(ctx)
	if err != nil {
		return err
	}
	in.storedEnd.Store(&row)
	if in.done.Era != 0 && (in.done.Passed > end.Passed || !eras.Allow(in.done.Last())) {
		return batch.Errorf(batch.ErrMismatch, "the topology has counted the events of another's inbox, and not these: "+
			"run it with the same --inbox-of as before")
	}
	if in.done.Group > end.Group {
		end = in.done
	}
	for { // A backup may have groups after its end row.
		rows, err := in.get(ctx, inboxrow.Events, end.Group, 1)
		if err != nil {
			return err
		}
		if rows[0] == nil {
			break
		}
		first, events, ok := unpack(rows[0])
		if !ok {
			return in.damaged()
		}
		end = inboxrow.Place{Passed: first - 1 + uint64(len(events)), Group: end.Group + 1, Bytes: end.Bytes + int64(len(rows[0]))}
	}
	end.Era = 0
	if in.done.Passed >= end.Passed { // A seek may lead past the end.
		end.Passed = in.done.Passed
		in.done = end
	}
	in.end = end
	in.written = end
	in.eras = eras.Then(inboxrow.EventRef{Number: end.Passed + 1, Era: max(1, rand.Uint32())})
	return nil
}

// checkStore fails if the store has a new leader, or has gone back in time.
func (in *Inbox) checkStore(ctx context.Context) error {
	head, err := in.ledger.Head(ctx)
	if err != nil {
		return err
	}
	if err := head.Admit(in.cfg.Epoch); err != nil {
		return err
	}
	return in.checkEnd(ctx)
}

func (in *Inbox) checkEnd(ctx context.Context) error {
	known := *in.storedEnd.Load()
	row, stored, _, err := in.readEnd(ctx)
	if last, _ := inboxrow.ParseEnd(known); err == nil && !bytes.Equal(row, known) && stored.Group <= last.Group {
		return state.ErrDiverged
	}
	return err
}

// nextBasis returns the basis for the next put. With it, the store refuses the put if it has lost an earlier one,
// or has lost the commit of the events that are done.
func (in *Inbox) nextBasis() state.Basis {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.puts++
	return state.Basis{Inbox: in.table.Name, Puts: in.puts - 1, TxID: in.doneBy}
}

func (in *Inbox) put(ctx context.Context, changes []state.Change) error {
	return in.ledger.Put(ctx, in.cfg.Epoch, in.nextBasis(), changes)
}

// lasts reports whether something that was stored at a time, in Unix nanoseconds, is within its lifetime.
func lasts(at uint64, lifetime time.Duration, now time.Time) bool {
	return now.Sub(time.Unix(0, int64(at))) < lifetime
}
