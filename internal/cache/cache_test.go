package cache_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/state"
)

// These tests are of caches alone, over a table in a map. Those of package state run a cache with a journal and a real store.

var (
	counts = state.TableID{Kind: state.Values, Name: "counts"}
	era    = history.Era{First: 1, Seed: 7}
)

// store is a ledger that has one table, and can only be read.
type store struct {
	state.Ledger
	rows  map[string]string
	fold  state.Cursor
	reads int
}

func (s *store) Head(context.Context) (state.Head, error) { return state.Head{Fold: s.fold}, nil }

func (s *store) Get(_ context.Context, _ state.TableID, keys [][]byte) ([][]byte, state.Cursor, error) {
	s.reads++
	values := make([][]byte, len(keys))
	for i, key := range keys {
		if value, ok := s.rows[string(key)]; ok {
			values[i] = []byte(value)
		}
	}
	return values, s.fold, nil
}

func (s *store) Scan(_ context.Context, _ state.TableID, from []byte, limit int) (state.Page, error) {
	s.reads++
	page := state.Page{Fold: s.fold}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(s.rows)), func(key string) bool { return key < string(from) })
	for _, key := range keys[:min(limit, len(keys))] {
		page.Rows.Put([]byte(key), []byte(s.rows[key]))
	}
	if len(keys) > limit {
		page.Next = []byte(keys[limit])
	}
	return page, nil
}

// cluster is two workers, each with a cache of every other shard. A key's first byte picks its shard, so "b" is of
// worker 0 and "a" of worker 1. Rows are written as "key=value", and a deletion as "key=".
type cluster struct {
	*testing.T
	store  *store
	caches [2]*cache.Cache
	txid   batch.TxID
}

func newCluster(t *testing.T, stored ...string) *cluster {
	c := &cluster{T: t, store: &store{rows: map[string]string{}}}
	for _, row := range stored {
		key, value, _ := strings.Cut(row, "=")
		c.store.rows[key] = value
	}
	for worker := range c.caches {
		cfg := cache.Config{Tables: []state.TableID{counts}, Era: era, Budget: 1 << 30}
		for shard := range cfg.Shards {
			cfg.Shards[shard] = shard%2 == worker
		}
		var err error
		c.caches[worker], err = cache.New(t.Context(), c.store, state.Head{}, cfg)
		c.want(err, nil)
	}
	return c
}

func (c *cluster) want(err, kind error) {
	c.Helper()
	if !errors.Is(err, kind) {
		c.Fatalf("got error %v, want %v", err, kind)
	}
}

func (c *cluster) table(key string) *cache.Table { return c.caches[key[0]%2].Table(counts) }

func (c *cluster) read(txid batch.TxID, key string) ([]byte, error) {
	values := make([][]byte, 1)
	err := c.table(key).Read(c.Context(), batch.Shard(key[0]), txid, [][]byte{[]byte(key)}, values)
	return values[0], err
}

// wantA checks the value of the key "a".
func (c *cluster) wantA(txid batch.TxID, want string) {
	c.Helper()
	if got, err := c.read(txid, "a"); err != nil || string(got) != want {
		c.Fatalf("at txid %d, a is %q with error %v, want %q", txid, got, err, want)
	}
}

// prepare writes the next batch, and does not commit it.
func (c *cluster) prepare(rows ...string) {
	c.Helper()
	c.txid++
	for _, row := range rows {
		key, value, _ := strings.Cut(row, "=")
		w := cache.WorkingSet{Table: c.table(key)}
		w.Begin(c.Context(), batch.Shard(key[0]), c.txid)
		w.Get([]byte(key))
		if value == "" {
			w.Set([]byte(key), nil)
		} else {
			w.Set([]byte(key), []byte(value))
		}
		_, err := w.Flush()
		c.want(err, nil)
	}
}

func (c *cluster) commit(rows ...string) {
	c.Helper()
	c.prepare(rows...)
	for _, worker := range c.caches {
		worker.Publish(c.txid)
	}
}

// foldedTo moves the store's cursor. The test changes its rows.
func (c *cluster) foldedTo(txid batch.TxID) {
	c.store.fold = state.Cursor{Done: txid, Begun: txid, ID: history.History{era}.Commit(txid).ID}
}

func (c *cluster) page(prefix string, from []byte, limit int) (rows state.Rows, next []byte, err error) {
	_, rows, next, err = c.table("a").Page(c.Context(), []byte(prefix), from, limit, func(r cache.Range) ([]state.Page, error) {
		first, err := c.table("a").Changed(r)
		second, err2 := c.table("b").Changed(r)
		return []state.Page{first, second}, errors.Join(err, err2)
	})
	return rows, next, err
}

func show(rows state.Rows) (all []string) {
	for key, value := range rows.All() {
		all = append(all, fmt.Sprintf("%s=%s", key, value))
	}
	return all
}

func (c *cluster) wantPages(prefix, want string) {
	c.Helper()
	for limit := 1; limit <= 8; limit++ {
		var got []string
		for from := []byte{}; from != nil; {
			rows, next, err := c.page(prefix, from, limit)
			c.want(err, nil)
			if len(show(rows)) > limit {
				c.Fatalf("a page of at most %d rows has %s", limit, show(rows))
			}
			got = append(got, show(rows)...)
			from = next
		}
		if strings.Join(got, " ") != want {
			c.Fatalf("pages of %d rows with the prefix %q give %s, want %s", limit, prefix, got, want)
		}
	}
}

