package inbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
)

// Inbox is the leader's handle on an inbox, for one epoch. One goroutine may add and sweep while another reads.
// After any error of a write, take a new epoch.
type Inbox struct {
	ledger   state.Ledger
	epoch    batch.Epoch
	table    state.TableID
	remember time.Duration
	eras     inboxrow.Eras // The last is this epoch's, which is stored with its first events.

	mu        sync.Mutex
	end, done inboxrow.Place // The ends of the durable events, and of the committed ones.
	written   inboxrow.Place // Ahead of end while writes wait to be durable.
	doneBy    batch.TxID     // The txid that committed done, or a later one.

	puts       uint64
	erasStored bool
	storedEnd  []byte    // The row [inboxrow.End], as last read or written.
	swept      uint64    // The events of all groups before this one are deleted.
	forgetAt   time.Time // No id expires before this. It is zero if no id is stored.
}

// Open returns the named inbox, whose events up to done were committed by the txid doneBy. Repeats of an id are
// dropped for the time remember.
func Open(
	ctx context.Context,
	ledger state.Ledger,
	epoch batch.Epoch,
	name string,
	done inboxrow.Place,
	doneBy batch.TxID,
	remember time.Duration,
) (*Inbox, error) {
	in := &Inbox{
		ledger:   ledger,
		epoch:    epoch,
		table:    state.TableID{Kind: state.Events, Name: name},
		remember: remember,
		done:     done,
		forgetAt: time.Unix(0, 0),
	}
	head, err := ledger.Head(ctx)
	if err != nil {
		return nil, err
	}
	in.puts = head.Puts[name]
	in.doneBy = doneBy
	stored, _, err := ledger.Get(ctx, in.table, [][]byte{[]byte(inboxrow.End), []byte(inboxrow.ErasKey)})
	if err == nil && stored[0] != nil {
		in.storedEnd = stored[0]
		in.end, err = inboxrow.PlaceOf(map[string][]byte{inboxrow.Partition: stored[0]})
	}
	if err != nil {
		return nil, err
	}
	eras, ok := inboxrow.ParseEras(stored[1])
	if !ok {
		return nil, in.damaged()
	}
	if done.Group > in.end.Group {
		in.end = done
	}
	err = in.scan(ctx, inboxrow.Events, in.end.Group, scanGroups, func(group uint64, value []byte) bool {
		first, events := unpack(value)
		in.end = inboxrow.Place{Passed: first - 1 + uint64(len(events)), Group: group + 1, Bytes: in.end.Bytes + int64(len(value))}
		return true
	})
	if done.Passed >= in.end.Passed { // A seek may lead past the end.
		in.end.Passed = done.Passed
		in.done = in.end
	}
	in.written = in.end
	in.eras = eras.Then(inboxrow.EventRef{Number: in.end.Passed + 1, Era: max(1, rand.Uint32())})
	return in, err
}

// unpack splits the row of a group into its leading number and its list.
func unpack(value []byte) (number uint64, list [][]byte) {
	for _, item := range state.Rows(value[8:]).All() {
		list = append(list, item)
	}
	return binary.BigEndian.Uint64(value), list
}

// scan visits the rows of one kind from a group on, reading atOnce rows at a time, until visit returns false.
func (in *Inbox) scan(ctx context.Context, row string, group uint64, atOnce int, visit func(group uint64, value []byte) bool) error {
	for from := inboxrow.GroupKey(row, group); from != nil; {
		page, err := in.ledger.Scan(ctx, in.table, from, atOnce)
		if err != nil {
			return err
		}
		for key, value := range page.Rows.All() {
			if string(key[:1]) != row {
				return nil
			}
			if len(key) != 9 || len(value) < 8 || !state.Rows(value[8:]).WellFormed(false) {
				return in.damaged()
			}
			if !visit(binary.BigEndian.Uint64(key[1:]), value) {
				return nil
			}
		}
		from = page.Next
	}
	return nil
}

func (in *Inbox) damaged() error {
	return batch.Errorf(batch.ErrCorrupt, "the store is damaged: events of %s are missing, or not as they were written", in.table)
}

// Places returns the end of the committed events, and the end of the durable ones.
func (in *Inbox) Places() (done, end inboxrow.Place) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.done, in.end
}

// Done notes that the events before a place are committed by a txid.
func (in *Inbox) Done(place inboxrow.Place, by batch.TxID) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.done = place
	in.doneBy = by
}

// nextBasis returns the basis for the next put. With it, the store refuses the put if it has lost an earlier one,
// or has lost the commit of the events that are done.
func (in *Inbox) nextBasis() state.Basis {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.puts++
	return state.Basis{Inbox: in.table.Name, Puts: in.puts - 1, TxID: in.doneBy}
}

// Read returns the events after a place, within a limit, and the place after them.
func (in *Inbox) Read(ctx context.Context, from inboxrow.Place, limit batch.Limit) (events [][]byte, to inboxrow.Place, err error) {
	_, end := in.Places()
	to = from
	if to.Passed >= end.Passed {
		return nil, to, nil
	}
	contiguous := true
	err = in.scan(ctx, inboxrow.Events, to.Group, int(min(end.Group-to.Group, 256)), func(group uint64, value []byte) bool {
		first, all := unpack(value)
		contiguous = first <= to.Passed+1
		if !contiguous {
			return false
		}
		rest := all[min(to.Passed+1-first, uint64(len(all))):]
		n := min(len(rest), limit.Records-len(events))
		events = append(events, rest[:n]...)
		to.Passed += uint64(n)
		if n == len(rest) {
			to.Group = group + 1
			to.Bytes += int64(len(value))
		}
		return to.Group < end.Group && len(events) < limit.Records && to.Bytes-from.Bytes < int64(limit.Bytes)
	})
	if err == nil && (!contiguous || to == from) {
		return nil, to, in.missing(ctx)
	}
	if to.Passed == end.Passed {
		to = end // A seek may have left groups out.
	}
	return events, to, err
}

// missing returns the error for events that a read did not find. The store may have a new leader, have gone back
// in time, or be damaged.
func (in *Inbox) missing(ctx context.Context) error {
	head, err := in.ledger.Head(ctx)
	if err == nil {
		err = head.Admit(in.epoch)
	}
	if err != nil {
		return err
	}
	in.mu.Lock()
	end := in.written
	in.mu.Unlock()
	if stored, _, err := in.ledger.Get(ctx, in.table, [][]byte{[]byte(inboxrow.End)}); err != nil || !bytes.Equal(stored[0], end.Encode()) {
		return state.ErrDiverged
	}
	return in.damaged()
}

// scanGroups is how many groups are read at once when an inbox is opened.
const scanGroups = 8192
