package inbox

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
)

// Log is the side of an inbox that batches read, for one epoch. It is safe for concurrent use.
type Log struct {
	ledger state.Ledger
	table  state.TableID
	// committed returns the txid of the last commit.
	committed func() batch.TxID
	// verify fails if the store is no longer as the log knows it, which would explain rows that are missing.
	verify func(context.Context) error
	// refresh, if set, is called before each read, so that one which finds nothing has caught up.
	refresh func(context.Context) error
	wake    atomic.Pointer[func()]

	mu        sync.Mutex
	eras      inboxrow.Eras
	end, done inboxrow.Place // The ends of the durable events, and of the committed ones.
	doneBy    batch.TxID     // The txid that committed done, or a later one.
}

// Places returns the end of the committed events, and the end of the durable ones.
func (l *Log) Places() (done, end inboxrow.Place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.done, l.end
}

// Done notes that the events before a place are committed.
func (l *Log) Done(place inboxrow.Place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.done = place
	l.doneBy = l.committed()
}

// Ref returns the reference to the event with a number, which the inbox must have had.
func (l *Log) Ref(number uint64) inboxrow.EventRef {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.eras.Ref(number)
}

// Had reports whether an event is of this inbox's history, or too old to tell.
func (l *Log) Had(event inboxrow.EventRef) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return event.Number <= l.end.Passed && l.eras.Allow(event)
}

// extend lets the events up to a place be read.
func (l *Log) extend(end inboxrow.Place) {
	l.mu.Lock()
	grown := end.Passed > l.end.Passed
	l.end = end
	l.mu.Unlock()
	if wake := l.wake.Load(); wake != nil && grown {
		(*wake)()
	}
}

// Open returns the function that reads each batch's events, with the number of the first.
func (l *Log) Open(from batch.Resume) func(context.Context, batch.Limit) (events [][]byte, first int64, _ batch.Cut, _ error) {
	l.wake.Store(&from.Wake)
	at, atOpen := l.Places()
	return func(ctx context.Context, limit batch.Limit) (events [][]byte, first int64, cut batch.Cut, err error) {
		if l.refresh != nil {
			if err := l.refresh(ctx); err != nil {
				return nil, 0, cut, err
			}
		}
		_, before := l.Places() // Later events cause a wake, and belong to the next interval.
		r := reading{Log: l, at: at, end: before, limit: limit, seekFlags: from.SeekFlags}
		if err := r.run(ctx); err != nil {
			return nil, 0, cut, err
		}
		if r.at.Passed != at.Passed {
			at = r.at
			at.Era = l.Ref(at.Passed).Era
			to := at
			cut.Positions = map[string][]byte{inboxrow.Partition: to.Encode()}
			cut.Committed = func() { l.Done(to) }
		}
		_, end := l.Places()
		cut.Lag = int64(max(end.Passed, at.Passed) - at.Passed)
		cut.Backlog = max(0, end.Bytes-at.Bytes)
		cut.More = at.Passed < before.Passed && (!from.Drain || at.Passed < atOpen.Passed)
		return r.events, int64(at.Passed) + 1 - int64(len(r.events)), cut, nil
	}
}

// reading is one batch's read. Its events have consecutive numbers, and end at its place.
type reading struct {
	*Log
	at, end   inboxrow.Place
	limit     batch.Limit // What is left of it.
	seekFlags string
	events    [][]byte
}

// groupsAtOnce bounds the rows of one read from the store.
const groupsAtOnce = 256

func (r *reading) run(ctx context.Context) error {
	for r.at.Passed < r.end.Passed && r.limit.Records > 0 && r.limit.Bytes > 0 {
		left := max(r.end.Group, r.at.Group+1) - r.at.Group
		average := uint64(max(0, r.end.Bytes-r.at.Bytes))/left + 1
		rows, err := r.get(ctx, inboxrow.Events, r.at.Group, min(left, groupsAtOnce, uint64(r.limit.Bytes)/average+1))
		if err != nil {
			return err
		}
		switch {
		case rows[0] != nil:
			err = r.take(rows)
		case len(r.events) > 0:
			return nil // These commit first.
		default:
			err = r.passGap(ctx)
		}
		if err != nil {
			return err
		}
	}
	if r.at.Passed == r.end.Passed {
		r.at = r.end // A seek may have left groups out.
	}
	return nil
}

