package trident_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

var overwrite = state.RestoreOptions{Overwrite: true}

func newRedis(t *testing.T) state.Store {
	t.Helper()
	store, err := redis.Open(redistest.Start(t).LossyURL())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func backUp(t *testing.T, h *trident.Handle) *bytes.Reader {
	t.Helper()
	var file bytes.Buffer
	_, err := h.Backup(t.Context(), &file)
	must(t, err)
	return bytes.NewReader(file.Bytes())
}

func restore(t *testing.T, store state.Store, backup *bytes.Reader) {
	t.Helper()
	_, err := state.Restore(t.Context(), store, "test", backup, overwrite)
	must(t, err)
}

// slowReads has a function run before each page is read.
type slowReads struct {
	state.Store
	before func(ctx context.Context)
}

func (s slowReads) Ledger(name string) state.Ledger {
	return slowLedger{s.Store.Ledger(name), s.before}
}

type slowLedger struct {
	state.Ledger
	before func(ctx context.Context)
}

func (l slowLedger) Scan(ctx context.Context, table state.TableID, from []byte, limit int) (state.Page, error) {
	l.before(ctx)
	return l.Ledger.Scan(ctx, table, from, min(limit, 200))
}

func TestRestoreAfterABugGivesTheResultsOfACleanRun(t *testing.T) {
	type open = func(*testing.T) state.Store
	for name, c := range map[string]struct{ from, to open }{
		"bbolt": {from: newStore}, "redis": {from: newRedis}, "bbolt to redis": {newStore, newRedis}, "redis to bbolt": {newRedis, newStore},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const bugFrom = 1_000_000
			feed := tridenttest.NewFeed(upTo(3000)...)
			build := func(buggy bool) (*trident.Topology, trident.Table[int, int]) {
				topology := trident.New("test")
				in := trident.From(topology, "in", feed)
				key := func(n int) int { return n * 7 % 1000 }
				kept := in.Filter(func(n int) bool { return !buggy || n < bugFrom })
				table := trident.PersistentAggregate(trident.GroupBy(kept, key), "chains", ops.Reducer(chain))
				trident.Delete(table, trident.GroupBy(in.Filter(func(n int) bool { return n%11 == 0 }), key))
				return topology, table
			}
			buggy, wrong := build(true)
			store := c.from(t)
			h := start(t.Context(), t, buggy, store, trident.WithBatchSize(200), trident.WithCacheSize(1)) // So it folds after each commit.
			must(t, h.CatchUp(t.Context()))

			next := 3001
			loaded := slowReads{store, func(ctx context.Context) {
				for range 500 {
					feed.Add(next)
					next++
				}
				must(t, h.CatchUp(ctx))
			}}
			var file bytes.Buffer
			info, err := state.Backup(t.Context(), loaded, "test", &file)
			must(t, err)
			equal(t, info.Commit.TxID, h.Health().TxID)

			feed.Add(bugFrom+1, bugFrom+2)
			must(t, h.CatchUp(t.Context()))
			must(t, h.Close())
			spoiled := rows(t, h, wrong)

			if c.to != nil {
				store = c.to(t)
			}
			restore(t, store, bytes.NewReader(file.Bytes()))
			mended, table := build(false)
			replayed := drain(t, mended, store)
			clean := rows(t, drain(t, mended, newStore(t)), table)
			equal(t, replayed.Health().Records, 2)
			equal(t, rows(t, replayed, table), clean)
			if fmt.Sprint(spoiled) == fmt.Sprint(clean) {
				t.Error("the bug did no harm")
			}
		})
	}
}

func TestDamagedBackupChangesNothing(t *testing.T) {
	topology, _, in := fed(upTo(50)...)
	counts, store := countBySelf(in, "counts"), newStore(t)
	var file bytes.Buffer
	_, err := drain(t, topology, store).Backup(t.Context(), &file)
	must(t, err)
	whole := file.Bytes()
	untouched := hooked{store, func(op string, _ func() error) error { return errors.New("a refused restore tried to " + op) }}

	harmless := 0
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 0x10
		if _, err := state.Inspect(bytes.NewReader(flipped)); err == nil {
			harmless++ // gzip's header has a time and a system, which nothing reads.
			flipped = nil
		}
		for _, damaged := range [][]byte{whole[:at], flipped, append(slices.Clone(whole), whole[at])} {
			if _, err := state.Restore(t.Context(), untouched, "test", bytes.NewReader(damaged), overwrite); !batch.Permanent(err) {
				t.Fatalf("at byte %d: %v", at, err)
			}
		}
	}
	if harmless > 10 {
		t.Errorf("%d flips went unnoticed", harmless)
	}
	_, err = state.Restore(t.Context(), untouched, "test", bytes.NewReader(whole), state.RestoreOptions{})
	failsWith(t, err, state.ErrExists, "at txid 1")

	_, err = state.Restore(t.Context(), store, "copy", bytes.NewReader(whole), state.RestoreOptions{})
	must(t, err)
	h := drain(t, topology, store, trident.WithName("copy"))
	equal(t, len(rows(t, h, counts)), 50)
	equal(t, h.Health().Records, 0)
}

