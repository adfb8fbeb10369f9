package inboxrow

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
)

// An inbox is one table. The leader writes it directly and not by commits, so that it accepts events even while
// batches are held up. Each write adds a group of events. The first byte of a key says what the row is:
//
//	0          the [Place] after the last event, as JSON
//	1 ID       an event's number, its time in Unix nanoseconds, and perhaps a digest
//	2 GROUP    a group's time, and its ids, so that they can be forgotten together
//	3 GROUP    the number of a group's first event, and its events
//	4          the eras: see [EventRef]
//
// Numbers have 8 bytes, big-endian, and lists are encoded as state.Rows. A backup copies the rows in
// this order while they change. So it never has an id without its event, and its end row can be
// behind its events but never ahead. At the end it copies the ids that it has missed.
const End, ID, IDs, Events, ErasKey = "0", "1", "2", "3", "4"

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
}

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

// GroupKey returns the key of a group's row of the kind [IDs] or [Events].
func GroupKey(row string, group uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte(row), group)
}

// Remembered is the row of an id.
type Remembered struct {
	Number uint64
	At     uint64 // Unix nanoseconds.
	Digest uint64
}

// ParseRemembered decodes the row of an id. ok is false for a row that is absent or malformed.
func ParseRemembered(row []byte) (r Remembered, ok bool) {
	if len(row) != 16 && len(row) != 24 {
		return r, false
	}
	r = Remembered{Number: binary.BigEndian.Uint64(row), At: binary.BigEndian.Uint64(row[8:])}
	if len(row) == 24 {
		r.Digest = binary.BigEndian.Uint64(row[16:])
	}
	return r, true
}

// Encode returns the row as it is stored. A zero digest is left out.
func (r Remembered) Encode() []byte {
	row := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, r.Number), r.At)
	if r.Digest != 0 {
		row = binary.BigEndian.AppendUint64(row, r.Digest)
	}
	return row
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
