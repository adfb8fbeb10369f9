package state

import (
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
	// complete says that the store has no key that the log lacks, which spares
	// each new key a read.
	complete bool
}

// Read sets values[i] to the value of keys[i] as of a txid, or to nil if it has
// none. The keys are of one shard. The txid is pinned, or not yet committed. The
// values must not be changed.
func (t *Table) Read(ctx context.Context, of batch.Shard, txid batch.TxID, keys, values [][]byte) error {
	s := &t.shards[of]
	if missed := s.read(txid, keys, values); len(missed) > 0 {
		if err := t.fetch(ctx, s, txid, keys, values, missed); err != nil {
			return err
		}
	}
	return t.cache.checkPin(txid)
}

// read returns the indexes of the keys that only the store knows of.
func (s *shard) read(txid batch.TxID, keys, values [][]byte) (missed []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var hashes [128]uint64
	for from := 0; from < len(keys); from += len(hashes) {
		some := keys[from:min(from+len(hashes), len(keys))]
		for n, key := range some {
			hashes[n] = s.hash(key)
		}
		s.warm(hashes[:len(some)])
		for n, key := range some {
			var known bool
			if values[from+n], known = s.get(key, hashes[n], txid); !known && !s.complete {
				missed = append(missed, from+n)
			}
		}
	}
	return missed
}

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
	// A key that a later batch has written meanwhile is in the log by now.
	s.mu.Lock()
	defer s.mu.Unlock()
	for n, i := range missed {
		if values[i] = found[n]; cursor.Begun > txid {
			if value, known := s.get(keys[i], s.hash(keys[i]), txid); known {
				values[i] = value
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
	need := len(rows)
	for range rows.All() {
		need += recordHeader
	}
	c, s := t.cache, &t.shards[of]
	s.mu.Lock()
	defer s.mu.Unlock()
	defer c.account(s, s.size())
	if !s.complete && before != nil {
		need *= 2 // A guess at the values from before. The log grows if it is short.
	}
	if len(s.log)+need > cap(s.log) {
		evict := 0
		if c.bytes.Load()+int64(need) > c.budget/8*7 {
			evict = len(s.log) / 2
		}
		if err := s.compactFor(c, evict, need); err != nil {
			return err
		}
	}
	for i := 0; len(rows) > 0; i++ {
		var old []byte
		if before != nil {
			old = before[i]
		}
		key, _, size := rows.First()
		s.put(txid, key, rows[:size], old)
		rows = rows[size:]
	}
	return nil
}

func (c *Cache) account(s *shard, sizeBefore int) {
	if grown := s.size() - sizeBefore; grown != 0 {
		c.bytes.Add(int64(grown))
	}
}

func (s *shard) compactFor(c *Cache, evict, more int) error {
	evicted, err := s.compact(c.sweep(evict), more)
	if evicted {
		s.complete = false
		c.evicting.Store(true)
	}
	return err
}

func (s *shard) shrink(c *Cache, all bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer c.account(s, s.size())
	evict := len(s.log) / 2
	if all {
		evict = math.MaxInt
	}
	_ = s.compactFor(c, evict, 0) // A shard that is too large says so at its next write.
}
