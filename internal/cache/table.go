package cache

import (
	"bytes"
	"context"
	"math"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/state"
)

// Table is the cache's view of one table. It is safe for concurrent use, but
// each shard has one writer, which writes in txid order.
type Table struct {
	cache  *Cache
	id     state.TableID
	shards [batch.Shards]shard

	scans       []filterScan // By group.
	filterWords func() int
}

type shard struct {
	mu sync.Mutex
	versions
	// complete says that every key in the store has a cell, which spares
	// each new key a read.
	complete bool
}

// Read sets values[i] to the value of keys[i] as of a txid, or to nil if it has
// none. The keys are of one shard. The txid is pinned, or not yet committed.
func (t *Table) Read(ctx context.Context, of batch.Shard, txid batch.TxID, keys, values [][]byte) error {
	return t.read(ctx, of, txid, keys, values, &found{})
}

func (t *Table) read(ctx context.Context, of batch.Shard, txid batch.TxID, keys, values [][]byte, f *found) error {
	s := &t.shards[of]
	missed, err := s.read(txid, keys, values, f)
	if err == nil && len(missed) > 0 {
		var wasted int
		wasted, err = t.fetch(ctx, of, txid, keys, values, missed)
		if err == nil && f.places != nil { // Only batches scan, so that no query waits for that.
			err = t.noteWaste(ctx, of, wasted)
		}
	}
	if err != nil {
		return err
	}
	return t.cache.checkPin(txid)
}

// read returns the indexes of the keys that only the store knows of.
func (s *shard) read(txid batch.TxID, keys, values [][]byte, f *found) (missed []int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if txid < s.floor {
		return nil, state.ErrOvertaken
	}
	var hashes [128]uint64
	f.packing = s.packing
	for from := 0; from < len(keys); from += len(hashes) {
		some := keys[from:min(from+len(hashes), len(keys))]
		for n, key := range some {
			hashes[n] = s.hash(key)
		}
		s.warm(hashes[:len(some)])
		for n, key := range some {
			value, at := s.get(key, hashes[n], txid)
			values[from+n] = f.keep(value)
			if f.places != nil {
				f.places[from+n] = at
			}
			if at == 0 && !s.complete && !s.filter.rulesOut(hashes[n]) {
				missed = append(missed, from+n)
			}
		}
	}
	return missed, nil
}

// fetch reads the missed keys from the store. It counts the absent ones that a new filter could have ruled out.
func (t *Table) fetch(ctx context.Context, of batch.Shard, txid batch.TxID, keys, values [][]byte, missed []int) (wasted int, _ error) {
	s := &t.shards[of]
	folded := batch.TxID(t.cache.folded.Load())
	wanted := make([][]byte, len(missed))
	for n, i := range missed {
		wanted[n] = keys[i]
	}
	found, cursor, err := t.cache.groups[t.cache.groupOf(of)].Get(ctx, t.id, wanted)
	if err != nil {
		return 0, err
	}
	if err := t.cache.standsOn(cursor, folded); err != nil {
		return 0, err
	}
	// A key that a later batch has written meanwhile has a cell by now.
	s.mu.Lock()
	defer s.mu.Unlock()
	if txid < s.floor {
		return 0, state.ErrOvertaken
	}
	for n, i := range missed {
		values[i] = found[n]
		if found[n] == nil && !s.filter.good() {
			wasted++
		}
		if cursor.Begun > txid {
			if value, at := s.get(keys[i], s.hash(keys[i]), txid); at != 0 {
				values[i] = bytes.Clone(value)
			}
		}
	}
	return wasted, nil
}

// standsOn says whether the cache can overlay tables that were read at a cursor.
func (c *Cache) standsOn(tables state.Cursor, folded batch.TxID) error {
	err := tables.Serves(c.head, folded, c.Committed())
	if err == nil && tables.Begun > c.head.Commit.TxID && (history.History{c.era}).Commit(tables.Begun).ID != tables.ID {
		return state.ErrDiverged
	}
	return err
}

// write records what a batch makes of one shard. The rows are the changes of
// a working set, which may be nil if nobody reads at an earlier txid.
func (t *Table) write(of batch.Shard, txid batch.TxID, rows state.Rows, w *WorkingSet) error {
	c, s := t.cache, &t.shards[of]
	s.mu.Lock()
	defer s.mu.Unlock()
	defer c.account(s, s.size())
	s.begin(txid, c.sweep().floor, len(rows))
	for n := 0; len(rows) > 0; n++ {
		if len(s.buffer) > mostShardBytes || len(s.undoing().log) > mostShardBytes {
			return errShardTooLarge
		}
		key, value, size := rows.First()
		if value == nil {
			s.garbage += cellSize(rows[:size])
		}
		var old []byte
		done := false
		if w != nil {
			r := &w.rows.Values[w.written[n]]
			old = r.before
			done = w.found.packing == s.packing && s.overwrite(r.place, rows[:size])
		}
		for !done && !s.put(key, rows[:size], old) {
			s.makeRoom(c, rows)
		}
		rows = rows[size:]
	}
	return nil
}

// makeRoom makes sure that each of some rows could have a new cell.
func (s *shard) makeRoom(c *Cache, rows state.Rows) {
	need, evict := 0, 0
	for len(rows) > 0 && need < mostShardBytes {
		_, _, size := rows.First()
		need = need + cellSize(rows[:size])
		rows = rows[size:]
	}
	if c.bytes.Load()+int64(need) > c.budget/8*7 {
		evict = len(s.buffer) / 2
	}
	if evict > 0 || !s.grow(need) {
		s.compactFor(c, evict, need)
	}
}

func (c *Cache) account(s *shard, sizeBefore int) {
	if grown := s.size() - sizeBefore; grown != 0 {
		c.bytes.Add(int64(grown))
	}
}

func (s *shard) compactFor(c *Cache, evict, more int) {
	slack := 2
	if c.Full() { // A fold is about to empty the shard, so room to grow would go unused.
		slack = 8
	}
	if s.compact(c.sweep().clean, evict, more, slack) {
		s.complete = false
		c.evicting.Store(true)
	}
}

func (s *shard) shrink(c *Cache, all bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer c.account(s, s.size())
	evict := len(s.buffer) / 2
	if all {
		evict = math.MaxInt
	}
	s.forget(c.sweep().floor)
	s.compactFor(c, evict, 0)
}
