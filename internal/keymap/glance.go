package keymap

import (
	"slices"
	"unsafe"
)

// Glance holds the buffers and the result of a batched lookup. Looking up many keys at once is faster than one at
// a time: the loops have few branches to mispredict, and in a map larger than the CPU cache, the cache misses
// overlap.
type Glance struct {
	// Found has the number of each key, or -1 if the map lacks it.
	Found  []int32
	wanted []slot
	seen   []slot
	missed []int32
}

// Look sets g.Found for some keys.
func (x *index) Look(keys []string, g *Glance) {
	n := len(keys)
	g.Found = sized(g.Found, n)
	g.wanted = sized(g.wanted, n)
	g.seen = sized(g.seen, n)
	g.missed = sized(g.missed, n)
	if len(x.slots) == 0 {
		x.grow()
	}
	x.computeHomes(keys, g.wanted, g.Found)
	gather(x.slots, g.Found, g.seen)
	for _, i := range g.missed[:match(g.wanted, g.seen, g.Found, g.missed)] {
		g.Found[i] = int32(x.find(bytesOf(keys[i]), false))
	}
}

func sized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// computeHomes computes the slot value that each key would have, and its home: the first index that a probe tries.
func (x *index) computeHomes(keys []string, wanted []slot, homes []int32) {
	mask, mix := uint64(len(x.slots)-1), x.mix
	wanted, homes = wanted[:len(keys)], homes[:len(keys)]
	for i, key := range keys {
		want := slot{tag: lenMask} // No slot has this length.
		if len(key) <= short {
			want = shortSlot(bytesOf(key))
		}
		wanted[i] = want
		homes[i] = int32(mix.home(want) & mask)
	}
}

// gather loads the slot at each home. Its loop does nothing else, so that many loads are in flight at once.
//
//go:noinline
func gather(slots []slot, homes []int32, seen []slot) {
	seen = seen[:len(homes)]
	for i, at := range homes {
		seen[i] = slots[at]
	}
}

// match sets found for the keys that are in their home slots. It lists the others in missed, and returns how many
// they are.
func match(wanted, seen []slot, found, missed []int32) (misses int) {
	seen, found = seen[:len(wanted)], found[:len(wanted)]
	for i, want := range wanted {
		s := seen[i]
		found[i] = int32(s.tag>>lenBits) - 1
		missed[misses] = int32(i)
		if (s.a^want.a)|uint64(s.b^want.b)|uint64(s.tag&lenMask^want.tag) != 0 {
			misses++
		}
	}
	return misses
}
