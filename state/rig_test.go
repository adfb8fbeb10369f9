package state_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

var (
	counts = state.TableID{Kind: state.Values, Name: "counts"}
	totals = state.TableID{Kind: state.Values, Name: "totals"}
)

// rows is the content of a table, or changes to it.
type rows map[string]string

// gone stands in rows for a deletion, and for a key that has no value.
const gone = "(gone)"

func (r rows) get(key string) string {
	if value, ok := r[key]; ok {
		return value
	}
	return gone
}

func (r rows) with(changed rows) rows {
	next := rows{}
	maps.Copy(next, r)
	maps.Copy(next, changed)
	maps.DeleteFunc(next, func(_, value string) bool { return value == gone })
	return next
}

// changes returns a change for each shard.
func (r rows) changes(table state.TableID) (all []state.Change) {
	var shards [batch.Shards]state.Rows
	for _, key := range slices.Sorted(maps.Keys(r)) {
		if shard := &shards[batch.ShardOf([]byte(key))]; r[key] == gone {
			shard.Delete([]byte(key))
		} else {
			shard.Put([]byte(key), []byte(r[key]))
		}
	}
	for shard, rows := range shards {
		if len(rows) > 0 {
			all = append(all, state.Change{Table: table, Shard: batch.Shard(shard), Rows: rows})
		}
	}
	return all
}

func output(sink string, records ...string) state.Change {
	c := state.Change{Table: state.TableID{Kind: state.Output, Name: sink}}
	for _, record := range records {
		c.Rows.Put(nil, []byte(record))
	}
	return c
}

// crowded returns keys that share a few shards, so that those fill up and are compacted.
func crowded(n int, shards batch.Shard) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		if key := strconv.Itoa(i); batch.ShardOf([]byte(key)) < shards {
			keys = append(keys, key)
		}
	}
	return keys
}

const roomy = 1 << 30

// rig is a journal on a real file, behind a ledger that can fail.
type rig struct {
	cache    *cache.Cache
	heirloom *cache.Cache // If set, a recovery starts from it.
	*testing.T
	path    string
	store   *bolt.Store
	ledger  *faulty
	budget  int
	journal *journal.Journal
	era     history.Era
}

func newRig(t *testing.T, budget int) *rig {
	t.Helper()
	r := &rig{T: t, path: filepath.Join(t.TempDir(), "state.db"), ledger: &faulty{failAt: -1}, budget: budget}
	r.open()
	t.Cleanup(func() { r.ok(r.store.Close()) })
	r.ok(r.recover())
	return r
}

func (r *rig) open() {
	var err error
	r.store, err = bolt.Open(r.path)
	r.ok(err)
	r.ledger.Ledger = r.store.Ledger("main")
}

// save returns a function that takes the store back to now, behind the journal's back.
func (r *rig) save() (restore func()) {
	r.ok(r.store.Close())
	data, err := os.ReadFile(r.path)
	r.ok(err)
	r.open()
	return func() {
		r.ok(r.store.Close())
		r.ok(os.WriteFile(r.path, data, 0o600))
		r.open()
	}
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %q", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q does not say %q", err, part)
		}
	}
}

func (r *rig) recover() error {
	head, err := r.ledger.Fence(r.Context(), 7)
	if err != nil {
		return err
	}
	r.era = history.Era{First: head.Commit.TxID + 1, Seed: r.era.Seed + 1}
	cfg := cache.Config{Era: r.era, Tables: []state.TableID{counts, totals}, Budget: r.budget, Earlier: r.heirloom}
	for shard := range cfg.Shards {
		cfg.Shards[shard] = true
	}
	journal, unfolded, err := journal.Recover(r.Context(), r.ledger, head, cfg.Tables...)
	if err != nil {
		return err
	}
	cache, err := cache.New(r.Context(), r.ledger, head, cfg)
	if err != nil {
		return err
	}
	for _, c := range unfolded {
		r.ok(cache.Load(c))
	}
	if head.Epoch.Count%3 != 2 { // The other epochs fold from the journal, as a cluster does.
		journal.FoldFrom(cache)
	}
	r.journal, r.cache = journal, cache
	return nil
}

// foldAt folds, and tells the cache.
func (r *rig) foldAt(pace state.Pace) error {
	err := r.journal.Fold(r.Context(), pace)
	r.cache.Release(r.journal.Head().Fold.Done)
	return err
}

func (r *rig) head() state.Head {
	r.Helper()
	head, err := r.ledger.Ledger.Head(r.Context())
	r.ok(err)
	return head
}

func (r *rig) next() batch.TxID { return r.journal.Head().Commit.TxID + 1 }

func (r *rig) prepare(txid batch.TxID, changes []state.Change) {
	r.Helper()
	for _, c := range changes {
		w := cache.WorkingSet{Table: r.cache.Table(c.Table)}
		w.Begin(context.WithValue(r.Context(), spared{}, true), c.Shard, txid)
		// Some read all their rows at once. The others read one at a time, and write each twice.
		together := (int(txid)+int(c.Shard))%2 == 0
		for key := range c.Rows.All() {
			if together {
				w.Want(key)
			}
		}
		for key, value := range c.Rows.All() {
			w.Get(key)
			if !together {
				w.Set(key, []byte("replaced"))
			}
			w.Set(key, value)
		}
		_, err := w.Flush()
		r.ok(err)
	}
}