// take adds the events of some groups, up to the limit or the first group that is missing.
func (r *reading) take(rows [][]byte) error {
	for _, row := range rows {
		if row == nil || r.limit.Records == 0 || r.limit.Bytes <= 0 {
			break
		}
		first, all, ok := unpack(row)
		if !ok {
			return r.damaged()
		}
		if first > r.at.Passed+1 && len(r.events) > 0 { // A seek past the end has left numbers out.
			r.limit.Records = 0
			break
		}
		r.at.Passed = max(r.at.Passed, first-1)
		rest := all[min(r.at.Passed+1-first, uint64(len(all))):]
		n := min(len(rest), r.limit.Records)
		r.events = append(r.events, rest[:n]...)
		r.at.Passed += uint64(n)
		r.limit.Records -= n
		if n > 0 {
			r.limit.Bytes -= len(row)
		}
		if n == len(rest) {
			r.at.Group++
			r.at.Bytes += int64(len(row))
		}
	}
	return nil
}

// passGap goes on to the next group that is stored, if a seek has skipped all the events before it.
func (r *reading) passGap(ctx context.Context) error {
	next, err := r.firstKept(ctx, r.at.Group, r.end)
	if err != nil {
		return err
	}
	if next.Passed <= r.at.Passed {
		r.at.Group = next.Group
		return nil
	}
	if err := r.verify(ctx); err != nil {
		return err
	}
	return batch.Errorf(batch.ErrLostInput, "events %d to %d are no longer kept: restore a later backup, "+
		"or go on without them after `tine source seek %s --to %d`", r.at.Passed+1, next.Passed, r.seekFlags, next.Passed+1)
}

// firstKept returns the place before the first stored event, from a group on. If there is none, it returns the end.
func (l *Log) firstKept(ctx context.Context, from uint64, end inboxrow.Place) (inboxrow.Place, error) {
	group, row, err := l.seek(ctx, inboxrow.Events, from)
	if err != nil || row == nil || group >= end.Group {
		return end, err
	}
	first, _, ok := unpack(row)
	if !ok {
		return end, l.damaged()
	}
	return inboxrow.Place{Passed: first - 1, Group: group}, nil
}

// get returns the rows of one kind for n groups, with nil for those that are absent.
func (l *Log) get(ctx context.Context, kind string, from, n uint64) ([][]byte, error) {
	keys := make([][]byte, n)
	for i := range keys {
		keys[i] = inboxrow.GroupKey(kind, from+uint64(i))
	}
	rows, _, err := l.ledger.Get(ctx, l.table, keys)
	return rows, err
}

// seek returns the first row of one kind from a group on, or nil. It costs far more than a get.
func (l *Log) seek(ctx context.Context, kind string, from uint64) (group uint64, row []byte, _ error) {
	page, err := l.ledger.Scan(ctx, l.table, inboxrow.GroupKey(kind, from), 1)
	for key, value := range page.Rows.All() {
		if group, ok := inboxrow.GroupOf(kind, key); ok {
			return group, value, nil
		}
	}
	return 0, nil, err
}

// readEnd returns the row [inboxrow.End], as it is stored and decoded, and the eras.
func (l *Log) readEnd(ctx context.Context) (row []byte, _ inboxrow.Place, _ inboxrow.Eras, _ error) {
	rows, _, err := l.ledger.Get(ctx, l.table, [][]byte{[]byte(inboxrow.End), []byte(inboxrow.ErasKey)})
	if err != nil {
		return nil, inboxrow.Place{}, nil, err
	}
	end, endOK := inboxrow.ParseEnd(rows[0])
	eras, erasOK := inboxrow.ParseEras(rows[1])
	if !endOK || !erasOK {
		err = l.damaged()
	}
	return rows[0], end, eras, err
}

// unpack splits the row of a group into its leading number and its list.
func unpack(row []byte) (number uint64, list [][]byte, ok bool) {
	if len(row) < 8 || !state.Rows(row[8:]).WellFormed(false) {
		return 0, nil, false
	}
	for _, item := range state.Rows(row[8:]).All() {
		list = append(list, item)
	}
	return binary.BigEndian.Uint64(row), list, true
}

func (l *Log) damaged() error {
	return batch.Errorf(batch.ErrCorrupt, "the store is damaged: rows of %s are not as they were written", l.table)
}
