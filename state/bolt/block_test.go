package bolt_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"go.etcd.io/bbolt"
)

// wantRows checks the folded table, in which keys with a nil value must be absent.
func (f *file) wantRows(want map[string][]byte) {
	f.Helper()
	var keys, present, scanned [][]byte
	for _, key := range slices.Sorted(maps.Keys(want)) {
		keys = append(keys, []byte(key))
		if want[key] != nil {
			present = append(present, []byte(key), want[key])
		}
	}
	ledger := f.store.Ledger("main")
	values, _, err := ledger.Get(f.Context(), counts, keys)
	ok(f.T, err)
	for i, key := range keys {
		if value := want[string(key)]; !bytes.Equal(values[i], value) || (values[i] == nil) != (value == nil) {
			f.Fatalf("key %q has %.20q, want %.20q", key, values[i], value)
		}
	}
	for from := []byte(nil); ; {
		page, err := ledger.Scan(f.Context(), counts, from, 333)
		ok(f.T, err)
		for key, value := range page.Rows.All() {
			scanned = append(scanned, key, value)
		}
		from = page.Next
		if from == nil {
			break
		}
	}
	if !slices.EqualFunc(scanned, present, bytes.Equal) {
		f.Fatalf("a scan gave %d rows, which are not the table's %d in key order", len(scanned)/2, len(present)/2)
	}
}

func (f *file) blocks() (count, largest int) {
	edit(f.T, f.close(), func(tx *bbolt.Tx) error {
		for _, name := range []string{"rows/1", "bulk/1"} {
			if level := tx.Bucket([]byte("topology/main")).Bucket([]byte(name)); level != nil {
				ok(f.T, level.ForEach(func(_, block []byte) error {
					count, largest = count+1, max(largest, len(block))
					return nil
				}))
			}
		}
		return nil
	})
	return count, largest
}

func TestBlocksSplitAndMerge(t *testing.T) {
	t.Parallel()
	const keys = 3000
	for _, c := range []struct {
		name        string
		survivors   []float64 // The share of the keys that has a value after each fold.
		least, most int       // Blocks. Each level keeps its last.
	}{
		{"growing", []float64{0.01, 0.2, 1}, 25, 40},
		{"thinned", []float64{1, 0.5, 0.1, 0.02}, 2, 25},
		{"emptied at once", []float64{1, 0}, 2, 2},
		{"emptied in steps", []float64{1, 0.1, 0.01, 0}, 2, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFile(t)
			want := map[string][]byte{}
			random := rand.New(rand.NewPCG(1, 0))
			for _, share := range c.survivors {
				changed := map[string][]byte{}
				for i := range keys {
					key := fmt.Sprint("key ", i)
					lives := float64(i) < share*keys
					switch {
					case lives && want[key] == nil:
						changed[key] = bytes.Repeat([]byte{byte(i)}, random.IntN(60))
					case !lives && want[key] != nil:
						changed[key] = nil
					}
				}
				f.commit(changed)
				f.fold()
				maps.Copy(want, changed)
				f.wantRows(want)
			}
			if count, largest := f.blocks(); count < c.least || count > c.most || largest > 4096 {
				t.Errorf("there are %d blocks of up to %d bytes, want %d to %d that fit a page", count, largest, c.least, c.most)
			}
		})
	}
}

func TestBlocksWithRowsOfMixedSizes(t *testing.T) {
	t.Parallel()
	f := newFile(t)
	want := map[string][]byte{}
	random := rand.New(rand.NewPCG(2, 0))
	for round := range 40 {
		changed := map[string][]byte{}
		for range random.IntN(400) {
			n := random.IntN(300)
			key := fmt.Sprintf("%0*d", []int{1, 1, 1, 20, 200, 1500}[n%6], n)
			changed[key] = nil
			if random.IntN(10) > round%10 {
				changed[key] = bytes.Repeat([]byte{byte(round)}, random.IntN(1<<random.IntN(14)))
			}
		}
		f.commit(changed)
		f.fold()
		maps.Copy(want, changed)
		f.wantRows(want)
	}
}
