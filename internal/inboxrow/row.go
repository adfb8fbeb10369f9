package inboxrow

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
)

// An inbox is two tables: a log of events, and an index of their ids (ids.go). The leader writes them directly and not by
// commits, so that it accepts events even while batches are held up. Each write adds a group of events to the log, where
// the first byte of a key says what the row is:
//
//	0          the [Place] after the last event, as JSON
//	3 GROUP    the number of a group's first event, and its events as state.Rows
//	4          the eras: see [EventRef]
//	5 GROUP    a group's time, and the hashes of its ids: a [HashList]
//
// Numbers have 8 bytes, big-endian. A backup copies the rows in this order while they change, so its end row can be
// behind its events but never ahead.
const End, Events, ErasKey, Hashes = "0", "3", "4", "5"

// Format 1 has no index and no hashes, but these rows, which the inbox replaces when it is opened:
//
//	1 ID       a [Remembered]
//	2 GROUP    a group's time, and its ids as state.Rows
const PlainID, PlainIDs = "1", "2"

// Partition is the name of an inbox's one position.
const Partition = "inbox"

// Place is a position among an inbox's events.
type Place struct {
	Format int `json:"inbox"`
	// Passed counts the events before the place. The next event is in Group, or in a later group.
	Passed uint64 `json:"passed"`
	Group  uint64 `json:"group"`
	// Bytes is the size of all groups before that one.
	Bytes int64 `json:"bytes"`
	// Era, in a source's position, is that of the last event passed, if it is known.
	Era uint32 `json:"era,omitempty"`
}

// Last returns the last event that a position has passed.
func (p Place) Last() EventRef { return EventRef{p.Passed, p.Era} }

const inboxFormat = 1

// Encode returns the place as it is stored.
func (p Place) Encode() []byte {
	p.Format = inboxFormat
	data, _ := json.Marshal(p) // Numbers always encode.
	return data
}

// PlaceOf returns the place in a source's positions. Those of another kind of source are a [batch.ErrMismatch].
func PlaceOf(positions map[string][]byte) (p Place, _ error) {
	if len(positions) > 0 && (json.Unmarshal(positions[Partition], &p) != nil || p.Format != inboxFormat) {
		return p, batch.Errorf(batch.ErrMismatch,
			"its stored positions are not those of an inbox of this release of Tine: give it a new name")
	}
	return p, nil
}

// ParseEnd decodes the row [End]. An absent row is the start.
func ParseEnd(row []byte) (_ Place, ok bool) {
	if row == nil {
		return Place{}, true
	}
	end, err := PlaceOf(map[string][]byte{Partition: row})
	return end, err == nil
}

// GroupKey returns the key of a group's row of some kind.
func GroupKey(kind string, group uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte(kind), group)
}

// GroupOf is the inverse of [GroupKey]. ok is false for a key of another kind.
func GroupOf(kind string, key []byte) (group uint64, ok bool) {
	if len(key) != 9 || key[0] != kind[0] {
		return 0, false
	}
	return binary.BigEndian.Uint64(key[1:]), true
}

// EventRef names an event. A store that goes back in time gives out the same numbers again, but in another epoch.
// So each epoch marks the events that it adds with a random Era.
type EventRef struct {
	Number uint64
	// Era is zero for an event that is too old to have one.
	Era uint32
}

// Eras lists the last epochs that have added events, in order, each by its first event.
type Eras []EventRef

const eraSize = 12

// ParseEras decodes the row [ErasKey]. An absent row is an empty list.
func ParseEras(row []byte) (eras Eras, ok bool) {
	if len(row)%eraSize != 0 {
		return nil, false
	}
	for era := range slices.Chunk(row, eraSize) {
		eras = append(eras, EventRef{binary.BigEndian.Uint64(era), binary.BigEndian.Uint32(era[8:])})
	}
	return eras, true
}

// Encode returns the list as it is stored.
func (eras Eras) Encode() (row []byte) {
	for _, first := range eras {
		row = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(row, first.Number), first.Era)
	}
	return row
}

// Then returns a copy of the list that ends with a new era. It leaves out the eras that begin at the same event or
// later, which a backup may have without their events, and the oldest if there are over [history.MostEras].
func (eras Eras) Then(first EventRef) Eras {
	eras = slices.DeleteFunc(slices.Clone(eras), func(e EventRef) bool { return e.Number >= first.Number })
	eras = append(eras, first)
	return eras[max(0, len(eras)-history.MostEras):]
}

// Ref returns the reference to the event with a number, which the inbox must have had.
func (eras Eras) Ref(number uint64) EventRef {
	for _, first := range slices.Backward(eras) {
		if first.Number <= number {
			return EventRef{Number: number, Era: first.Era}
		}
	}
	return EventRef{Number: number}
}

// Allow reports whether an event can be of this history: it is, or it is too old to tell.
func (eras Eras) Allow(event EventRef) bool {
	forgotten := len(eras) == history.MostEras && event.Number < eras[0].Number
	return event.Era == 0 || forgotten || eras.Ref(event.Number) == event
}
