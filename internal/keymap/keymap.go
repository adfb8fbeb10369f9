// Package keymap is a hash map from encoded keys, for the work of one batch.
//
// It differs from a built-in map in what the hot path needs: one probe both
// finds and inserts, a short key is compared without leaving its slot, keys are
// copied into one buffer and so pin no input, entries keep their order of
// insertion, and a reset keeps the memory.
package keymap

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
)

// Map numbers its keys from 0 in order of insertion, and holds a V for each.
// The zero Map is empty.
type Map[V any] struct {
	// Values holds the value of each key, by its number.
	Values []V
	index
}

// Set is a Map with no values.
type Set = Map[struct{}]

// Add returns the number of a key. A new key gets the zero V.
func (m *Map[V]) Add(key []byte) (i int, added bool) {
	i = m.find(key, true)
	if i < len(m.Values) {
		return i, false
	}
	var zero V
	m.Values = append(m.Values, zero)
	return i, true
}

// Len returns the number of keys.
func (m *Map[V]) Len() int { return len(m.Values) }

// Has reports whether the map has a key.
func (m *Map[V]) Has(key []byte) bool { return len(m.Values) > 0 && m.find(key, false) >= 0 }

// Reset empties the map, in time proportional to the number of keys it held.
func (m *Map[V]) Reset() {
	if len(m.Values) == 0 {
		return
	}
	m.slots = m.slots[:min(len(m.slots), max(minSlots, 2<<bits.Len(uint(len(m.Values)))))]
	clear(m.slots)
	clear(m.Values)
	m.Values = m.Values[:0]
	m.ends = m.ends[:1]
	m.keys = m.keys[:0]
}

type index struct {
	slots []slot
	ends  []int // Key i is keys[ends[i]:ends[i+1]].
	keys  []byte
	// The seeds are random, so that no input can be made to collide.
	seed maphash.Seed
	mix  mixer
}

// slot holds a short key's bytes, or a longer key's hash, in a and b.
type slot struct {
	a uint64
	b uint32
	// tag is the key's number plus one, above four bits for its length.
	tag uint32
}

const (
	minSlots = 16
	short    = 12
	long     = short + 1 // Stands for any greater length.
	lenBits  = 4
	lenMask  = 1<<lenBits - 1
)

// Key returns key i. It is valid until the next Reset.
func (x *index) Key(i int) []byte { return x.keys[x.ends[i]:x.ends[i+1]] }

type mixer struct{ a, b uint64 }

func (m mixer) home(s slot) uint64 {
	hi, lo := bits.Mul64(s.a^m.a, (uint64(s.b)<<lenBits|uint64(s.tag&lenMask))^m.b)
	return (hi ^ lo) * 0x9e3779b97f4a7c15 >> 32
}

// shortSlot packs a short key into a slot, as overlapping pieces that together cover it.
func shortSlot(key []byte) slot {
	n := len(key)
	s := slot{tag: uint32(n)}
	if n >= 4 {
		s.a = uint64(binary.LittleEndian.Uint32(key))<<32 | uint64(binary.LittleEndian.Uint32(key[n-4:]))
		s.b = binary.LittleEndian.Uint32(key[n/2-2:])
	} else if n > 0 {
		s.b = uint32(key[0])<<16 | uint32(key[n/2])<<8 | uint32(key[n-1])
	}
	return s
}

// find returns the number of a key. For a missing key it assigns the next number if add is true, and otherwise
// returns -1.
func (x *index) find(key []byte, add bool) int {
	if add && 2*len(x.ends) >= len(x.slots) {
		x.grow()
	}
	n := len(key)
	want := slot{tag: long}
	if n > short {
		want.a = maphash.Bytes(x.seed, key)
	} else {
		want = shortSlot(key)
	}
	mask := uint64(len(x.slots) - 1)
	for at := x.mix.home(want); ; at++ {
		s := &x.slots[at&mask]
		i := int(s.tag>>lenBits) - 1
		if s.a == want.a && s.b == want.b && s.tag&lenMask == want.tag && i >= 0 && (n <= short || string(x.Key(i)) == string(key)) {
			return i
		}
		if i >= 0 {
			continue
		}
		if !add {
			return -1
		}
		want.tag |= uint32(len(x.ends)) << lenBits
		*s = want
		x.keys = append(x.keys, key...)
		x.ends = append(x.ends, len(x.keys))
		return len(x.ends) - 2
	}
}

func (x *index) grow() {
	if x.slots == nil {
		x.seed = maphash.MakeSeed()
		x.ends = []int{0}
		x.mix = mixer{maphash.String(x.seed, "a"), maphash.String(x.seed, "b")}
	}
	if len(x.slots) >= 1<<(32-lenBits) {
		panic("keymap: too many keys")
	}
	old := x.slots
	x.slots = make([]slot, max(minSlots, 2*len(old)))
	mask := uint64(len(x.slots) - 1)
	for _, s := range old {
		if s.tag == 0 {
			continue
		}
		at := x.mix.home(s)
		for x.slots[at&mask].tag != 0 {
			at++
		}
		x.slots[at&mask] = s
	}
}