func (r *rig) commit(changes []state.Change) error {
	stored, err := r.journal.Commit(r.Context(), history.History{r.era}.Commit(r.next()), changes)
	if err == nil {
		r.cache.Publish(stored.Commit.TxID)
		r.journal.Publish(stored)
	}
	return err
}

// run prepares and commits a batch that changes the table counts.
func (r *rig) run(changed rows, more ...state.Change) batch.Commit {
	r.Helper()
	changes := append(changed.changes(counts), more...)
	r.prepare(r.next(), changes)
	r.ok(r.commit(changes))
	return r.journal.Head().Commit
}

func (r *rig) fold() {
	r.Helper()
	r.ok(r.foldAt(state.Pace{}))
	r.ok(r.journal.Trim(r.Context()))
}

// read asks the cache for keys, a shard at a time, and returns those that have a value.
func (r *rig) read(table state.TableID, txid batch.TxID, keys ...string) (rows, error) {
	found, shards := rows{}, map[batch.Shard][][]byte{}
	for _, key := range keys {
		shard := batch.ShardOf([]byte(key))
		shards[shard] = append(shards[shard], []byte(key))
	}
	for _, shard := range slices.Sorted(maps.Keys(shards)) {
		values := make([][]byte, len(shards[shard]))
		if err := r.cache.Table(table).Read(r.Context(), shard, txid, shards[shard], values); err != nil {
			return nil, err
		}
		for i, value := range values {
			if value != nil {
				found[string(shards[shard][i])] = string(value)
			}
		}
	}
	return found, nil
}

func (r *rig) wantRows(what string, got, want rows) {
	r.Helper()
	for key := range got.with(want) {
		if got.get(key) != want.get(key) {
			r.Fatalf("%s: key %q has %.30q, want %.30q", what, key, got.get(key), want.get(key))
		}
	}
}

// wantStored checks a table as a reader with no journal sees it.
func (r *rig) wantStored(table state.TableID, want rows) {
	r.Helper()
	got, keys := rows{}, []string(nil)
	r.ok(state.Scan(r.Context(), r.ledger.Ledger, r.head(), table, func(key, value []byte) error {
		got[string(key)], keys = string(value), append(keys, string(key))
		return nil
	}))
	if r.wantRows("a scan", got, want); len(keys) != len(want) || !slices.IsSorted(keys) {
		r.Fatalf("a scan gave %d rows for %d keys, or not in order", len(keys), len(want))
	}
}

var errOutage = batch.Errorf(batch.ErrTransient, "outage")

// spared marks the context of a read that is not to fail.
type spared struct{}

// faulty fails one call, before or after it takes effect.
type faulty struct {
	state.Ledger
	calls  atomic.Int64
	failAt int64
	after  bool
}

func (f *faulty) do(call func() error) error {
	if f.calls.Add(1)-1 != f.failAt {
		return call()
	}
	if f.after {
		return errors.Join(errOutage, call())
	}
	return errOutage
}

// failIn fails the call that comes after n more.
func (f *faulty) failIn(n int, after bool) { f.failAt, f.after = f.calls.Load()+int64(n), after }

func ask[T any](f *faulty, call func() (T, error)) (result T, err error) {
	if err := f.do(func() error { result, err = call(); return err }); err != nil {
		return *new(T), err
	}
	return result, nil
}

func (f *faulty) Head(ctx context.Context) (state.Head, error) {
	if ctx.Value(spared{}) != nil {
		return f.Ledger.Head(ctx)
	}
	return ask(f, func() (state.Head, error) { return f.Ledger.Head(ctx) })
}

func (f *faulty) Fence(ctx context.Context, token uint64) (state.Head, error) {
	return ask(f, func() (state.Head, error) { return f.Ledger.Fence(ctx, token) })
}

func (f *faulty) Entries(ctx context.Context, from batch.TxID, maxBytes int) ([]state.Entry, error) {
	return ask(f, func() ([]state.Entry, error) { return f.Ledger.Entries(ctx, from, maxBytes) })
}

func (f *faulty) Scan(ctx context.Context, table state.TableID, from []byte, limit int) (state.Page, error) {
	return ask(f, func() (state.Page, error) { return f.Ledger.Scan(ctx, table, from, limit) })
}

func (f *faulty) Get(ctx context.Context, table state.TableID, keys [][]byte) (values [][]byte, cursor state.Cursor, err error) {
	if ctx.Value(spared{}) != nil {
		return f.Ledger.Get(ctx, table, keys)
	}
	values, err = ask(f, func() (values [][]byte, err error) {
		values, cursor, err = f.Ledger.Get(ctx, table, keys)
		return values, err
	})
	return values, cursor, err
}

func (f *faulty) Append(ctx context.Context, epoch batch.Epoch, parent batch.Commit, entry state.Entry) error {
	return f.do(func() error { return f.Ledger.Append(ctx, epoch, parent, entry) })
}

func (f *faulty) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	return f.do(func() error { return f.Ledger.Fold(ctx, epoch, piece) })
}

func (f *faulty) Mark(ctx context.Context, epoch batch.Epoch, sink string, through batch.Commit) error {
	return f.do(func() error { return f.Ledger.Mark(ctx, epoch, sink, through) })
}

func (f *faulty) Trim(ctx context.Context, epoch batch.Epoch, through batch.Commit) error {
	return f.do(func() error { return f.Ledger.Trim(ctx, epoch, through) })
}

func (f *faulty) Alter(ctx context.Context, epoch batch.Epoch, catalog []byte, moves []state.Move) error {
	return f.do(func() error { return f.Ledger.Alter(ctx, epoch, catalog, moves) })
}
