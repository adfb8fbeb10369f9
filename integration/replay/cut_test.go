//go:build unix

package replay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/integration/internal/cuttest"
	"github.com/tine/tine/integration/internal/errtest"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/state"
)

// twoBackups returns one in which events 3 to 7 wait, and a later one that has swept those and has 8 to 10.
// So a restore of the first over the second needs events of both.
func twoBackups(t *testing.T) (old, replaced []byte) {
	s := onFile(t)
	s.run(hourly(0).with(noCache), func(r running) {
		r.count(1, 2)
		must(r.Pause(t.Context()))(t)
		r.send(3, 7)
		old = backUp(t, r.store)
		must(r.Resume(t.Context()))(t)
		r.has(1, 7)
	})
	s.run(hourly(2).with(noCache), func(r running) {
		r.count(8, 10)
		r.awaitSweep(3)
		replaced = backUp(t, r.store)
	})
	return old, replaced
}

func TestRestoreThatIsCutAtAnyWriteLosesNoEvent(t *testing.T) {
	t.Parallel()
	old, replaced := twoBackups(t)
	open := func(t *testing.T, location string) state.Store {
		store := must(stores.Open(location, false))(t)
		t.Cleanup(func() { check(t, store.Close()) })
		return store
	}
	cutEverywhere := func(t *testing.T, from, to state.Store) {
		for writes := 0; ; writes++ {
			check(t, state.Reset(t.Context(), from, name), restore(t, from, replaced))
			cut := cuttest.After(to, writes)
			cut.PieceRows = 2
			err := restore(t, cut, old)
			if errors.Is(err, cuttest.ErrCut) {
				check(t, restore(t, to, old))
			} else {
				check(t, err)
			}
			isSound(t, to)
			hourly(2).with(noCache).run(t, to, func(r running) {
				r.has(1, 10)
				r.adds(0, 1, 10)
			})
			if err == nil {
				if writes < 8 {
					t.Fatalf("the restore took only %d writes", writes)
				}
				return
			}
		}
	}
	t.Run("bbolt", func(t *testing.T) {
		store := open(t, onFile(t).location)
		cutEverywhere(t, store, store)
	})
	for _, groups := range [][2]int{{1, 1}, {2, 2}, {1, 2}, {3, 2}, {2, 1}} {
		t.Run(fmt.Sprintf("redis from %d groups to %d", groups[0], groups[1]), func(t *testing.T) {
			url := redistest.Start(t).LossyURL() + "&groups="
			cutEverywhere(t, open(t, fmt.Sprint(url, groups[0])), open(t, fmt.Sprint(url, groups[1])))
		})
	}
}

func TestRestoreAsksAboutTheEventsThatACutOneHasKept(t *testing.T) {
	t.Parallel()
	s := onFile(t)
	s.run(mended, counting(20, 21))
	s.sh("tine state backup other && tine state reset --yes")
	s.backUpAt3()
	s.with(func(store state.Store) {
		errtest.FailsWith(t, restore(t, cuttest.After(store, 3), must(os.ReadFile(filepath.Join(s.dir, "b")))(t)), cuttest.ErrCut)
	})
	errtest.FailsWith(t, s.fails(mended), batch.ErrMismatch, "restore")
	s.exits(2, "tine state restore other").says("a restore that has not finished", "6 events of inbox usage will be lost")
	s.restore("b", replayed(3))
	s.run(mended, having(1, 6))
}
