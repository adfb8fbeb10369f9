package maintenance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/integration/internal/cuttest"
	"github.com/tine/tine/internal/maintenance"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestMigratedKeysGoOnAsIfTheyHadAlwaysBeenSo(t *testing.T) {
	onEachStore(t, func(t *testing.T, newStore func(*testing.T) state.Store) {
		results := func(migrates bool) []string {
			store, feed, out := newStore(t), tridenttest.NewFeed(events(0, 130, others...)...), tridenttest.NewSink[string]()
			z := newZoo(feed, out, toTenant, false)
			if !migrates {
				run(t, z.Topology, store).crash()
			} else {
				run(t, newZoo(feed, out, itself, false).Topology, store).crash()
				for _, rekey := range z.rekey {
					rekey(func(old string) (tenant, error) { return toTenant(old), nil })
				}
			}
			r := run(t, z.Topology, store)
			undamaged(t, store)
			feed.Add(events(130, 220, others...)...)
			total := value(r.caughtUp(), z.total, toTenant("all"))
			must(t, r.Close())
			undamaged(t, store)
			return append(slices.DeleteFunc(out.Records(), func(line string) bool { return strings.Contains(line, " sums ") }), fmt.Sprint(total))
		}
		sameLines(t, results(true), results(false))
	})
}

// bills keeps cents in its first version, and tenths of them in its second, which is of the same type. So only the
// version tells whether a value has been migrated.
type bills struct {
	*trident.Topology
	sums, doubled trident.Table[string, int64]
	calls         *atomic.Int64
}

func newBills(feed *tridenttest.Feed[event], version int) bills {
	b := bills{Topology: trident.New("test"), calls: new(atomic.Int64)}
	scale := []int64{1: 1, 2: 10}[version]
	in := trident.GroupBy(trident.From(b.Topology, "in", feed), func(e event) string { return e.Customer })
	b.sums = trident.PersistentAggregate(in, "sums", ops.On(func(e event) int64 { return scale * e.Units }, ops.Sum[int64]()))
	b.doubled = trident.MapRows(b.sums, "doubled", func(_ string, sum int64) int64 { return 2 * sum })
	if version == 2 {
		trident.MigrateValues(b.sums, 1, func(_ string, cents int64) (int64, error) {
			b.calls.Add(1)
			return 10 * cents, nil
		})
	}
	return b
}

func customers(n int) (all []event) {
	for i := range n {
		all = append(all, event{fmt.Sprint("customer ", i), 0, 1})
	}
	return all
}

func (b bills) want(r running, rows int, each int64) {
	r.t.Helper()
	for table, want := range map[*trident.Table[string, int64]]int64{&b.sums: each, &b.doubled: 2 * each} {
		right := 0
		_, err := table.Scan(r.t.Context(), r.Handle, func(_ string, sum int64) error {
			if sum == want {
				right++
			}
			return nil
		})
		must(r.t, err)
		equal(r.t, right, rows)
	}
}

func TestAMigrationRunsOnceWhereverACrashComes(t *testing.T) {
	onEachStore(t, func(t *testing.T, newStore func(*testing.T) state.Store) {
		cuts(t, func(t *testing.T, writes int) bool {
			store, feed := cuttest.After(newStore(t), math.MaxInt), tridenttest.NewFeed(customers(50)...)
			run(t, newBills(feed, 1).Topology, store.Store).crash()
			store.CutAfter(writes)
			r, cut := tryRun(t, newBills(feed, 2).Topology, store)
			if cut == nil {
				r.crash()
			}

			old := newBills(feed, 1)
			if r, err := tryRun(t, old.Topology, store.Store); err != nil {
				failsWith(t, err, batch.ErrMismatch, "has been migrated to version 2")
			} else {
				old.want(r.caughtUp(), 50, 1)
				r.crash()
				scratch := state.TableID{Kind: state.Values, Name: "sums~migrating"}
				equal(t, len(succeeds[state.Page](t)(store.Ledger("test").Scan(t.Context(), scratch, nil, 1)).Rows), 0)
			}
			feed.Add(customers(50)...)
			b := newBills(feed, 2)
			b.want(run(t, b.Topology, store.Store), 50, 20)
			undamaged(t, store.Store)
			return cut != nil
		})
	})
}

