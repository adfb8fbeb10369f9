package state_test

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tine/tine/state"
)

func (r rows) inOrder() (all state.Rows) {
	for _, key := range slices.Sorted(maps.Keys(r)) {
		if r[key] == gone {
			all.Delete([]byte(key))
		} else {
			all.Put([]byte(key), []byte(r[key]))
		}
	}
	return all
}

func TestOverAgreesWithAMap(t *testing.T) {
	keys := []string{"", "\x00", "a", "a\x00", "aa", "b", "c", "\xff"}
	stop := errors.New("stop")
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		some := func(values ...string) rows {
			r := rows{}
			for range random.IntN(len(keys)) {
				r[keys[random.IntN(len(keys))]] = values[random.IntN(len(values))]
			}
			return r
		}
		older := some("old", "")
		newer := some("new", "", gone)
		want := older.with(newer)

		// The visitor fails at each row in turn, and in the last round at none.
		for failAt := 1; failAt <= len(want)+1; failAt++ {
			var got state.Rows
			visits := 0
			err := newer.inOrder().Over(older.inOrder().Visit, func(key, value []byte) error {
				got.Set(key, value)
				visits++
				if visits == failAt {
					return stop
				}
				return nil
			})
			if errors.Is(err, stop) != (failAt <= len(want)) || visits != min(failAt, len(want)) || !bytes.HasPrefix(want.inOrder(), got) {
				t.Fatalf("seed %d: %q over %q, failing at row %d, gives %q and %v", seed, newer, older, failAt, got, err)
			}
		}
	}
}

func TestOverStopsIfTheOlderRowsFail(t *testing.T) {
	err := rows{"a": "1"}.inOrder().Over(func(func(key, value []byte) error) error { return errOutage }, func(key, _ []byte) error {
		t.Errorf("it went on to the key %q", key)
		return nil
	})
	wantError(t, err, errOutage)
}
