package maintenance

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/integration/internal/cuttest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

var (
	erased = []string{"gone/ada", "gone/bob"}
	others = []string{"gone", "stays/ada", "stays/ada2"}
)

// afterErasure feeds a zoo, lets a function erase from it, and returns its results from then on. Without the function, the
// erased customers have had no events before.
func afterErasure(t *testing.T, store state.Store, begin func(*zoo[string]) running, erase func(running, *zoo[string]) running) []string {
	feed, out := tridenttest.NewFeed[event](), tridenttest.NewSink[string]()
	z := newZoo(feed, out, itself, true)
	r := begin(z)
	if erase == nil {
		feed.Add(events(0, 130, others...)...)
		r.caughtUp()
	} else {
		feed.Add(events(0, 130, slices.Concat(erased, others)...)...)
		r = erase(r.caughtUp(), z).caughtUp()
	}
	before := len(out.Records())
	total := value(r, z.total, "all")
	equal(t, total, value(r, z.sums, others[0])+value(r, z.sums, others[1])+value(r, z.sums, others[2]))
	eventually(t, "the journal is folded", func() bool {
		head := succeeds[state.Head](t)(store.Ledger("test").Head(t.Context()))
		return head.Fold.Done == head.Commit.TxID
	})
	equal(t, fmt.Sprint(mentions(t, store, "gone/")), "[]")

	feed.Add(events(130, 220, append(others, erased[0])...)...)
	equal(t, value(r.caughtUp(), z.total, "all") > total, true)
	must(t, r.Close())
	undamaged(t, store)
	// Which values of a sum come out depends on the batches.
	return slices.DeleteFunc(out.Records()[before:], func(line string) bool { return strings.Contains(line, " sums ") })
}

func alone(t *testing.T, store state.Store) func(*zoo[string]) running {
	return func(z *zoo[string]) running { return run(t, z.Topology, store) }
}

func eraseKeys(t *testing.T) func(running, *zoo[string]) running {
	return func(r running, z *zoo[string]) running {
		for _, table := range z.tables {
			for _, customer := range erased {
				if done := succeeds[query.Erased](t)(trident.Erase(t.Context(), r.Handle, table, customer)); done.Rows == 0 {
					t.Errorf("erasing from %s gives %+v", table, done)
				}
			}
		}
		return r
	}
}

func TestErasedKeysAreAsIfTheyHadNeverCome(t *testing.T) {
	t.Parallel()
	store := fileStore(t)
	want := afterErasure(t, store, alone(t, store), nil)
	t.Run("by key", func(t *testing.T) {
		store := fileStore(t)
		sameLines(t, afterErasure(t, store, alone(t, store), eraseKeys(t)), want)
	})
	t.Run("by prefix, in many commits, while paused", func(t *testing.T) {
		store := fileStore(t)
		sameLines(t, afterErasure(t, store, alone(t, store), func(r running, z *zoo[string]) running {
			succeeds[query.Status](t)(r.Pause(t.Context()))
			r.crash()
			r = succeeds[running](t)(tryRun(t, z.Topology, store, trident.WithBatchSize(20), trident.WithCacheSize(4<<10)))
			for _, table := range z.tables {
				succeeds[query.Erased](t)(r.Erase(t.Context(), query.Erasure{Table: table, Key: "gone/", Prefix: true}))
			}
			succeeds[query.Status](t)(r.Resume(t.Context()))
			r.crash()
			return run(t, z.Topology, store)
		}), want)
	})
	t.Run("while stopped", func(t *testing.T) {
		store := groupedStores(t, 4)(t)
		sameLines(t, afterErasure(t, store, alone(t, store), func(r running, z *zoo[string]) running {
			r.crash()
			for _, table := range z.tables {
				equal(t, eraseStopped(t, store, query.Erasure{Table: table, Key: "gone/", Prefix: true}), table == "sums")
			}
			equal(t, fmt.Sprint(mentions(t, store, "gone/")), "[table sums timers sums table total~index]")
			return run(t, z.Topology, store)
		}), want)
	})
	t.Run("in a cluster with groups", func(t *testing.T) {
		s := newSite(t)
		follower := func(z *zoo[string]) running { return s.gather(t, 3, z.Topology)[2] }
		sameLines(t, afterErasure(t, s.store, follower, eraseKeys(t)), want)
	})
}

func TestAnErasureIsDoneWhollyOrNotAtAllWhereverACrashComes(t *testing.T) {
	onEachStore(t, func(t *testing.T, newStore func(*testing.T) state.Store) {
		cuts(t, func(t *testing.T, writes int) bool {
			store := cuttest.After(newStore(t), math.MaxInt)
			topology := trident.New("test")
			in := trident.GroupBy(trident.From(topology, "in", tridenttest.NewFeed(events(0, 40, slices.Concat(erased, others)...)...)),
				func(e event) string { return e.Customer })
			windows := trident.Window(in, "windows", clock, ops.Tumbling(10*time.Second), trident.KeepForever(), ops.Count[event]())
			rows := trident.AggregateRows(windows.Table, "rows", func(k trident.WindowKey[string], _ int64) (bool, int) {
				return strings.HasPrefix(k.Key, "gone/"), 0
			}, ops.Count[int]())
			must(t, run(t, topology, store.Store).Close())

			r := run(t, topology, store, trident.WithBatchSize(16))
			store.CutAfter(writes)
			_, err := trident.ErasePrefix(t.Context(), r.Handle, "windows", "gone/")
			r.crash()
			r = run(t, topology, store.Store)
			left := value(r, rows, true)
			equal(t, value(r, rows, false), 12)
			must(t, r.Close())
			if places := mentions(t, store, "gone/"); left == 0 && len(places) > 0 || left != 0 && (left != 8 || err == nil) {
				t.Errorf("after the error %v, %d rows are left, and the keys are in %q", err, left, places)
			}
			return err != nil
		})
	})
}

func TestErasedBytesLeaveTheFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "state.db")
	found := func() bool { return bytes.Contains(succeeds[[]byte](t)(os.ReadFile(path)), []byte("Lovelace")) }
	var ahead atomic.Int64
	topology := trident.New("test")
	inbox := trident.NewInbox[event](topology, "in").Keep(time.Hour)
	trident.Window(trident.GroupBy(inbox.Events(), func(e event) string { return e.Customer }), "windows", clock,
		ops.Tumbling(time.Minute), trident.KeepForever(), ops.Count[event]())
	session := func(use func(running, state.Store)) {
		store := succeeds[*bolt.Store](t)(bolt.Open(path))
		r := run(t, topology, store, trident.WithClock(func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }))
		use(r, store)
		must(t, r.Close())
		must(t, store.Close())
		_, _, err := bolt.Compact(t.Context(), path)
		must(t, err)
	}

	session(func(r running, _ state.Store) {
		succeeds[query.Receipt](t)(inbox.Append(t.Context(), r.Handle, "Lovelace-1", event{"Lovelace", 1, 1})) // The erasure waits for it.
		equal(t, succeeds[query.Erased](t)(trident.Erase(t.Context(), r.Handle, "windows", "Lovelace")).Rows, 1)
	})
	equal(t, found(), true) // The inbox keeps the event.
	ahead.Store(int64(time.Hour))
	session(func(r running, store state.Store) {
		eventually(t, "the event is swept", func() bool {
			page, err := store.Ledger("test").Scan(t.Context(), state.TableID{Kind: state.Events, Name: "in"}, nil, 100)
			return err == nil && !bytes.Contains(page.Rows, []byte("Lovelace"))
		})
		posted := succeeds[query.Posted](t)(inbox.AppendAll(t.Context(), r.Handle, []trident.Pair[string, event]{{Key: "Lovelace-1"}}))
		equal(t, posted.Repeated, 1) // Its id is still remembered.
	})
	equal(t, found(), false)
}

func TestKeysAreNamedAsTextOrByType(t *testing.T) {
	type meter struct {
		Tenant tenant
		ID     [2]byte
		On     bool
	}
	keys := []meter{{tenant{1, "ab"}, [2]byte{1, 2}, true}, {tenant{1, "abc"}, [2]byte{1, 2}, true}, {tenant{12, "ab"}, [2]byte{}, false}}
	for text, want := range map[query.Erasure]string{
		{Key: `{"Tenant":{"Region":1,"Name":"ab"},"ID":"AQI=","On":true}`}:  "1",
		{Key: `{"on":true,"id":[1,2],"tenant":{"name":"abc","region":1}}`}:  "1",
		{Key: `{"Tenant":{"Region":12,"Name":"ab"},"ID":"0000","On":true}`}: "0",
		{Key: `{"Tenant":{"Region":1}}`, Prefix: true}:                      "2",
		{Key: `{"Tenant":{"Region":1,"Name":"ab"}}`, Prefix: true}:          "1",
		{Key: `{"Tenant":{"Region":1}}`}:                                    "lacks a field",
		{Key: `{"On":true}`, Prefix: true}:                                  "left out before",
		{Key: `{"Tenant":{"Zone":1}}`, Prefix: true}:                        `no field "Zone"`,
		{Key: `{"Tenant":{"Region":1,"Name":null}}`, Prefix: true}:          "is no string",
		{Key: `{}`, Prefix: true}:                                           "empty prefix",
		{Key: `null`, Prefix: true}:                                         "empty prefix",
		{Key: ``, Prefix: true}:                                             "empty prefix",
		{Key: `ab`, Prefix: true}:                                           "start of a string",
		{Table: "big", Key: "1"}:                                            "erase the rows there",
		{Table: "none", Key: "1"}:                                           `the topology has ["big" "counts"]`,
	} {
		topology := trident.New("test")
		counts := trident.PersistentAggregate(trident.GroupBy(trident.From(topology, "in", tridenttest.NewFeed(keys...)), ops.Self[meter]),
			"counts", ops.Count[meter]())
		trident.FilterRows(counts, "big", func(meter, int64) bool { return true })
		k := tridenttest.Start(t, topology, trident.WithLogger(discard))
		if text.Table == "" {
			text.Table = "counts"
		}
		done, err := k.Handle().Erase(t.Context(), text)
		if got := fmt.Sprint(done.Rows); err == nil && got != want || err != nil && (len(want) == 1 || !strings.Contains(err.Error(), want)) {
			t.Errorf("%+v gives %s and %v, want %s", text, got, err, want)
		}
		equal(t, int64(len(tridenttest.Rows(k, counts))), 3-done.Rows)

		_, err = trident.Erase(t.Context(), k.Handle(), "counts", "ab")
		failsWith(t, err, query.ErrArgument, "this is a string")
		succeeds[query.Erased](t)(trident.ErasePrefix(t.Context(), k.Handle(), "counts", struct{ Region int }{1}))
		succeeds[query.Erased](t)(trident.Erase(t.Context(), k.Handle(), "counts", keys[2]))
		equal(t, len(tridenttest.Rows(k, counts)), 0)
	}
}

