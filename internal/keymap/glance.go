package keymap

import "slices"

// Glance looks for many keys at once. In a map that has outgrown the processor's cache
// that is quicker than one at a time, since its reads of memory wait together.
type Glance struct {
	wanted, seen []slot
	// Found has the number of each key, or -1 if that takes a closer look: the key is new,
	// or long, or not in the first place where it could be.
	Found []int32
}

// Want adds a key to look for, and reports whether it is short enough to be found.
func (g *Glance) Want(key []byte) bool {
	want := slot{tag: lenMask} // No slot has this length.
	if len(key) <= short {
		want = shortSlot(key)
	}
	g.wanted = append(g.wanted, want)
	return len(key) <= short
}

// Look sets g.Found for the keys that it has wanted since the last time. The map must not be empty.
func (m *Map[V]) Look(g *Glance) {
	found, mask := slices.Grow(g.Found[:0], len(g.wanted))[:len(g.wanted)], uint64(len(m.slots)-1)
	for i, want := range g.wanted {
		found[i] = int32(m.home(want) & mask)
	}
	slots, seen := m.slots, slices.Grow(g.seen[:0], len(found))[:len(found)]
	for i, at := range found { // With nothing else in the loop, more reads are under way at once.
		seen[i] = slots[at]
	}
	for i, want := range g.wanted {
		s := seen[i]
		number := s.tag >> lenBits
		if (s.a^want.a)|uint64(s.b^want.b)|uint64(s.tag&lenMask^want.tag) != 0 {
			number = 0
		}
		found[i] = int32(number) - 1
	}
	g.Found, g.wanted, g.seen = found, g.wanted[:0], seen
}
