package keymap_test

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/tine/tine/internal/keymap"
)

func TestAgreesWithABuiltInMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var m keymap.Map[int]
	// Large and small rounds take turns, so that a reset shrinks what must then grow.
	for _, steps := range []int{0, 1, 20_000, 3, 0, 8, 7, 500, 16, 10_000, 1} {
		numbers, sums := map[string]int{}, map[string]int{}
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
		if m.Reset(); m.Len() != 0 || m.Has(nil) {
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

func TestAGlanceFindsMostKeysAndNoWrongOne(t *testing.T) {
	var m keymap.Map[int]
	var g keymap.Glance
	key := func(n int) []byte {
		return append(bytes.Repeat([]byte{0}, n%12), strconv.Itoa(n / 12)[min(1, n%2):]...)
	}
	for n := range 5000 {
		m.Add(key(2 * n))
	}
	for n := range 20_000 {
		g.Want(key(n))
	}
	m.Look(&g)
	found := 0
	for n, i := range g.Found {
		if i < 0 {
			continue
		}
		if found++; !bytes.Equal(m.Key(int(i)), key(n)) {
			t.Fatalf("%q was taken for %q", key(n), m.Key(int(i)))
		}
	}
	if found < 2500 {
		t.Errorf("it found %d keys", found)
	}
}
