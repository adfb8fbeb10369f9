package redisstream

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
)

const format = 1

// position is stored under its stream's name.
type position struct {
	Format int `json:"redis_stream"`
	// ID is the cursor: the entries after it are unread.
	ID id `json:"id"`
	// Count is how many of the entries ever added to the stream were read or given up. All the others must still
	// be in the stream, after the cursor.
	Count int64 `json:"count"`
	// Sum is the hash of the entry at the cursor, if that was read.
	Sum string `json:"sum,omitempty"`
	// Before is how many entries were gone at the first start.
	Before int64 `json:"before,omitempty"`
	// Gap is the highest ID that had been deleted at the first start, or at the last seek.
	Gap id `json:"gap,omitzero"`
	// Sought says that a seek has set the cursor, and that Count must be found anew.
	Sought bool `json:"sought,omitempty"`
}

func (p position) encode() []byte {
	p.Format = format
	encoded, _ := json.Marshal(p) // None of its fields can fail.
	return encoded
}

func decodePositions(stored map[string][]byte) (map[string]position, error) {
	positions := map[string]position{}
	for name, encoded := range stored {
		var p position
		switch err := json.Unmarshal(encoded, &p); {
		case p.Format > format:
			return nil, batch.Errorf(batch.ErrMismatch,
				"the position of stream %q has format %d, and this release of Tine reads up to %d: upgrade Tine", name, p.Format, format)
		case err != nil || p.Format != format:
			return nil, batch.Errorf(batch.ErrMismatch, "its stored positions are not those of Redis Streams: give the source a new name")
		}
		positions[name] = p
	}
	return positions, nil
}

// Partition is how far a stream has been read.
type Partition struct {
	Stream string
	// ID is the cursor: reading continues after it.
	ID string
	// Count is how many of the entries ever added to the stream were read, skipped, or gone before the first
	// start. It reflects a seek only after the topology has run again.
	Count int64
}

// String describes the position, as "tine source list" prints it.
func (p Partition) String() string { return fmt.Sprintf("%s: goes on after ID %s", p.Stream, p.ID) }

// Partitions lists the streams that a source has positions for, by name. The
// positions of another kind of source are a [batch.ErrMismatch].
func Partitions(positions map[string][]byte) ([]Partition, error) {
	decoded, err := decodePositions(positions)
	var partitions []Partition
	for _, name := range slices.Sorted(maps.Keys(decoded)) {
		partitions = append(partitions, Partition{Stream: name, ID: decoded[name].ID.String(), Count: decoded[name].Count})
	}
	return partitions, err
}

// Seek makes the topology, when it next starts, continue a stream at the first existing entry at or after an ID.
// If to is "next", it skips only entries that are gone by then. It returns the positions that change, for
// state.Reposition, and contacts no server.
//
// An ID that is not after those read is a [batch.ErrInvalid]. The positions of another kind of source are a
// [batch.ErrMismatch].
func Seek(positions map[string][]byte, stream, to string) (changed map[string][]byte, err error) {
	decoded, err := decodePositions(positions)
	if err != nil {
		return nil, err
	}
	p, known := decoded[stream]
	if !known {
		return nil, batch.Errorf(batch.ErrInvalid, "it has no position for a stream %q, only for %q",
			stream, slices.Sorted(maps.Keys(decoded)))
	}
	if to != "next" {
		var target id
		if target.UnmarshalText([]byte(to)) != nil {
			return nil, batch.Errorf(batch.ErrInvalid,
				"a stream goes on at an entry's ID, such as 1700000000000-0, or at next, and not at %q", to)
		}
		if !target.after(p.ID) {
			return nil, batch.Errorf(batch.ErrInvalid,
				"stream %q is counted up to ID %s, and a seek never moves back: use `tine state restore` or `tine state reset`",
				stream, p.ID)
		}
		p.ID = target.previous()
	}
	p.Sought = true
	p.Sum = ""
	return map[string][]byte{stream: p.encode()}, nil
}
