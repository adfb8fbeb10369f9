package bolt

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

func newLog(t *testing.T) *leveled {
	l := newLeveled(t)
	l.id = state.TableID{Kind: state.Events, Name: "t"}
	return l
}

// editLog calls edit with the bucket of the log's rows.
func (l *leveled) editLog(edit func(*bbolt.Bucket) error) {
	l.must(l.ledger.store.db.Update(func(tx *bbolt.Tx) error { return edit(tx.Bucket(l.ledger.name).Bucket([]byte("rows/1"))) }))
}

func TestLogAgreesWithAMapAndKeepsNoOldValue(t *testing.T) {
	l := newLog(t)
	l.write([]int{0}, nil)
	l.overflow()
	r := rand.New(rand.NewPCG(5, 6))
	for round := range 60 {
		var value []byte
		if size := []int{-1, 0, 100, leastApart - 1, leastApart, 5 * leastApart}[r.IntN(6)]; size >= 0 {
			value = bytes.Repeat([]byte{byte(round)}, size)
		}
		l.write(r.Perm(60)[:1+r.IntN(20)], value)
		l.check()
		left := 0
		for _, value := range l.want {
			if len(value) >= leastApart {
				left++
			}
		}
		l.editLog(func(b *bbolt.Bucket) error { return b.ForEachBucket(func([]byte) error { left--; return nil }) })
		if left != 0 || l.rows()[1] != 0 {
			t.Fatalf("in round %d, large values outnumber their buckets by %d, and the levels have %v rows", round, left, l.rows())
		}
	}

	path := l.ledger.store.path
	l.must(l.ledger.store.Close())
	_, _, err := Compact(t.Context(), path)
	l.must(err)
	compacted, layout, err := OpenChecked(t.Context(), path)
	l.must(err)
	defer func() { l.must(compacted.Close()) }()
	if len(layout.Flaws) > 0 {
		t.Errorf("the file has flaws: %q", layout.Flaws)
	}
	l.ledger = compacted.Ledger("main").(*ledger)
	l.check()
}

func TestLargeRowsOfALogAreWrittenOnce(t *testing.T) {
	const rows, size = 50, 256 << 10
	l := newLog(t)
	for n := range rows {
		l.write([]int{n}, make([]byte, size))
	}
	stats := l.ledger.store.db.Stats()
	if written := stats.TxStats.GetPageAlloc(); written > rows*size*3/2 {
		t.Errorf("%d bytes of values took %d bytes of pages", rows*size, written)
	}
}

// Format 1 kept every value in its block.
func TestLogReadsAndDeletesLargeValuesInBlocks(t *testing.T) {
	l := newLog(t)
	l.write([]int{0}, nil)
	l.update(func(t *txn) error {
		table, err := t.table(l.id)
		l.must(err)
		table.recent.id.Kind = state.Values
		key := []byte("key 1")
		l.want[string(key)] = bytes.Repeat([]byte("old"), leastApart)
		var rows state.Rows
		rows.Put(rowKey(nil, batch.ShardOf(key), key), l.want[string(key)])
		_, err = table.recent.apply(rows)
		return err
	})
	l.write([]int{2, 3}, make([]byte, leastApart))
	l.check()
	l.write([]int{1, 2}, nil)
	l.check()
}

func TestLostOrChangedValueOfALogIsDamage(t *testing.T) {
	name := []byte("\x02key 1")
	for _, damage := range []func(*bbolt.Bucket) error{
		func(b *bbolt.Bucket) error { return b.DeleteBucket(name) },
		func(b *bbolt.Bucket) error { return b.Bucket(name).Delete(apartValue) },
		func(b *bbolt.Bucket) error {
			return b.Bucket(name).Put(apartValue, b.Bucket([]byte("\x02key 2")).Get(apartValue))
		},
	} {
		l := newLog(t)
		l.write([]int{1, 2}, make([]byte, leastApart))
		l.editLog(damage)
		_, _, getErr := l.ledger.Get(t.Context(), l.id, [][]byte{[]byte("key 1")})
		_, scanErr := l.ledger.Scan(t.Context(), l.id, nil, 10)
		if !errors.Is(getErr, batch.ErrCorrupt) || !errors.Is(scanErr, batch.ErrCorrupt) {
			t.Errorf("a read gives %v, and a scan %v", getErr, scanErr)
		}
	}
}