func TestAMigrationLeavesWaitingOutputAndBackupsRight(t *testing.T) {
	store, feed := fileStore(t), tridenttest.NewFeed(customers(3)...)
	var down atomic.Bool
	var delivered atomic.Int64
	build := func(version int) bills {
		b := newBills(feed, version)
		b.sums.NewValues().ToFunc("out", func(context.Context, string, trident.Pair[string, int64]) error {
			if down.Load() {
				return trident.Transient(errors.New("it is down"))
			}
			delivered.Add(1)
			return nil
		})
		return b
	}
	down.Store(true)
	old := build(1)
	r := succeeds[running](t)(tryRun(t, old.Topology, store))
	must(t, r.Await(t.Context(), 1))
	r.crash()

	b := build(2)
	r = succeeds[running](t)(tryRun(t, b.Topology, store))
	var backup bytes.Buffer
	succeeds[state.BackupInfo](t)(r.Backup(t.Context(), &backup))
	r.crash()
	store = fileStore(t)
	succeeds[state.BackupInfo](t)(state.Restore(t.Context(), store, "test", bytes.NewReader(backup.Bytes()), state.RestoreOptions{}))
	down.Store(false)
	b.want(run(t, b.Topology, store), 3, 10)
	equal(t, delivered.Load(), 3)
	equal(t, b.calls.Load(), 3)
}

