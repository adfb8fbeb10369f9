package keymap

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// Order returns the indexes of n keys, in the order of their bytes.
//
// It sorts integers whose high bits are the first bits after the keys' common prefix, and whose low bits are the
// index. That settles most comparisons without reading a key.
func Order(n int, key func(int) []byte) []uint64 {
	order := make([]uint64, n)
	shared := sharedPrefix(n, key)
	index := uint64(1)<<bits.Len(uint(n)) - 1
	for i := range order {
		var start [8]byte
		copy(start[:], key(i)[shared:])
		order[i] = binary.BigEndian.Uint64(start[:])&^index | uint64(i)
	}
	order = sortAbove(order, index)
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

// sortAbove sorts numbers by the bits above the mask low. For many numbers it uses a radix sort, which takes a
// third as long as comparing them.
func sortAbove(numbers []uint64, low uint64) []uint64 {
	if len(numbers) < 256 {
		slices.Sort(numbers)
		return numbers
	}
	spare := make([]uint64, len(numbers))
	for shift := bits.Len64(low); shift < 64; shift += 8 {
		var places [256]int
		for _, n := range numbers {
			places[byte(n>>shift)]++
		}
		at := 0
		for digit, count := range &places {
			places[digit] = at
			at += count
		}
		for _, n := range numbers {
			spare[places[byte(n>>shift)]] = n
			places[byte(n>>shift)]++
		}
		numbers, spare = spare, numbers
	}
	return numbers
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