func TestFloorIsTheOldestPinUntilItsLastHolderLetsGo(t *testing.T) {
	c := newCluster(t)
	worker := c.caches[1]
	c.commit("a=1")
	_, unpinFirst := worker.Pin()
	_, unpinSecond := worker.Pin()
	c.commit("a=2")
	unpinFirst()
	c.commit("a=3")
	c.wantA(1, "1")
	held := worker.Floor()
	unpinSecond()
	if held != 1 || worker.Floor() != 3 {
		t.Errorf("the floor went from %d to %d, want from 1 to 3", held, worker.Floor())
	}
}

func TestWorkerKeepsValuesForTheReadersOfOthers(t *testing.T) {
	c := newCluster(t)
	worker := c.caches[1]
	c.commit("a=1")
	worker.Keep(1)
	c.commit("a=2")
	c.commit("a=3")
	unpin, err := worker.PinAt(1)
	c.want(err, nil)
	worker.Keep(3)
	c.commit("a=4")
	c.wantA(1, "1")

	unpin()
	c.commit("a=5")
	_, err = worker.PinAt(1)
	c.want(err, state.ErrOvertaken)
	c.wantA(3, "3")
}

func TestRetiredCacheAnswersNothing(t *testing.T) {
	c := newCluster(t)
	c.commit("a=1")
	c.caches[1].Retire()
	_, err := c.read(1, "a")
	c.want(err, state.ErrOvertaken)
	_, _, err = c.page("", nil, 10)
	c.want(err, state.ErrOvertaken)
}

func TestPagesOverlayTheStoreWithTheCommitsOfEveryWorker(t *testing.T) {
	c := newCluster(t, "a1=old", "a3=old", "b1=old", "b2=old", "d=old")
	c.commit("a2=1", "a3=1", "b1=", "c=1", "e=1")
	c.commit("b3=2", "c=")
	c.prepare("a1=uncommitted", "b2=", "b4=uncommitted")
	c.wantPages("", "a1=old a2=1 a3=1 b2=old b3=2 d=old e=1")
	c.wantPages("b", "b2=old b3=2")
	c.wantPages("c", "")
}

func TestPageWhoseRowsAreAllDeletedIsNotTheLast(t *testing.T) {
	c := newCluster(t, "a=old", "b=old")
	c.commit("a=")
	c.wantPages("", "b=old")
}

func TestPagesAreTheSameWhileAFoldIsHalfDone(t *testing.T) {
	c := newCluster(t, "a=old", "b=old", "c=old")
	c.commit("a=1", "b=", "c=1")
	c.foldedTo(1)
	c.store.fold.Done = 0
	c.store.rows["a"] = "1"
	c.wantPages("", "a=1 c=1")
}

func TestLargeValuesEndAPageEarly(t *testing.T) {
	large := strings.Repeat("v", 600<<10)
	c := newCluster(t, "a="+large, "b="+large, "c="+large)
	rows, next, err := c.page("", nil, 10)
	if err != nil || len(show(rows)) != 2 || string(next) != "c" {
		t.Errorf("the page has %d rows and goes on at %q, with error %v", len(show(rows)), next, err)
	}
}

func TestTablesThatDoNotFitTheCacheAreRefused(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*cluster)
		want   error
	}{
		"they hold a commit that is not published": {func(c *cluster) { c.foldedTo(3) }, state.ErrOvertaken},
		"they have lost a fold":                    {func(c *cluster) { c.caches[1].Release(2) }, state.ErrDiverged},
		"they are of another history":              {func(c *cluster) { c.store.fold.ID++ }, state.ErrDiverged},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "a=old")
			c.commit()
			c.commit()
			c.foldedTo(1)
			c.wantA(2, "old")
			tc.change(c)
			_, err := c.read(2, "a")
			c.want(err, tc.want)
			_, _, err = c.page("", nil, 10)
			c.want(err, tc.want)
		})
	}
}

func TestLookaheadSeesItsOwnBatchAndReadsTheStoreAgainOnlyAfterAFold(t *testing.T) {
	c := newCluster(t, "a1=old", "a2=old", "c1=old")
	ahead := cache.Lookahead{Table: c.table("a")}
	wantPage := func(prefix, want string, wantReads int) {
		t.Helper()
		c.store.reads = 0
		page, err := ahead.Page(t.Context(), batch.Shard(prefix[0]), c.txid, []byte(prefix), nil, 10)
		if got := strings.Join(show(page.Rows), " "); err != nil || got != want || c.store.reads != wantReads {
			t.Errorf("got %q and %v in %d reads, want %q in %d", got, err, c.store.reads, want, wantReads)
		}
	}
	c.commit("c2=1")
	c.prepare("a1=", "a3=2")
	wantPage("a", "a2=old a3=2", 1)
	wantPage("c", "c1=old c2=1", 0)
	c.store.rows["c2"] = "1"
	c.foldedTo(1)
	c.caches[1].Release(1)
	wantPage("c", "c1=old c2=1", 1)
}
