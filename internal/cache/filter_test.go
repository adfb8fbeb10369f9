package cache_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/state"
)

// counting counts the keys that are read from a store, and the scans.
type counting struct {
	*store
	keys, scans int
}

func (s *counting) Get(ctx context.Context, table state.TableID, keys [][]byte) ([][]byte, state.Cursor, error) {
	s.keys += len(keys)
	return s.store.Get(ctx, table, keys)
}

func (s *counting) Scan(ctx context.Context, table state.TableID, from []byte, limit int) (state.Page, error) {
	s.scans++
	return s.store.Scan(ctx, table, from, min(limit, 1500))
}

// churn is a table on a cache that is far too small for it. Each batch is folded at once.
type churn struct {
	*testing.T
	store *counting
	cache *cache.Cache
	txid  batch.TxID
}

func newChurn(t *testing.T, budget, stored int) *churn {
	c := &churn{T: t, store: &counting{store: &store{rows: map[string]string{}}}}
	for n := range stored {
		c.store.rows[fmt.Sprint(n)] = "x"
	}
	cfg := cache.Config{Tables: []state.TableID{counts}, Era: era, Budget: budget}
	for shard := range cfg.Shards {
		cfg.Shards[shard] = true
	}
	var err error
	if c.cache, err = cache.New(t.Context(), c.store, state.Head{}, cfg); err != nil {
		t.Fatal(err)
	}
	return c
}

// toggle has a batch delete the keys that are stored, and add the others. It fails unless the cache knows which are which.
func (c *churn) toggle(keys []int) {
	c.Helper()
	c.txid++
	for _, n := range keys {
		key := fmt.Sprint(n)
		w := cache.WorkingSet{Table: c.cache.Table(counts)}
		w.Begin(c.Context(), batch.ShardOf([]byte(key)), c.txid)
		if got, want := string(w.Get([]byte(key))), c.store.rows[key]; got != want {
			c.Fatalf("at txid %d, key %s is %q with error %v, want %q", c.txid, key, got, w.Err(), want)
		}
		var value []byte
		if c.store.rows[key] == "" {
			value = []byte("x")
		}
		w.Set([]byte(key), value)
		if _, err := w.Flush(); err != nil {
			c.Fatal(err)
		}
	}
	c.cache.Publish(c.txid)
	for _, n := range keys {
		if key := fmt.Sprint(n); c.store.rows[key] == "" {
			c.store.rows[key] = "x"
		} else {
			delete(c.store.rows, key)
		}
	}
	c.store.fold = state.Cursor{Done: c.txid, Begun: c.txid, ID: history.History{era}.Commit(c.txid).ID}
	c.cache.Release(c.txid)
}

func numbers(from, n int) (all []int) {
	for i := range n {
		all = append(all, from+i)
	}
	return all
}

func TestNewKeysAreKnownToBeAbsentWithoutARead(t *testing.T) {
	const stored, each = 5000, 1000
	c := newChurn(t, 256<<10, stored)
	for n := range 10 {
		c.toggle(numbers(stored+n*each, each))
	}
	before := c.store.keys
	c.toggle(numbers(stored+10*each, each))
	if reads := c.store.keys - before; reads > each/20 || !c.cache.Evicting() {
		t.Errorf("%d new keys took %d reads, and evicting is %v", each, reads, c.cache.Evicting())
	}
	c.toggle(numbers(0, stored+11*each))
}

func TestFiltersNeverHideAStoredKey(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	c := newChurn(t, 64<<10, 3000)
	for range 40 {
		c.toggle(r.Perm(12_000)[:800])
	}
}

func TestFiltersThatDeletedKeysHaveWornAreMadeAfresh(t *testing.T) {
	const each = 2000
	c := newChurn(t, 32<<10, 1)
	for n := range 40 {
		c.toggle(numbers(1+n*each, each))
		c.toggle(numbers(1+n*each, each))
	}
	// Each deletion takes a read. Filters that were kept for ever would be full by now.
	if wasted := c.store.keys - 40*each; wasted > 40*each/3 {
		t.Errorf("%d new keys took %d reads", 40*each, wasted)
	}
}

func TestATableThatIsTooLargeForFiltersIsScannedOnlyOnce(t *testing.T) {
	c := newChurn(t, 16<<10, 8000)
	c.toggle(numbers(8000, 6000))
	scans := c.store.scans
	c.toggle(numbers(14_000, 6000))
	if c.store.scans != scans || scans < 2 {
		t.Errorf("it had been scanned %d times, and now %d", scans, c.store.scans)
	}
}
