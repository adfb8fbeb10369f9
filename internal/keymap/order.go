package keymap

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// Order returns the indexes of some keys, in the order of their bytes.
//
// It sorts numbers that have an index below the first bits in which the keys differ,
// which settles most comparisons without a look at a key.
func Order(keys [][]byte) []uint64 {
	order, shared := make([]uint64, len(keys)), sharedPrefix(keys)
	index := uint64(1)<<bits.Len(uint(len(keys))) - 1
	for i, key := range keys {
		var start [8]byte
		copy(start[:], key[shared:])
		order[i] = binary.BigEndian.Uint64(start[:])&^index | uint64(i)
	}
	slices.Sort(order)
	for rest := order; len(rest) > 0; {
		n, start := 0, rest[0]&^index
		for ; n < len(rest) && rest[n]&^index == start; n++ {
			rest[n] &= index
		}
		if n > 1 {
			slices.SortFunc(rest[:n], func(a, b uint64) int { return bytes.Compare(keys[a], keys[b]) })
		}
		rest = rest[n:]
	}
	return order
}

func sharedPrefix(keys [][]byte) int {
	if len(keys) == 0 {
		return 0
	}
	shared := keys[0]
	for _, key := range keys {
		if !bytes.HasPrefix(key, shared) {
			n := 0
			for n < len(key) && key[n] == shared[n] {
				n++
			}
			shared = shared[:n]
		}
	}
	return len(shared)
}
