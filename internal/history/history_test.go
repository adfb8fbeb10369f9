package history

import (
	"errors"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
)

// store has the rows of the eras.
type store map[string][]byte

func (s store) scan(visit func(first, seed []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if err := visit([]byte(key), s[key]); err != nil {
			return err
		}
	}
	return nil
}

// begin starts an epoch, and stores what its first commit would.
func (s store) begin(t *testing.T, era Era) History {
	t.Helper()
	h, err := Read(era, s.scan)
	if err != nil {
		t.Fatal(err)
	}
	maps.Copy(s, h.Rows())
	maps.DeleteFunc(s, func(_ string, seed []byte) bool { return seed == nil })
	return h
}

func TestCommitsThatAStoreHasLostAreNotOfItsHistory(t *testing.T) {
	s := store{}
	first := s.begin(t, Era{First: 1, Seed: 7})
	second := s.begin(t, Era{First: 256, Seed: 8}) // The store has gone back to txid 255.
	for txid, want := range map[batch.TxID]bool{1: true, 255: true, 256: false, 300: false} {
		if got := second.Has(first.Commit(txid)); got != want {
			t.Errorf("it has the first epoch's txid %d: %t", txid, got)
		}
		if c := second.Commit(txid); !second.Has(c) || c.TxID != txid {
			t.Errorf("it lacks its own %s for txid %d", c, txid)
		}
	}
}

func TestIDsDifferAndFitASignedColumn(t *testing.T) {
	seen := map[uint64]bool{}
	for txid := range batch.TxID(100) {
		id := History{{First: 1, Seed: 7}}.Commit(txid + 1).ID
		if seen[id] || id > math.MaxInt64 {
			t.Fatalf("txid %d has the id %x", txid+1, id)
		}
		seen[id] = true
	}
}

func TestOldestErasAreForgottenAndTakenOnTrust(t *testing.T) {
	s := store{}
	for first := range batch.TxID(MostEras) {
		maps.Copy(s, History{{First: first + 1, Seed: 7}}.Rows())
	}
	foreign := batch.Commit{TxID: 1, ID: 99}
	if s.begin(t, Era{First: MostEras + 1}).Has(foreign) {
		t.Error("a foreign commit passes while its era is known")
	}
	if h := s.begin(t, Era{First: MostEras + 2}); !h.Has(foreign) || len(s) != MostEras {
		t.Errorf("%d eras are stored, and the history starts at txid %d", len(s), h[0].First)
	}
}

func TestDamagedRowIsRefused(t *testing.T) {
	for _, s := range []store{{"short": bigEndian(uint64(7))}, {string(bigEndian(uint64(1))): []byte("short")}} {
		if _, err := Read(Era{First: 2}, s.scan); !errors.Is(err, batch.ErrCorrupt) {
			t.Errorf("the rows %q give %v", s, err)
		}
	}
}
