package cache

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tine/tine/batch"
)

// A key that has no cell must be read from the store, and for a new key that read is wasted. So a table that
// wastes many gets a Bloom filter for each shard, which has every stored key that has no cell.
//
// A filter takes each key that is evicted from the moment that it is made, and a scan of the store adds those
// that were evicted before. The readers do that scan between them, a few rows for each wasted read, so it never
// costs much more than the reads that it is to save.
const (
	rowsPerWastedRead = 8
	scanRows          = 8192
	// A table gets filters after one wasted read for so many bytes of the budget.
	budgetPerWastedRead = 4 << 10
	// A filter with wornAt keys to a word passes about a third of all others. It may be worn by keys that are deleted,
	// and is then made afresh. If a scan finds uselessAt, the table is too large for its filters.
	wornAt, uselessAt = 24, 20
)

// filter sets three bits of one word for each key, so a test reads one place in memory.
type filter struct {
	words []uint64
	keys  int
	// whole says that the scan has ended, so that a key which the filter lacks is not stored.
	whole bool
}

// place takes a hash of 32 bits.
func (f *filter) place(hash uint64) (word *uint64, bits uint64) {
	mixed := hash * 0x9e3779b97f4a7c15
	return &f.words[hash*uint64(len(f.words))>>32], 1<<(mixed>>58) | 1<<(mixed>>52&63) | 1<<(mixed>>46&63)
}

func (f *filter) add(hash uint64) {
	if word, bits := f.place(hash); *word&bits != bits {
		*word |= bits
		f.keys++
	}
}

func (f *filter) rulesOut(hash uint64) bool {
	if !f.whole {
		return false
	}
	word, bits := f.place(hash)
	return *word&bits != bits
}

// good reports whether the filter is in use, and worth keeping.
func (f *filter) good() bool { return f.whole && f.keys < wornAt*len(f.words) }

// filterScan makes the filters of a table's shards in one group.
type filterScan struct {
	wasted atomic.Int64 // The reads that have yet to pay for a page.

	mu      sync.Mutex
	from    []byte // Nil unless a scan is under way.
	givenUp bool
}

// noteWaste counts reads of a shard that have found nothing, and scans as many pages as they pay for.
func (t *Table) noteWaste(ctx context.Context, of batch.Shard, reads int) error {
	const price = scanRows / rowsPerWastedRead
	group := t.cache.groupOf(of)
	scan := &t.scans[group]
	if scan.wasted.Add(int64(reads)) < price || !scan.mu.TryLock() {
		return nil
	}
	defer scan.mu.Unlock()
	if scan.from == nil {
		if scan.givenUp || scan.wasted.Load() < t.cache.budget/budgetPerWastedRead/int64(len(t.cache.ownGroups())) {
			return nil
		}
		scan.wasted.Store(price)
		scan.from = []byte{}
		scan.givenUp = !t.makeFilters(group)
	}
	for scan.from != nil && !scan.givenUp && scan.wasted.Load() >= price {
		scan.wasted.Add(-price)
		if err := t.scanPage(ctx, group, scan); err != nil {
			return err
		}
	}
	return nil
}

// makeFilters gives a group's shards empty filters, and reports whether the budget has room for any.
func (t *Table) makeFilters(group int) bool {
	words := t.filterWords()
	t.eachShard(group, func(s *shard) { s.filter = filter{words: make([]uint64, words)} })
	return words > 0
}

// shareFilters returns the size of a table's filters. The first table to ask gets an eighth of the budget, and each
// later one half as much as the one before.
func (c *Cache) shareFilters() (words int) {
	shards := 0
	for _, own := range c.owns {
		if own {
			shards++
		}
	}
	return int(c.budget / 4 >> c.filtered.Add(1) / 8 / int64(shards))
}

func (t *Table) scanPage(ctx context.Context, group int, scan *filterScan) error {
	c := t.cache
	folded := batch.TxID(c.folded.Load())
	page, err := c.groups[group].Scan(ctx, t.id, scan.from, scanRows)
	if err != nil {
		return err
	}
	if err := c.standsOn(page.Fold, folded); err != nil {
		return err
	}
	for key := range page.Rows.All() {
		if of := batch.ShardOf(key); c.owns[of] {
			s := &t.shards[of]
			s.mu.Lock()
			s.filter.add(s.hash(key))
			scan.givenUp = scan.givenUp || s.filter.keys > uselessAt*len(s.filter.words)
			s.mu.Unlock()
		}
	}
	scan.from = page.Next
	switch {
	case scan.givenUp:
		t.eachShard(group, func(s *shard) { s.filter = filter{} })
	case page.Next == nil:
		t.eachShard(group, func(s *shard) { s.filter.whole = true })
	}
	return nil
}

// eachShard changes this worker's shards of a group.
func (t *Table) eachShard(group int, change func(*shard)) {
	for i := range t.shards {
		if !t.cache.owns[i] || t.cache.groupOf(batch.Shard(i)) != group {
			continue
		}
		s := &t.shards[i]
		s.mu.Lock()
		before := s.size()
		change(s)
		t.cache.account(s, before)
		s.mu.Unlock()
	}
}
