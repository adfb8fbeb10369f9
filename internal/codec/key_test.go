package codec_test

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

func TestKeysAreEqualExactlyWhenTheirBytesAre(t *testing.T) {
	type key struct {
		Flag  bool
		Names [2]string
		Inner struct {
			N int8
			U uint32
		}
	}
	c, random := keyCodec[key](t), rand.New(rand.NewPCG(1, 0))
	// These would run together under a separator or a careless length.
	names := []string{"", "a", "aa", "\x00", "\x01a", "a\x01", "1"}
	seen, scratch := map[string]key{}, []byte(nil)
	for range 5000 {
		k := key{Flag: random.IntN(2) == 0, Names: [2]string{names[random.IntN(len(names))], names[random.IntN(len(names))]}}
		k.Inner.N, k.Inner.U = int8(random.IntN(14)-2), random.Uint32N(12)
		stored := string(c.Bytes(&k, &scratch))
		if other, ok := seen[stored]; ok && other != k {
			t.Fatalf("%v and %v are both %q", k, other, stored)
		}
		seen[stored] = k
		var back key
		if err := c.Decode([]byte(stored), &back); err != nil || back != k {
			t.Fatalf("%v came back as %v, %v", k, back, err)
		}
	}
}

func refuseKey[K comparable](t *testing.T, says string) {
	t.Helper()
	_, err := codec.NewKeyCodec[K]()
	wantError(t, err, batch.ErrInvalid, "cannot be a key", says)
}

func TestRefusedKeys(t *testing.T) {
	refuseKey[float64](t, "round to an integer")
	refuseKey[[2]float32](t, "round to an integer")
	refuseKey[time.Time](t, "Unix time")
	refuseKey[struct{ At time.Time }](t, "field At")
	refuseKey[struct{ time.Time }](t, "Unix time")
	refuseKey[*string](t, "no canonical form")
	refuseKey[any](t, "no canonical form")
	refuseKey[chan int](t, "no canonical form")
	refuseKey[complex128](t, "no canonical form")
	refuseKey[struct{ A, b int }](t, "field b is not exported")
}

func damagedKey[K comparable](t *testing.T, stored string) {
	t.Helper()
	wantError(t, keyCodec[K](t).Decode([]byte(stored), new(K)), batch.ErrCorrupt, "a stored key")
}

func TestDamagedKeys(t *testing.T) {
	damagedKey[int](t, "")
	damagedKey[int8](t, "128")
	damagedKey[uint](t, "-1")
	damagedKey[[2]byte](t, "abc")
	damagedKey[netip.Addr](t, "no address")
	damagedKey[visit](t, "\x04home")
	damagedKey[visit](t, "\x05home")
	damagedKey[visit](t, "\x04home\x01x")
}
