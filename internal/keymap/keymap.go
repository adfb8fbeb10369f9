// Package keymap is a hash map from encoded keys, for the work of one batch.
//
// It differs from a built-in map in what the hot path needs: one probe both
// finds and inserts, keys are copied into one buffer and so pin no input,
// entries keep their order of insertion, and a reset keeps the memory.
package keymap

import "hash/maphash"

// Map numbers its keys from 0 in order of insertion, and holds a V for each.
// The zero Map is empty.
type Map[V any] struct {
	// Values holds the value of each key, by its number.
	Values []V

	seed  maphash.Seed // Random, so that no input can be made to collide.
	slots []uint64     // A key's hash in the high half and its number plus one in the low.
	ends  []int        // Key i is keys[ends[i]:ends[i+1]].
	keys  []byte
}

const minSlots = 16

// Len returns the number of keys.
func (m *Map[V]) Len() int { return len(m.Values) }

// Key returns key i. It is valid until the next Reset.
func (m *Map[V]) Key(i int) []byte { return m.keys[m.ends[i]:m.ends[i+1]] }

// Set is a Map with no values.
type Set = Map[struct{}]

// Has reports whether the map has a key.
func (m *Map[V]) Has(key []byte) bool {
	if len(m.Values) == 0 {
		return false
	}
	at, _ := m.find(key)
	return m.slots[at] != 0
}

// find returns the slot of a key, or the empty slot where it belongs.
func (m *Map[V]) find(key []byte) (at, hash uint64) {
	hash = maphash.Bytes(m.seed, key) >> 32
	mask := uint64(len(m.slots) - 1)
	for at = hash & mask; ; at = (at + 1) & mask {
		slot := m.slots[at]
		if slot == 0 || (slot>>32 == hash && string(m.Key(int(uint32(slot))-1)) == string(key)) {
			return at, hash
		}
	}
}

// Add returns the number of a key. A new key gets the zero V.
func (m *Map[V]) Add(key []byte) (i int, added bool) {
	if 2*len(m.Values) >= len(m.slots) {
		m.grow()
	}
	at, hash := m.find(key)
	if slot := m.slots[at]; slot != 0 {
		return int(uint32(slot)) - 1, false
	}
	var zero V
	m.Values = append(m.Values, zero)
	m.keys = append(m.keys, key...)
	m.ends = append(m.ends, len(m.keys))
	m.slots[at] = hash<<32 | uint64(len(m.Values))
	return len(m.Values) - 1, true
}

// Reset empties the map, in time that follows the number of keys it held.
func (m *Map[V]) Reset() {
	if len(m.Values) == 0 {
		return
	}
	m.slots = m.slots[:min(len(m.slots), slotsFor(len(m.Values)))]
	clear(m.slots)
	clear(m.Values)
	m.Values, m.ends, m.keys = m.Values[:0], m.ends[:1], m.keys[:0]
}

func slotsFor(keys int) int {
	n := minSlots
	for n <= 2*keys {
		n *= 2
	}
	return n
}

func (m *Map[V]) grow() {
	if m.slots == nil {
		m.seed, m.ends = maphash.MakeSeed(), []int{0}
	}
	old := m.slots
	m.slots = make([]uint64, max(minSlots, 2*len(old)))
	mask := uint64(len(m.slots) - 1)
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		at := slot >> 32 & mask
		for m.slots[at] != 0 {
			at = (at + 1) & mask
		}
		m.slots[at] = slot
	}
}
