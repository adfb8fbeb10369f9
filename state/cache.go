package state

import (
	"context"
	"errors"
	"hash/maphash"
	"math"
	"sync"
	"sync/atomic"

	"github.com/tine/tine/batch"
)

// Cache holds the values that batches have prepared, those that are committed
// but not folded, and as many others as its budget allows. It reads the rest
// from the store. It can show each table as of any txid from the last commit on.
//
// Values stay encoded. So a step that changes its accumulator in place cannot
// touch a committed value, no value pins the input that it came from, and a run
// that never crashes sees exactly the values that a recovered one does.
type Cache struct {
	ledger Ledger
	budget int64
	tables map[TableID]*Table

	bytes    atomic.Int64
	folded   atomic.Uint64
	evicting atomic.Bool

	mu        sync.Mutex
	committed batch.TxID
	pins      map[batch.TxID]int
}

// ErrOvertaken means that a fold has passed the txid of a read. The read can
// start again at the newest commit.
var ErrOvertaken = batch.Mark(batch.ErrTransient, errors.New("the tables have moved past the txid of this read"))

func newCache(ledger Ledger, head Head, budget int) *Cache {
	c := &Cache{ledger: ledger, budget: int64(budget), tables: map[TableID]*Table{}, committed: head.Commit.TxID, pins: map[batch.TxID]int{}}
	c.folded.Store(uint64(head.Fold.Done))
	return c
}

func (c *Cache) load(ctx context.Context, id TableID, overlay *overlay) error {
	page, err := c.ledger.Scan(ctx, id, nil, 1)
	if err != nil {
		return err
	}
	t := &Table{cache: c, id: id}
	c.tables[id] = t
	for i := range t.shards {
		s := &t.shards[i]
		rows := overlay.take(id, i)
		s.complete = len(page.Rows) == 0 && page.Next == nil
		s.versions = newVersions(maphash.MakeSeed(), len(rows), 0)
		c.bytes.Add(int64(s.size()))
		if err := t.Write(batch.Shard(i), c.committed, concat(rows)); err != nil {
			return err
		}
	}
	return nil
}

// Table returns one of the tables that the cache was set up with.
func (c *Cache) Table(id TableID) *Table { return c.tables[id] }

// Bytes returns the memory that the cache holds.
func (c *Cache) Bytes() int { return int(c.bytes.Load()) }

// Full reports whether the cache is over its budget. Only a fold can mend that.
func (c *Cache) Full() bool { return c.bytes.Load() > c.budget }

// Evicting reports whether the state has outgrown the cache.
func (c *Cache) Evicting() bool { return c.evicting.Load() }

// Pin returns the last committed txid, and keeps its values until unpin is called.
func (c *Cache) Pin() (txid batch.TxID, unpin func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	txid = c.committed
	c.pins[txid]++
	return txid, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.pins[txid]--; c.pins[txid] == 0 {
			delete(c.pins, txid)
		}
	}
}

func (c *Cache) publish(txid batch.TxID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.committed = txid
}

func (c *Cache) sweep(evict int) sweep {
	c.mu.Lock()
	defer c.mu.Unlock()
	floor := c.committed
	for txid := range c.pins {
		floor = min(floor, txid)
	}
	return sweep{floor: floor, clean: min(floor, batch.TxID(c.folded.Load())), evict: evict, roomy: c.bytes.Load() < c.budget/4*3}
}

// release makes the values up to a txid evictable, and gets back under budget:
// first without the older half of each shard, then without all that is clean.
func (c *Cache) release(folded batch.TxID) {
	c.folded.Store(uint64(folded))
	for _, all := range []bool{false, true} {
		if !c.Full() {
			return
		}
		for _, t := range c.tables {
			for i := range t.shards {
				t.shards[i].shrink(c, all)
			}
		}
	}
}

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
	var missed []int
	s := &t.shards[of]
	s.mu.Lock()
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
	s.mu.Unlock()
	if len(missed) == 0 {
		return nil
	}
	folded := batch.TxID(t.cache.folded.Load())
	wanted := make([][]byte, len(missed))
	for n, i := range missed {
		wanted[n] = keys[i]
	}
	found, cursor, err := t.cache.ledger.Get(ctx, t.id, wanted)
	if err != nil {
		return err
	}
	if err := cursor.serves(folded, txid); err != nil {
		return err
	}
	for n, i := range missed {
		values[i] = found[n]
	}
	return nil
}

// serves says whether tables at this cursor can stand under an overlay of the
// txids after folded, up to and including txid.
func (c Cursor) serves(folded, txid batch.TxID) error {
	switch {
	case c.Done < folded:
		return ErrDiverged
	case c.Begun > txid:
		return ErrOvertaken
	}
	return nil
}

// Write records what a batch makes of one shard.
func (t *Table) Write(of batch.Shard, txid batch.TxID, rows Rows) error {
	need := len(rows)
	for range rows.All() {
		need += recordHeader
	}
	c, s := t.cache, &t.shards[of]
	s.mu.Lock()
	defer s.mu.Unlock()
	defer c.account(s, s.size())
	if len(s.log)+need > cap(s.log) {
		evict := 0
		if c.bytes.Load()+int64(need) > c.budget/8*7 {
			evict = len(s.log) / 2
		}
		if err := s.compactFor(c, evict, need); err != nil {
			return err
		}
	}
	for len(rows) > 0 {
		key, _, size := rows.First()
		s.put(txid, key, rows[:size])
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
