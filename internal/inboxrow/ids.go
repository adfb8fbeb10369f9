package inboxrow

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/tine/tine/batch"
)

// Hash stands for an event's id, which is never stored. It is the first half of the id's SHA-256.
type Hash [hashSize]byte

const hashSize = 16

// HashOf returns that of an id.
func HashOf(id string) Hash {
	sum := sha256.Sum256([]byte(id))
	return Hash(sum[:hashSize])
}

// Compare orders hashes as their keys are ordered.
func (h Hash) Compare(other Hash) int {
	if order := cmp.Compare(binary.BigEndian.Uint64(h[:]), binary.BigEndian.Uint64(other[:])); order != 0 {
		return order
	}
	return bytes.Compare(h[:], other[:])
}

// Shard is the part of the index that has the hash.
func (h Hash) Shard() batch.Shard { return batch.Shard(h[0]) }

// AppendKey appends the hash's key in the index. Keys are placed so that their order is that of their shards.
func (h Hash) AppendKey(to []byte) []byte { return h.Shard().Place(append(to, h[:]...)) }

// ParseKey is the inverse of [Hash.AppendKey].
func ParseKey(key []byte) (_ Hash, ok bool) {
	if len(key) != hashSize+batch.PlaceSize {
		return Hash{}, false
	}
	return Hash(key), true
}

// Remembered is what is known of an id.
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

// Append appends the row as it is stored. A zero digest is left out.
func (r Remembered) Append(row []byte) []byte {
	row = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(row, r.Number), r.At)
	if r.Digest != 0 {
		row = binary.BigEndian.AppendUint64(row, r.Digest)
	}
	return row
}

// HashList is a row of the kind [Hashes]: a group's time and the number of its first event, and then for each event the
// hash of its id, and a byte that says whether a digest follows.
type HashList []byte

const listHeader = 16

// NewHashList returns one that has no hash yet.
func NewHashList(at, first uint64) HashList {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, at), first)
}

// Add adds the next event.
func (l *HashList) Add(h Hash, digest uint64) {
	*l = append(*l, h[:]...)
	if digest == 0 {
		*l = append(*l, 0)
	} else {
		*l = binary.BigEndian.AppendUint64(append(*l, 1), digest)
	}
}

// At returns the group's time, in Unix nanoseconds, and First the number of its first event. The list must be well-formed.
func (l HashList) At() uint64 { return binary.BigEndian.Uint64(l) }

func (l HashList) First() uint64 { return binary.BigEndian.Uint64(l[8:]) }

// Each visits the ids, and reports whether the list is well-formed.
func (l HashList) Each(visit func(Hash, Remembered)) (ok bool) {
	if len(l) < listHeader {
		return false
	}
	r := Remembered{Number: l.First(), At: l.At()}
	for rest := l[listHeader:]; len(rest) > 0; r.Number++ {
		if len(rest) <= hashSize || rest[hashSize] > 1 || len(rest) < hashSize+1+8*int(rest[hashSize]) {
			return false
		}
		h, hasDigest := Hash(rest), rest[hashSize] == 1
		rest = rest[hashSize+1:]
		r.Digest = 0
		if hasDigest {
			r.Digest = binary.BigEndian.Uint64(rest)
			rest = rest[8:]
		}
		visit(h, r)
	}
	return true
}

// WellFormed reports whether the bytes are a list.
func (l HashList) WellFormed() bool { return l.Each(func(Hash, Remembered) {}) }

// IndexedKey is the key of the index's one row that is no id. It sorts first, so a backup copies it before the ids.
const IndexedKey = "\x00"

// Indexed is that row. It says how far the index has come.
type Indexed struct {
	// Pruned is a time, in Unix nanoseconds, at which the index had no id that was forgotten.
	Pruned uint64
	// Before has, for each shard, the first group whose ids the index may lack.
	Before [batch.Shards]uint64
}

// ParseIndexed decodes that row.
func ParseIndexed(row []byte) (x Indexed, ok bool) {
	if len(row) != 8+8*batch.Shards {
		return x, false
	}
	x.Pruned = binary.BigEndian.Uint64(row)
	for shard := range x.Before {
		x.Before[shard] = binary.BigEndian.Uint64(row[8+8*shard:])
	}
	return x, true
}

// Encode returns the row as it is stored.
func (x *Indexed) Encode() []byte {
	row := binary.BigEndian.AppendUint64(nil, x.Pruned)
	for _, group := range x.Before {
		row = binary.BigEndian.AppendUint64(row, group)
	}
	return row
}

// Oldest returns the shard that is furthest behind, and its group.
func (x *Indexed) Oldest() (batch.Shard, uint64) {
	group := slices.Min(x.Before[:])
	return batch.Shard(slices.Index(x.Before[:], group)), group
}
