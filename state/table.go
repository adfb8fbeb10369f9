package state

import (
	"bytes"
	"context"
	"math"
	"sync"

	"github.com/tine/tine/batch"
)

// Table is the cache's view of one table. It is safe for concurrent use, but
// each shard has one writer, which writes in txid order.
type Table struct {
	cache  *Cache
	id     TableID
	shards [batch.Shards]shard
}

type shard struct {
	mu sync.Mutex
	versions
	// complete says that the store has no key that lacks a cell, which spares
	// each new key a read.
	complete bool
}

// Read sets values[i] to the value of keys[i] as of a txid, or to nil if it has
// none. The keys are of one shard. The txid is pinned, or not yet committed.
func (t *Table) Read(ctx context.Context, of batch.Shard, txid batch.TxID, keys, values [][]byte) error {
	s := &t.shards[of]
	missed, err := s.read(txid, keys, values)
	if err == nil && len(missed) > 0 {
		err = t.fetch(ctx, s, txid, keys, values, missed)
	}
	if err != nil {
		return err
	}
	return t.cache.checkPin(txid)
}

// read returns the indexes of the keys that only the store knows of.
func (s *shard) read(txid batch.TxID, keys, values [][]byte) (missed []int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if txid < s.floor {
		return nil, ErrOvertaken
	}
	var hashes [128]uint64
	copies := make([]byte, 0, 8*len(keys))
	for from := 0; from < len(keys); from += len(hashes) {
		some := keys[from:min(from+len(hashes), len(keys))]
		for n, key := range some {
			hashes[n] = s.hash(key)
		}
		s.warm(hashes[:len(some)])
		for n, key := range some {
			value, known := s.get(key, hashes[n], txid)
			if value != nil {
				if len(value) > cap(copies) {
					copies = make([]byte, 0, len(value)+min(len(value)*(len(keys)-from-n-1), copyBytes))
				}
				value, copies = append(copies, value...)[:len(value):len(value)], copies[len(value):len(value)]
			}
			if values[from+n] = value; !known && !s.complete {
				missed = append(missed, from+n)
			}
		}
	}
	return missed, nil
}

// copyBytes is the most that a read allocates for values that it has yet to see.
const copyBytes = 64 << 10

func (t *Table) fetch(ctx context.Context, s *shard, txid batch.TxID, keys, values [][]byte, missed []int) error {
	folded := batch.TxID(t.cache.folded.Load())
	wanted := make([][]byte, len(missed))
	for n, i := range missed {
		wanted[n] = keys[i]
	}
	found, cursor, err := t.cache.ledger.Get(ctx, t.id, wanted)
	if err != nil {
		return err
	}
	if err := t.cache.standsOn(cursor, folded); err != nil {
		return err
	}
	// A key that a later batch has written meanwhile has a cell by now.
	s.mu.Lock()
	defer s.mu.Unlock()
	if txid < s.floor {
		return ErrOvertaken
	}
	for n, i := range missed {
		if values[i] = found[n]; cursor.Begun > txid {
			if value, known := s.get(keys[i], s.hash(keys[i]), txid); known {
				values[i] = bytes.Clone(value)
			}
		}
	}
	return nil
}

// standsOn says whether the cache can overlay tables that were read at a cursor.
func (c *Cache) standsOn(tables Cursor, folded batch.TxID) error {
	err := tables.serves(c.head, folded, c.Committed())
	if err == nil && tables.Begun > c.head.Commit.TxID && (History{c.era}).Commit(tables.Begun).ID != tables.ID {
		return ErrDiverged
	}
	return err
}

// serves says whether tables at this cursor can stand under an overlay of the
// txids after folded, up to and including txid, in the history of a head.
func (c Cursor) serves(of Head, folded, txid batch.TxID) error {
	switch {
	case c.Done < folded, c.Begun == of.Commit.TxID && c.ID != of.Commit.ID, c.Begun == of.Fold.Begun && c.ID != of.Fold.ID:
		return ErrDiverged
	case c.Begun > txid:
		return ErrOvertaken
	}
	return nil
}

// Write records what a batch makes of one shard. before holds, for each row, what
// Read gave for its key. It may be nil if nobody reads at an earlier txid.
func (t *Table) Write(of batch.Shard, txid batch.TxID, rows Rows, before [][]byte) error {
	c, s := t.cache, &t.shards[of]
	s.mu.Lock()
	defer s.mu.Unlock()
	defer c.account(s, s.size())
	s.begin(txid, c.sweep().floor, len(rows))
	for i := 0; len(rows) > 0; {
		if len(s.buffer) > mostShardBytes || len(s.past[len(s.past)-1].log) > mostShardBytes {
			return errShardTooLarge
		}
		var old []byte
		if before != nil {
			old = before[i]
		}
		if key, _, size := rows.First(); s.put(key, rows[:size], old) {
			rows, i = rows[size:], i+1
		} else {
			s.makeRoom(c, rows)
		}
	}
	return nil
}

// makeRoom is for a cell for each of some rows.
func (s *shard) makeRoom(c *Cache, rows Rows) {
	need, evict := 0, 0
	for len(rows) > 0 && need < mostShardBytes {
		_, _, size := rows.First()
		need, rows = need+cellSize(rows[:size]), rows[size:]
	}
	if c.bytes.Load()+int64(need) > c.budget/8*7 {
		evict = len(s.buffer) / 2
	}
	s.compactFor(c, evict, need)
}

func (c *Cache) account(s *shard, sizeBefore int) {
	if grown := s.size() - sizeBefore; grown != 0 {
		c.bytes.Add(int64(grown))
	}
}

func (s *shard) compactFor(c *Cache, evict, more int) {
	if s.compact(c.sweep().clean, evict, more) {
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
