package keymap

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// Order returns the indexes of n keys, in the order of their bytes.
//
// It sorts numbers that have an index below the first bits in which the keys differ,
// which settles most comparisons without a look at a key.
func Order(n int, key func(int) []byte) []uint64 {
	order, shared := make([]uint64, n), sharedPrefix(n, key)
	index := uint64(1)<<bits.Len(uint(n)) - 1
	for i := range order {
		var start [8]byte
		copy(start[:], key(i)[shared:])
		order[i] = binary.BigEndian.Uint64(start[:])&^index | uint64(i)
	}
	slices.Sort(order)
	for rest := order; len(rest) > 0; {
		n, start := 0, rest[0]&^index
		for ; n < len(rest) && rest[n]&^index == start; n++ {
			rest[n] &= index
		}
		if n > 1 {
			slices.SortFunc(rest[:n], func(a, b uint64) int { return bytes.Compare(key(int(a)), key(int(b))) })
		}
		rest = rest[n:]
	}
	return order
}

func sharedPrefix(n int, key func(int) []byte) int {
	if n == 0 {
		return 0
	}
	shared := key(0)
	for i := 1; i < n && len(shared) > 0; i++ {
		other := key(i)
		for !bytes.HasPrefix(other, shared) {
			shared = shared[:min(len(shared)-1, len(other))]
		}
	}
	return len(shared)
}
