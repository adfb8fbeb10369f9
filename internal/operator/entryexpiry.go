package operator

import (
	"bytes"
	"strconv"

	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/paged"
)

// ExpiryKey is the key of an entry in the index of a collection that expires. Each of the collection's entries has two
// there. One has no time in its key, and has that for its value. The other has it, and so the oldest come first.
type ExpiryKey[E comparable] struct {
	ByTime bool
	SetAt  int64
	Entry  E
}

// expiry deletes each entry of a collection once it has not been set since its clock's frontier. A key
// has one timer, for its oldest entry. Opening a key's map does the same, so no call sees an entry that is due.
type expiry struct {
	entries, index *Entries
	timers         *timers
}

var (
	byEntry = codec.AppendInt(codec.AppendInt(nil, 0), 0)
	byTime  = codec.AppendInt(nil, 1)
)

func entryKey(key []byte) []byte { return append(bytes.Clone(byEntry), key...) }

func timeKey(setAt int64, key []byte) []byte {
	return append(codec.AppendInt(bytes.Clone(byTime), setAt), key...)
}

func newExpiry(e *Entries) *expiry {
	x := &expiry{entries: e, index: newEntries(e.step, e.Expiry), timers: newTimers(e.step, e.Name)}
	x.timers.values = e.roots
	e.roots.companions = append(e.roots.companions, x.index.roots, x.timers.rows)
	return x
}

func (x *expiry) want(key []byte) {
	x.index.want(key)
	x.timers.rows.Want(x.timers.sideKey(alarmRow, key))
}

// open deletes what is due, which no failed call brings back.
func (x *expiry) open() {
	x.index.turnTo(x.entries.owner)
	x.index.opened()
	due := x.timers.tick().Due(eventtime.Expiring)
	for {
		setAt, key := x.oldest()
		if setAt > due {
			break
		}
		from := key
		if x.entries.IsList { // A list has no gaps, so elements from before it had an expiry go too.
			from = nil
		}
		x.entries.DeleteRange(from, paged.After(key))
		x.timers.fired++
	}
	x.entries.save()
}

func (x *expiry) oldest() (setAt int64, key []byte) {
	first, _ := x.index.edge(byTime, nil, false)
	if first == nil {
		return eventtime.Never, nil
	}
	return codec.CutInt(bytes.Clone(first[len(byTime):]))
}

func (x *expiry) setAt(value []byte) int64 {
	x.index.decode(value)
	return *(*int64)(x.index.Value)
}

// renew notes that an entry has been set now.
func (x *expiry) renew(key []byte) {
	now := x.timers.tick().Now
	if value := x.index.get(entryKey(key)); value != nil {
		x.index.Delete(timeKey(x.setAt(value), key))
	}
	x.index.set(entryKey(key), strconv.AppendInt(nil, now, 10))
	x.index.set(timeKey(now, key), []byte("0"))
}

// forget takes a range of entries out of the index.
func (x *expiry) forget(from, until []byte) {
	end := byTime
	if until != nil {
		end = entryKey(until)
	}
	x.index.walk(entryKey(from), end, false, func(key, value []byte) bool {
		x.index.Delete(timeKey(x.setAt(value), key[len(byEntry):]))
		return true
	})
	x.index.DeleteRange(entryKey(from), end)
}

func (x *expiry) store() {
	next := noSchedule
	next.Alarms[eventtime.Expiring], _ = x.oldest()
	x.timers.reschedule(x.entries.owner, x.timers.schedule(x.entries.owner), next)
	x.index.store()
}

func (x *expiry) expect(_ int, key []byte) { x.entries.want(key) }

func (x *expiry) ring(_ int, key, _ []byte) error {
	was := x.timers.schedule(key)
	was.set = noAlarms // That timer has just gone.
	x.timers.reschedule(key, was, noSchedule)
	x.entries.turnTo(key)
	x.entries.opened().store()
	return nil
}
