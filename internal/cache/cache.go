package cache

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/state"
)

// Cache holds, for one worker's shards, the values that batches have prepared,
// those that are committed but not folded, and as many others as its budget allows. It
// reads the rest from the store. It can show each table as of any txid from the last commit on.
//
// Values stay encoded. So a step that changes its accumulator in place cannot
// touch a committed value, no value pins the input that it came from, and a run
// that never crashes sees exactly the values that a recovered one does.
type Cache struct {
	ledger Ledger
	groups []Ledger   // At least one.
	head   state.Head // The head that the cache started from.
	era    history.Era
	budget int64
	owns   [batch.Shards]bool
	tables map[state.TableID]*Table

	bytes    atomic.Int64
	folded   atomic.Uint64
	revoked  atomic.Uint64 // Pins before this txid are revoked.
	retired  atomic.Bool
	evicting atomic.Bool
	filtered atomic.Int32 // Counts the tables that have filters.

	mu          sync.Mutex
	committed   batch.TxID
	pins        map[batch.TxID]int
	remoteFloor batch.TxID
	swept       sweep // The most that any shard may have discarded.
}

// Config says what a [Cache] holds.
type Config struct {
	Tables []state.TableID
	// Era gives the ids of the commits to come.
	Era history.Era
	// Shards says which are this worker's. No other may be read or written.
	Shards [batch.Shards]bool
	// Groups are those of the ledger, if it has any. A read of one shard goes straight to its group.
	Groups []Ledger
	// Budget is in bytes.
	Budget int
	// Earlier, if set, is a cache to copy these shards' values from, which saves reading them from the store
	// again. It must have had every write up to the same commit, and no later commit published.
	Earlier *Cache
}

// New returns a cache at the last commit of a head. Before any other use, call [Cache.Load] with the changes that
// [state.Replay] returns for its shards.
func New(ctx context.Context, ledger Ledger, head state.Head, cfg Config) (*Cache, error) {
	c := &Cache{head: head, era: cfg.Era, budget: int64(cfg.Budget), owns: cfg.Shards, tables: map[state.TableID]*Table{}}
	c.committed = head.Commit.TxID
	c.remoteFloor = math.MaxUint64
	c.pins = map[batch.TxID]int{}
	c.folded.Store(uint64(head.Fold.Done))
	c.ledger, c.groups = checkLedgers(head, ledger, cfg.Groups)
	for _, id := range cfg.Tables {
		empty := make([]bool, len(c.groups))
		for _, group := range c.ownGroups() {
			page, err := c.groups[group].Scan(ctx, id, nil, 1)
			if err != nil {
				return nil, err
			}
			if page.Fold.Done < head.Fold.Done {
				return nil, state.ErrDiverged
			}
			empty[group] = len(page.Rows) == 0 && page.Next == nil
		}
		t := &Table{cache: c, id: id, scans: make([]filterScan, len(c.groups)), filterWords: sync.OnceValue(c.shareFilters)}
		c.tables[id] = t
		for i := range t.shards {
			s := &t.shards[i]
			s.versions = newVersions()
			s.complete = empty[c.groupOf(batch.Shard(i))]
			if old := cfg.Earlier; old != nil && old.owns[i] && c.owns[i] {
				s.inherit(&old.tables[id].shards[i], c.committed, id.Kind == state.Pages)
				c.evicting.Store(old.Evicting())
			}
			c.bytes.Add(int64(s.size()))
		}
	}
	return c, nil
}

func (c *Cache) groupOf(shard batch.Shard) int { return state.GroupOf(shard, len(c.groups)) }

// ownGroups lists the groups that have some of this worker's shards.
func (c *Cache) ownGroups() (groups []int) {
	for shard, own := range c.owns {
		if own {
			groups = append(groups, c.groupOf(batch.Shard(shard)))
		}
	}
	return slices.Compact(groups)
}

// inherit copies the values that another shard has as of a txid. They count as clean, which means folded, since
// the unfolded ones are loaded on top. An empty page stands for one that a failed batch has deleted without keeping it,
// so that must be read again.
func (s *shard) inherit(old *shard, txid batch.TxID, pages bool) {
	old.mu.Lock()
	defer old.mu.Unlock()
	s.complete = old.complete
	s.versions = old.asOf(txid, func(value []byte) bool {
		known := !pages || len(value) > 0
		s.complete = s.complete && known
		return known
	})
}

// Load adds values that are committed and not folded.
func (c *Cache) Load(unfolded state.Change) error {
	return c.tables[unfolded.Table].write(unfolded.Shard, c.committed, unfolded.Rows, nil)
}

// Table returns one of the tables that the cache was set up with, or nil.
func (c *Cache) Table(id state.TableID) *Table { return c.tables[id] }

// Bytes returns the memory that the cache holds.
func (c *Cache) Bytes() int { return int(c.bytes.Load()) }

// Full reports whether the cache is over its budget. Only a fold can fix that.
func (c *Cache) Full() bool { return c.bytes.Load() > c.budget }

// Evicting reports whether the state has outgrown the cache.
func (c *Cache) Evicting() bool { return c.evicting.Load() }

// Committed returns the txid of the last commit.
func (c *Cache) Committed() batch.TxID {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.committed
}

// Publish makes a commit visible to readers. It must come before any fold of that commit.
func (c *Cache) Publish(txid batch.TxID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.committed = txid
}

// pinAllowance is the memory that pins may always hold, so that queries succeed even with a tiny budget.
const pinAllowance = 32 << 20

// Release notes that the txids up to folded are in the tables, so that their values may be evicted. While the
// cache is over budget, it evicts the older half of each shard, then all clean values, and last it revokes pins.
func (c *Cache) Release(folded batch.TxID) {
	if c.folded.Swap(uint64(folded)) == uint64(folded) {
		return
	}
	c.shrink(false)
	c.shrink(true)
	if c.Full() && c.Bytes() > pinAllowance && c.sweep().floor < folded {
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
