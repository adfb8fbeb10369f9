package keymap_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tine/tine/internal/keymap"
)

func TestAgreesWithABuiltInMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var m keymap.Map[int]
	// Large and small rounds take turns, so that a reset shrinks what must then grow.
	for _, steps := range []int{0, 1, 20_000, 3, 0, 8, 7, 500, 16, 10_000, 1} {
		numbers := map[string]int{}
		sums := map[string]int{}
		var buffer [20]byte
		for step := range steps {
			key := buffer[:random.IntN(len(buffer))]
			for i := range key {
				key[i] = byte(random.IntN(2))
			}
			want, known := numbers[string(key)]
			if m.Has(key) != known {
				t.Fatalf("Has(%v) is %t", key, !known)
			}
			if !known {
				want = len(numbers)
			}
			if got, added := m.Add(key); got != want || added == known {
				t.Fatalf("Add(%v) gave %d, %t; want %d, %t", key, got, added, want, !known)
			}
			numbers[string(key)] = want
			sums[string(key)] += step
			m.Values[want] += step
		}
		if m.Len() != len(numbers) {
			t.Fatalf("there are %d keys, want %d", m.Len(), len(numbers))
		}
		for key, i := range numbers {
			if string(m.Key(i)) != key || m.Values[i] != sums[key] {
				t.Fatalf("entry %d is %q: %d, want %q: %d", i, m.Key(i), m.Values[i], key, sums[key])
			}
		}
		m.Reset()
		if m.Len() != 0 || m.Has(nil) {
			t.Fatal("a reset left keys")
		}
	}
}

// A short key is compared by pieces of it, which must leave no byte out.
func TestEveryByteCounts(t *testing.T) {
	var set keymap.Set
	for size := range 40 {
		for _, fill := range []byte{0, 0xff} {
			for at := range size {
				key := bytes.Repeat([]byte{fill}, size)
				key[at] ^= 0x10
				if i, added := set.Add(key); !added {
					t.Fatalf("%x was taken for %x", key, set.Key(i))
				}
			}
		}
	}
}

func TestResetKeepsTheMemory(t *testing.T) {
	var set keymap.Set
	key := make([]byte, 2)
	if allocations := testing.AllocsPerRun(10, func() {
		set.Reset()
		for i := range 1000 {
			key[0], key[1] = byte(i), byte(i>>8)
			set.Add(key)
		}
	}); allocations > 0 {
		t.Errorf("refilling took %v allocations", allocations)
	}
}

func TestAGlanceFindsWhatAddWould(t *testing.T) {
	var m keymap.Map[int]
	var g keymap.Glance
	var keys []string
	for n := range 20_000 {
		keys = append(keys, strings.Repeat("\x00", n%16)+strconv.Itoa(n / 16)[n%2:])
	}
	numbers := map[string]int32{}
	for _, added := range [][]string{nil, keys[1:2], keys[:5000], keys} {
		for _, key := range added {
			i, _ := m.Add([]byte(key))
			numbers[key] = int32(i) + 1
		}
		m.Look(keys, &g)
		for n, key := range keys {
			if g.Found[n] != numbers[key]-1 {
				t.Fatalf("among %d keys, %q has the number %d, want %d", m.Len(), key, g.Found[n], numbers[key]-1)
			}
		}
	}
}

func TestOrderIsThatOfTheBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, n := range []int{0, 1, 2, 255, 256, 257, 5000} {
		for _, prefix := range []string{"", "u", "a prefix that all keys have"} {
			keys := make([]string, n)
			for i := range keys {
				keys[i] = prefix
				for range random.IntN(14) {
					keys[i] += []string{"\x00", "\x01", "\x80", "\xff"}[random.IntN(4)]
				}
			}
			var got []string
			for _, i := range keymap.Order(n, func(i int) []byte { return []byte(keys[i]) }) {
				got = append(got, keys[i])
			}
			slices.Sort(keys)
			if !slices.Equal(got, keys) {
				t.Errorf("%d keys that begin with %q are out of order", n, prefix)
			}
		}
	}
}