func TestAnErasedSessionNoLongerHoldsLaterStepsBack(t *testing.T) {
	topology, feed := trident.New("test"), tridenttest.NewFeed(events(0, 2, "open")...)
	in := trident.GroupBy(trident.From(topology, "in", feed), func(e event) string { return e.Customer })
	sessions := trident.SessionWindow(in, "sessions", clock, time.Hour, trident.KeepFor(0), ops.Count[event]())
	byStart := trident.EventTime(func(r ops.Result[int64]) time.Time { return r.Window.Start })
	out := tridenttest.NewSink[trident.Pair[string, ops.Result[int64]]]()
	trident.Window(sessions.Results, "minutes", byStart, ops.Tumbling(time.Minute), trident.KeepFor(0), ops.Count[ops.Result[int64]]()).Results.To("out", out)
	k := tridenttest.Start(t, topology, trident.WithLogger(discard))
	feed.Add(event{"brief", 100, 1}, event{"next", 190, 1})
	for second := 200; second < 6000; second += 1000 {
		feed.Add(event{"open", second, 1})
	}
	k.Commit()
	equal(t, len(out.Records()), 0)
	succeeds[query.Erased](t)(trident.Erase(t.Context(), k.Handle(), "sessions", "open"))
	feed.Add(event{"later", 5300, 1})
	k.Commit()
	equal(t, len(out.Records()), 1)
}

func TestOneOfSomeSlidingWindowsCannotBeErased(t *testing.T) {
	z := newZoo(tridenttest.NewFeed(events(0, 30, "ada")...), tridenttest.NewSink[string](), itself, true)
	r := run(t, z.Topology, fileStore(t))
	key := trident.WindowKey[string]{Key: "ada", Window: ops.Window{Start: start, End: start.Add(20 * time.Second)}}
	for _, table := range []string{"sliding", "records"} {
		_, err := trident.Erase(t.Context(), r.Handle, table, key)
		failsWith(t, err, query.ErrArgument, "leave the window out")
	}
	equal(t, succeeds[query.Erased](t)(trident.Erase(t.Context(), r.Handle, "tumbling", key)).Rows, 1)
}

// large has a list of over 8 MiB for the key ada, which the event of second 1 empties.
func large(feed *tridenttest.Feed[event]) (*trident.Topology, trident.Table[string, int]) {
	return largeWithStep(feed, "lengths")
}

func largeWithStep(feed *tridenttest.Feed[event], step string) (*trident.Topology, trident.Table[string, int]) {
	topology := trident.New("test")
	list := trident.NewListTable[string, string](topology, "list")
	in := trident.GroupBy(trident.From(topology, "in", feed), func(e event) string { return e.Customer })
	_, lengths := trident.EachWithState(in, step, func(_ context.Context, s trident.State[string, int], e event, _ func(int)) error {
		for i := 0; e.Second == 0 && i < 12_000; i++ {
			list.Of(s).Append(strings.Repeat("ada ", 250))
		}
		if e.Second == 1 {
			list.Of(s).Clear()
		}
		s.Set(list.Of(s).Len())
		return nil
	}, list)
	return topology, lengths
}

func TestALargeListIsErasedOverSeveralCommits(t *testing.T) {
	store := fileStore(t)
	topology, _ := large(tridenttest.NewFeed(event{Customer: "ada"}))
	r := run(t, topology, store, trident.WithBatchSize(2000))
	done := succeeds[query.Erased](t)(trident.Erase(t.Context(), r.Handle, "lengths", "ada"))
	must(t, r.Close())
	if places := mentions(t, store, "ada"); done.Rows != 2 || done.TxID < 5 || len(places) > 0 {
		t.Errorf("the erasure gives %+v, and leaves the key in %q", done, places)
	}
}

func TestAFailedBatchThatHasEmptiedALargeListLeavesItWhole(t *testing.T) {
	feed := tridenttest.NewFeed(event{Customer: "ada"})
	topology, lengths := large(feed)
	k := tridenttest.Start(t, topology, trident.WithLogger(discard))
	must(t, k.Handle().Close()) // That folds the pages, so the cache has none.
	k.Restart()
	k.FailCommit()
	feed.Add(event{Customer: "ada", Second: 1})
	k.Commit()
	equal(t, tridenttest.Rows(k, lengths)["ada"], 0)
}
