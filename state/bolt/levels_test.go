package bolt

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// leveled is a table that is written directly, with a model of its rows.
type leveled struct {
	*testing.T
	ledger *ledger
	epoch  batch.Epoch
	id     state.TableID
	want   map[string][]byte
}

func newLeveled(t *testing.T) *leveled {
	l := &leveled{T: t, ledger: unsynced(t).Ledger("main").(*ledger), id: fuzzed, want: map[string][]byte{}}
	head, err := l.ledger.Fence(t.Context(), 1)
	l.must(err)
	l.epoch = head.Epoch
	return l
}

func (l *leveled) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *leveled) update(change func(*txn) error) {
	l.Helper()
	l.must(l.ledger.write(l.Context(), l.epoch, change))
}

// write gives the keys of some numbers a value, or deletes them.
func (l *leveled) write(numbers []int, value []byte) {
	changed := map[string][]byte{}
	for _, n := range numbers {
		changed[fmt.Sprint("key ", n)] = value
	}
	maps.Copy(l.want, changed)
	l.update(func(t *txn) error { return t.apply(state.ChangesOf(l.id, changed)) })
}

// overflow makes the recent level count as too large, so that writes move rows down.
func (l *leveled) overflow() {
	l.update(func(t *txn) error {
		sizes := t.Levels[1]
		sizes.Recent += 1 << 40
		t.Levels[1] = sizes
		return nil
	})
}

// rows counts those of each level.
func (l *leveled) rows() (counts [2]int) {
	l.must(l.ledger.read(l.Context(), func(t *txn) error {
		table, err := t.table(l.id)
		l.must(err)
		for i, level := range table.levels() {
			rows, err := level.chain(level.bucket.Cursor())
			l.must(err)
			for range rows.All() {
				counts[i]++
			}
		}
		return nil
	}))
	return counts
}

func (l *leveled) check() {
	l.Helper()
	var keys [][]byte
	var want, scanned state.Rows
	for _, key := range slices.Sorted(maps.Keys(l.want)) {
		keys = append(keys, []byte(key))
		if l.want[key] != nil {
			want.Put([]byte(key), l.want[key])
		}
	}
	values, _, err := l.ledger.Get(l.Context(), l.id, keys)
	l.must(err)
	for i, key := range keys {
		if value := l.want[string(key)]; !bytes.Equal(values[i], value) || (values[i] == nil) != (value == nil) {
			l.Fatalf("key %q has %q, want %q", key, values[i], value)
		}
	}
	for from := []byte{}; from != nil; {
		page, err := l.ledger.Scan(l.Context(), l.id, from, 3001)
		l.must(err)
		scanned, from = append(scanned, page.Rows...), page.Next
	}
	if !bytes.Equal(scanned, want) {
		l.Fatalf("a scan gave %d bytes, which are not the table's %d", len(scanned), len(want))
	}
}

func TestScatteredRowsWaitInTheRecentLevel(t *testing.T) {
	l := newLeveled(t)
	all := rand.New(rand.NewPCG(1, 2)).Perm(20_000)
	for _, step := range []struct {
		name  string
		write func()
		want  [2]int
	}{
		{"a small write", func() { l.write(all[:10], []byte("small")) }, [2]int{10, 0}},
		{"a dense one", func() { l.write(all, bytes.Repeat([]byte("d"), 50)) }, [2]int{0, 20_000}},
		{"a large one that is scattered", func() { l.write(all[:2000], bytes.Repeat([]byte("s"), 40)) }, [2]int{2000, 20_000}},
		{"deletions", func() { l.write(all[1900:2100], nil) }, [2]int{1900, 19_800}},
		{"a round of moves", func() {
			l.overflow()
			for range 10 {
				l.write(all[2000:2001], nil)
			}
		}, [2]int{0, 19_800}},
	} {
		step.write()
		l.check()
		if got := l.rows(); got != step.want {
			t.Fatalf("after %s the levels have %v rows, want %v", step.name, got, step.want)
		}
	}
	l.update(func(t *txn) error { return t.moveTable(state.Move{From: fuzzed}) })
	l.must(l.ledger.read(t.Context(), func(tx *txn) error {
		return tx.bucket.ForEachBucket(func(name []byte) error {
			if string(name) != journalBucket {
				t.Errorf("a drop has left the bucket %s", name)
			}
			return nil
		})
	}))
}

func TestLevelsAgreeWithAMap(t *testing.T) {
	l := newLeveled(t)
	r := rand.New(rand.NewPCG(3, 4))
	for round := range 40 {
		value := [][]byte{nil, {}, bytes.Repeat([]byte{byte(round)}, 1+r.IntN(200))}[min(2, r.IntN(5))]
		l.write(r.Perm(6000)[:1+r.IntN(6000>>r.IntN(6))], value)
		if round == 15 {
			l.overflow()
		}
		l.check()
	}
}

func TestMissingBulkLevelIsDamage(t *testing.T) {
	l := newLeveled(t)
	l.write(rand.New(rand.NewPCG(1, 2)).Perm(2000), make([]byte, 50))
	l.must(l.ledger.store.db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(l.ledger.name).DeleteBucket([]byte("bulk/1")) }))
	if _, err := l.ledger.Scan(t.Context(), fuzzed, nil, 1); !batch.Permanent(err) {
		t.Errorf("got %v", err)
	}
}
