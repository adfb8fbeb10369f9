package auction

import (
	"math"
	"strings"
)

// random is the SplitMix64 generator. It costs nothing to seed, so each event has its own.
type random uint64

func newRandom(seed uint64, n int64) *random {
	r := random(seed)
	r = random(r.next() ^ uint64(n))
	r = random(r.next())
	return &r
}

func (r *random) next() uint64 {
	*r += 0x9e3779b97f4a7c15
	x := uint64(*r)
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// between returns a number from low to high, both included.
func (r *random) between(low, high int64) int64 {
	return low + int64(r.next()%uint64(high-low+1))
}

func (r *random) chance(percent int64) bool { return r.between(1, 100) <= percent }

func (r *random) oneOf(choices []string) string { return choices[r.next()%uint64(len(choices))] }

// price is from one dollar to a million, and as likely to have any number of digits.
func (r *random) price() int64 {
	fraction := float64(r.next()>>11) / (1 << 53)
	return int64(math.Round(100 * math.Pow(10, 6*fraction)))
}

// word returns from 3 to longest letters.
func (r *random) word(longest int64) string { return r.letters(r.between(3, longest)) }

// padding returns about so many letters, give or take a fifth.
func (r *random) padding(size int) string {
	spread := int64(size / 5)
	return r.letters(int64(size) + r.between(-spread, spread))
}

func (r *random) letters(n int64) string {
	var b strings.Builder
	b.Grow(int(n))
	var bits uint64
	for i := range n {
		if i%10 == 0 {
			bits = r.next()
		}
		b.WriteByte('a' + byte(bits%26))
		bits /= 26
	}
	return b.String()
}
