package app

import "testing"

func TestHeapGrowsByWhatACollectionCosts(t *testing.T) {
	for _, c := range []struct{ live, withPointers, percent uint64 }{
		{0, 0, 100},
		{40 << 20, 1 << 20, 100},
		{192 << 20, 1 << 20, 50},
		{1000 << 20, 1 << 20, 10},
		{1000 << 20, 400 << 20, 50},
		{1000 << 20, 1000 << 20, 100},
	} {
		if got := growthPercent(c.live, c.withPointers); got != c.percent {
			t.Errorf("%d MiB, of which %d have pointers, may grow by %d%%, want %d%%", c.live>>20, c.withPointers>>20, got, c.percent)
		}
	}
}
