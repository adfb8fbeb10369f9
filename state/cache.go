package state

import (
	"context"
	"errors"
	"hash/maphash"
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
	revoked  atomic.Uint64 // Pins before this txid count for nothing.
	retired  atomic.Bool
	evicting atomic.Bool

	mu        sync.Mutex
	committed batch.TxID
	pins      map[batch.TxID]int
}

// ErrOvertaken means that the values of a read's txid are gone. The read can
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
		if err := t.Write(batch.Shard(i), c.committed, concat(rows), nil); err != nil {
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

// Committed returns the txid of the last commit.
func (c *Cache) Committed() batch.TxID {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.committed
}

// Pin returns the last committed txid, and keeps its values until unpin is called.
// Nothing waits for a pin: one that costs too much memory is revoked, and its
// reads then fail with [ErrOvertaken].
func (c *Cache) Pin() (txid batch.TxID, unpin func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.committed, c.pin(c.committed)
}

// pinUnfolded is Pin, and also keeps every value that is newer than the last fold.
func (c *Cache) pinUnfolded() (folded, committed batch.TxID, unpin func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	folded = batch.TxID(c.folded.Load())
	return folded, c.committed, c.pin(folded)
}

func (c *Cache) pin(txid batch.TxID) (unpin func()) {
	c.pins[txid]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.pins[txid]--; c.pins[txid] == 0 {
			delete(c.pins, txid)
		}
	}
}

// Retire fails every read from now on with [ErrOvertaken]. It is for a cache whose
// commits the store has lost, and whose txids are about to mean something else.
func (c *Cache) Retire() { c.retired.Store(true) }

// checkPin says whether what has just been read under a pin can be trusted.
func (c *Cache) checkPin(txid batch.TxID) error {
	if uint64(txid) < c.revoked.Load() || c.retired.Load() {
		return ErrOvertaken
	}
	return nil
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
		if c.checkPin(txid) == nil {
			floor = min(floor, txid)
		}
	}
	return sweep{floor: floor, clean: min(floor, batch.TxID(c.folded.Load())), evict: evict, roomy: c.bytes.Load() < c.budget/4*3}
}

// pinBytes is what pins may always cost, so that queries get through a tiny cache.
const pinBytes = 32 << 20

// release makes the values up to a txid evictable, and gets back under budget:
// first without the older half of each shard, then without all that is clean, and
// last without what is pinned.
func (c *Cache) release(folded batch.TxID) {
	c.folded.Store(uint64(folded))
	c.shrink(false)
	c.shrink(true)
	if c.Full() && c.Bytes() > pinBytes && c.sweep(0).floor < folded {
		c.revoked.Store(uint64(folded))
		c.shrink(true)
	}
}

func (c *Cache) shrink(all bool) {
	if !c.Full() {
		return
	}
	for _, t := range c.tables {
		for i := range t.shards {
			t.shards[i].shrink(c, all)
		}
	}
}