func TestNoQuerySeesAMixtureInARollingUpdate(t *testing.T) {
	t.Parallel()
	const rows = 3000
	s, feed := newSite(t), tridenttest.NewFeed(customers(rows)...)
	old, b := newBills(feed, 1), newBills(feed, 2)
	workers := s.gather(t, 2, old.Topology)
	workers[0].caughtUp()

	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	read := func(r running, b bills, want int64) {
		readers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				key := fmt.Sprint("customer ", n%rows)
				if sum, _, err := b.sums.Get(ctx, r.Handle, key); err == nil && sum != want {
					t.Errorf("a program that keeps %d for a cent has read %d", want, sum)
				}
				if sum, _, err := b.doubled.Get(ctx, r.Handle, key); err == nil && sum != 2*want {
					t.Errorf("a program that keeps %d for a cent has read %d as its double", want, sum)
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	var next running
	for _, w := range workers {
		read(w, old, 1)
	}
	for _, w := range workers {
		next = s.join(t, b.Topology, "2")
		read(next, b, 10)
		must(t, w.Close())
	}
	awaitActive(t, next, 2)
	b.want(next.caughtUp(), rows, 10)
	stop()
	readers.Wait()
	feed.Add(customers(rows)...)
	b.want(next.caughtUp(), rows, 20)
	equal(t, b.calls.Load(), rows)
}

func TestAStandbyDoesNotReadTheListsOfAnotherVersion(t *testing.T) {
	t.Parallel()
	s, feed := newSite(t), tridenttest.NewFeed(customers(1)...)
	build := func() (*trident.Topology, trident.ListTable[string, int64]) {
		topology := trident.New("test")
		units := trident.NewListTable[string, int64](topology, "units")
		in := trident.GroupBy(trident.From(topology, "in", feed), func(e event) string { return e.Customer })
		trident.EachWithState(in, "states", func(_ context.Context, s trident.State[string, int], e event, _ func(int)) error {
			units.Of(s).Append(e.Units)
			return nil
		}, units)
		return topology, units
	}
	old, _ := build()
	s.gather(t, 2, old)[0].caughtUp()

	next, units := build()
	trident.MigrateValues(units, 1, func(_ string, cents int64) (int64, error) { return 10 * cents, nil })
	_, err := units.Page(t.Context(), s.join(t, next, "2").Handle, "customer 0", query.Entries[int64]{})
	failsWith(t, err, batch.ErrTransient, "is of another version")
}

type money struct {
	Cents    int64
	Currency string
}

func TestValuesOfWindowsAndMapsAreMigrated(t *testing.T) {
	feed := tridenttest.NewFeed(events(0, 40, "ada")...)
	build := func(t *trident.Topology) trident.Grouped[string, event] {
		return trident.GroupBy(trident.From(t, "in", feed), func(e event) string { return e.Customer })
	}
	old := trident.New("test")
	in := build(old)
	trident.Window(in, "windows", clock, ops.Sliding(20*time.Second, 10*time.Second), trident.KeepForever(), ops.Count[event]())
	entries := trident.NewMapTable[string, int, int64](old, "entries")
	trident.EachWithState(in, "states", func(_ context.Context, s trident.State[string, int], e event, _ func(int)) error {
		for i := range 100 {
			entries.Of(s).Set(100*e.Second+i, 7)
		}
		return nil
	}, entries)
	k := tridenttest.Start(t, old, trident.WithLogger(discard))

	next := trident.New("test")
	in = build(next)
	add := func(a, b money) (money, error) { return money{a.Cents + b.Cents, "EUR"}, nil }
	w := trident.Window(in, "windows", clock, ops.Sliding(20*time.Second, 10*time.Second), trident.KeepForever(),
		ops.Aggregator[event, money]{Init: func(event) (money, error) { return money{1, "EUR"}, nil }, Merge: add})
	results, sums := tridenttest.NewSink[ops.Result[money]](), tridenttest.NewSink[money]()
	trident.Values(w.Results).To("results", results)
	prices := trident.NewMapTable[string, int, money](next, "entries")
	all, _ := trident.EachWithState(in, "states", func(_ context.Context, s trident.State[string, int], _ event, emit func(money)) error {
		var sum money
		for _, price := range prices.Of(s).All() {
			sum = money{sum.Cents + price.Cents, price.Currency}
		}
		emit(sum)
		return nil
	}, prices)
	trident.Values(all).To("sums", sums)
	failsWith(t, k.Deploy(next), batch.ErrMismatch, "add a migration")

	trident.MigrateValues(w.Table, 1, func(_ trident.WindowKey[string], n int64) (money, error) { return money{n, "EUR"}, nil })
	trident.MigrateValues(prices, 1, func(_ string, n int64) (money, error) { return money{n, "EUR"}, nil })
	feed.Add(event{"ada", 2, 1})
	must(t, k.Deploy(next))
	equal(t, fmt.Sprint(sums.Records()), "[{18900 EUR}]")
	revision := results.Records()[0]
	equal(t, fmt.Sprint(revision.Value, revision.Replaces[0].Value), "{8 EUR} {7 EUR}")
}

func TestAMigrationThatCannotBeDoneChangesNothing(t *testing.T) {
	feed := tridenttest.NewFeed(customers(20)...)
	old := newBills(feed, 1)
	k := tridenttest.Start(t, old.Topology, trident.WithLogger(discard))
	for want, change := range map[string]func(bills){
		`failed at key "customer 7": no price`: func(b bills) {
			trident.MigrateValues(b.sums, 1, func(key string, n int64) (int64, error) {
				if key == "customer 7" {
					return 0, errors.New("no price")
				}
				return n + 1, nil
			})
		},
		"out of range": func(b bills) {
			trident.MigrateKeys(b.sums, 1, func(key string) (string, error) { return key[:100], nil })
		},
		`gives two keys the new key "customer 1"`: func(b bills) {
			trident.MigrateKeys(b.sums, 1, func(key string) (string, error) { return key[:10], nil })
		},
		"has values of type int64, and its migration takes string": func(b bills) {
			trident.MigrateValues(b.sums, 1, func(string, string) (int64, error) { return 0, nil })
		},
		"add a migration from version 1": func(b bills) {
			trident.MigrateValues(b.sums, 2, func(string, int64) (int64, error) { return 0, nil })
		},
	} {
		b := newBills(feed, 1)
		change(b)
		failsWith(t, k.Deploy(b.Topology), batch.ErrMismatch, want)
		must(t, k.Deploy(old.Topology))
		old.want(running{Handle: k.Handle(), t: t}, 20, 1)
	}

	must(t, k.Deploy(newBills(feed, 2).Topology))
	failsWith(t, k.Deploy(old.Topology), batch.ErrMismatch, "call SetVersion")
	trident.SetVersion(old.sums, 2)
	must(t, k.Deploy(old.Topology))
	equal(t, succeeds[query.Erased](t)(trident.Erase(t.Context(), k.Handle(), "sums", "customer 1")).Rows, 1)
	old.want(running{Handle: k.Handle(), t: t}, 19, 10)
}

// Its rows may be those that the other process has written since.
func TestAMigrationThatIsTakenOverDoesNotBlameItsRows(t *testing.T) {
	store, feed := fileStore(t), tridenttest.NewFeed(customers(1)...)
	run(t, newBills(feed, 1).Topology, store).crash()
	b := newBills(feed, 1)
	trident.MigrateValues(b.sums, 1, func(string, int64) (int64, error) {
		_, err := store.Ledger("test").Fence(t.Context(), 99)
		return 0, errors.Join(err, errors.New("these are not cents"))
	})
	_, err := tryRun(t, b.Topology, store)
	failsWith(t, err, batch.ErrFenced, "another process has taken over")
}

func TestErrorsOfAKeyMigrationNameOnlyItsTable(t *testing.T) {
	feed := tridenttest.NewFeed(customers(20)...)
	old := visits(feed, itself, nil)
	k := tridenttest.Start(t, old, trident.WithLogger(discard))
	for want, rekey := range map[string]func(string) (tenant, error){
		`the migration of table "visits" gives two keys`: func(string) (tenant, error) { return tenant{}, nil },
		`the migration of table "visits" failed at key`:  func(string) (tenant, error) { return tenant{}, errors.New("no tenant") },
	} {
		failsWith(t, k.Deploy(visits(feed, toTenant, rekey)), batch.ErrMismatch, want)
	}

	must(t, k.Deploy(visits(feed, toTenant, func(key string) (tenant, error) { return toTenant(key), nil })))
	err := k.Deploy(old)
	failsWith(t, err, batch.ErrMismatch, `table "visits" has been migrated to version 2`)
	if strings.Contains(err.Error(), "history") || strings.Contains(err.Error(), "drop") {
		t.Errorf("the old program says more than that: %v", err)
	}
}

// visits has a list that is kept with its table, and whose name sorts first. rekey may be nil.
func visits[K comparable](feed *tridenttest.Feed[event], key func(string) K, rekey func(string) (K, error)) *trident.Topology {
	t := trident.New("test")
	in := trident.GroupBy(trident.From(t, "in", feed), func(e event) K { return key(e.Customer) })
	history := trident.NewListTable[K, int64](t, "history").ExpireAfter(time.Hour)
	_, table := trident.EachWithState(in, "visits", func(_ context.Context, s trident.State[K, int], e event, _ func(int)) error {
		history.Of(s).Append(e.Units)
		s.Set(history.Of(s).Len())
		return nil
	}, history)
	if rekey != nil {
		trident.MigrateKeys(table, 1, rekey)
	}
	return t
}

func TestAnEarlierMigrationCannotSkipALaterOne(t *testing.T) {
	b := newBills(tridenttest.NewFeed[event](), 1)
	trident.MigrateKeys(b.sums, 1, func(key string) (string, error) { return key, nil })
	trident.MigrateValues(b.sums, 2, func(_ string, n int64) (int64, error) { return 10 * n, nil })
	_, err := b.Plan()
	failsWith(t, err, batch.ErrInvalid, "from version 1 leaves out what that from version 2")
}

func eraseStopped(t *testing.T, store state.Store, keys query.Erasure) (waits bool) {
	erasure := succeeds[maintenance.Erasure](t)(maintenance.ParseErasure(catalogOf(t, store), keys))
	_, waits, err := maintenance.EraseStopped(t.Context(), store.Ledger("test"), erasure)
	must(t, err)
	return waits
}

func TestAnErasureThatWaitsComesBeforeAMigration(t *testing.T) {
	store, feed := fileStore(t), tridenttest.NewFeed(customers(2)...)
	old, b := newBills(feed, 1), newBills(feed, 2)
	run(t, old.Topology, store).crash()
	equal(t, eraseStopped(t, store, query.Erasure{Table: "sums", Key: "customer 0"}), true)
	before := headOf(t, store).Epoch
	_, err := tryRun(t, b.Topology, store)
	failsWith(t, err, batch.ErrMismatch, "first run the old program")
	equal(t, headOf(t, store).Epoch, before) // So an old program that was running would go on.
	run(t, old.Topology, store).crash()
	b.want(run(t, b.Topology, store), 1, 10)
}

func TestAnErasureReachesTheCopiesOfAFailedMigration(t *testing.T) {
	store, feed := fileStore(t), tridenttest.NewFeed(customers(2)...)
	build := func() (*trident.Topology, [2]trident.Table[string, int64]) {
		topology := trident.New("test")
		in := trident.GroupBy(trident.From(topology, "in", feed), func(e event) string { return e.Customer })
		return topology, [...]trident.Table[string, int64]{trident.PersistentAggregate(in, "a", ops.Count[event]()), trident.PersistentAggregate(in, "b", ops.Count[event]())}
	}
	topology, tables := build()
	run(t, topology, store).crash()
	trident.MigrateValues(tables[0], 1, func(_ string, n int64) (int64, error) { return n, nil })
	trident.MigrateValues(tables[1], 1, func(string, int64) (int64, error) { return 0, errors.New("a bug") })
	_, err := tryRun(t, topology, store)
	failsWith(t, err, batch.ErrMismatch, "a bug")
	copied := func() bool {
		page := succeeds[state.Page](t)(store.Ledger("test").Scan(t.Context(), state.TableID{Kind: state.Values, Name: "a~migrating"}, nil, 10))
		return bytes.Contains(page.Rows, []byte("customer 0"))
	}
	equal(t, copied(), true)
	eraseStopped(t, store, query.Erasure{Table: "a", Key: "customer 0"})
	equal(t, copied(), false)
}