func TestInterruptedRestoreNeverRuns(t *testing.T) {
	topology, feed, in := fed(1, 2)
	sum, store := total(in), newStore(t)
	backup := backUp(t, drain(t, topology, store))
	feed.Add(4)
	refusals := 0
	for step, failed := 0, true; failed; step++ {
		writes := 0
		_, err := state.Restore(t.Context(), hooked{store, func(_ string, write func() error) error {
			if writes++; writes > step {
				return errOutage
			}
			return write()
		}}, "test", backup, overwrite)
		failed = err != nil
		if h, err := trident.Start(t.Context(), topology, store, trident.WithDrain()); err != nil {
			failsWith(t, err, batch.ErrMismatch, "has not finished")
			refusals++
		} else {
			must(t, h.Wait())
			equal(t, rows(t, h, sum)[trident.All{}], 7)
		}
	}
	if refusals == 0 {
		t.Error("no restore was interrupted half-way")
	}
}

func TestBackupKeepsOutputThatASinkLacks(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		var up atomic.Bool
		out := tridenttest.NewSink[int]()
		topology, _, in := fed(upTo(5)...)
		in.To("out", hookedSink[int]{out, func(o batch.Output[int], write func() error) error {
			if o.Commit.TxID > 2 && !up.Load() {
				return errOutage
			}
			return write()
		}})
		h := start(t.Context(), t, topology, newStore(t), trident.WithBatchSize(1))
		time.Sleep(time.Minute)
		moved := newStore(t)
		restore(t, moved, backUp(t, h))
		must(t, h.Close())

		up.Store(true)
		equal(t, drain(t, topology, moved).Health().Records, 0)
		equal(t, out.Records(), upTo(5))
	})
}

func TestSinkThatIsAheadOfARestoreGoesOnWhenTold(t *testing.T) {
	topology, feed, in := fed(1)
	out, store := collect(in, "out"), newStore(t)
	backup := backUp(t, drain(t, topology, store))
	feed.Add(2)
	drain(t, topology, store)
	restore(t, store, backup)

	_, err := trident.Start(t.Context(), topology, store, quiet)
	failsWith(t, err, batch.ErrMismatch, "tine sink resume --sink out --mark 2-")
	var mark batch.Commit
	_, err = fmt.Fscanf(strings.NewReader(regexp.MustCompile(`--mark \S+`).FindString(err.Error())), "--mark %d-%x", &mark.TxID, &mark.ID)
	must(t, err)
	must(t, journal.AcceptMark(t.Context(), store.Ledger("test"), 1, "out", mark))
	drain(t, topology, store)
	feed.Add(3)
	drain(t, topology, store)
	equal(t, out.Records(), []int{1, 2, 2, 3})
}

func TestDatabaseRowOfALostHistoryIsNotAddedToAgain(t *testing.T) {
	for _, seek := range []bool{false, true} {
		bubbletest.Run(t, func(t *testing.T) {
			db, store := &database{rows: map[string]trident.Row[int]{}}, newStore(t)
			// Txid 2 has "x" in the history that is lost, and a later one in that which replaces it.
			lost, feed, in := fed(pair("a", 1))
			trident.AggregateInto(in, "db", db, ops.Sum[int]())
			h := start(t.Context(), t, lost, store)
			must(t, h.CatchUp(t.Context()))
			backup := backUp(t, h)
			feed.Add(pair("x", 5))
			must(t, errors.Join(h.CatchUp(t.Context()), h.Close()))
			if restore(t, store, backup); seek {
				must(t, state.Reposition(t.Context(), store.Ledger("test"), 1, "in", func(p map[string][]byte) (map[string][]byte, error) { return p, nil }))
			}

			topology, _, in := fed(pair("a", 1), pair("b", 1), pair("c", 1), pair("x", 5))
			trident.AggregateInto(in, "db", db, ops.Sum[int]())
			failsWith(t, start(t.Context(), t, topology, store, trident.WithBatchSize(1), trident.WithDrain()).Wait(), batch.ErrMismatch, "key x", "never delivered")
			equal(t, db.rows["x"].Value, 5)
		})
	}
}

func TestRestoreKeepsToTheMemoryOfRedis(t *testing.T) {
	topology, _, in := fed(upTo(200_000)...)
	countBySelf(in, "counts")
	store, err := redis.Open(redistest.Start(t, "--maxmemory", "4mb").LossyURL())
	must(t, err)
	_, err = state.Restore(t.Context(), store, "test", backUp(t, drain(t, topology, newStore(t))), overwrite)
	failsWith(t, err, state.ErrFull, "maxmemory")
	must(t, store.Close())
}

func TestRestoreThatIsRunAgainStillKnowsHowFarTheSourcesHadRead(t *testing.T) {
	topology, feed, in := fed(1)
	total(in)
	store := newStore(t)
	backup := backUp(t, drain(t, topology, store))
	feed.Add(2, 3)
	drain(t, topology, store)
	for _, outcome := range []error{errOutage, nil} {
		calls := 0
		_, err := state.Restore(t.Context(), store, "test", backup, state.RestoreOptions{
			Overwrite: true,
			Recall: func(positions, reached map[string][]byte) (map[string][]byte, error) {
				calls++
				equal(t, string(positions["feed"])+" of "+string(reached["feed"]), "1 of 3")
				return nil, outcome
			},
		})
		equal(t, []any{errors.Is(err, outcome), calls}, []any{true, 1})
	}
}
