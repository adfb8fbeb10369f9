package trident_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

type rowChange[V any] = trident.Pair[int, ops.Change[V]]

func put[V any](key int, value V) rowChange[V] { return pair(key, ops.Upsert(value)) }

func gone[V any](key int) rowChange[V] { return pair(key, ops.Deletion[V]()) }

func fedTable[V any](changes ...rowChange[V]) (*trident.Topology, *tridenttest.Feed[rowChange[V]], trident.Table[int, V]) {
	topology, feed, in := fed(changes...)
	return topology, feed, trident.TableOf(in, "rows")
}

func oneGroup[V any](_ int, value V) (string, V) { return "all", value }

func TestASumFollowsAnOrderThatIsAmendedAndCancelled(t *testing.T) {
	t.Parallel()
	topology, feed, orders := fedTable[int]()
	sums := trident.AggregateRows(orders, "sums", oneGroup, ops.Sum[int]())
	changes, values := collect(trident.Values(trident.Changes(sums)), "changes"), collect(trident.Values(sums.NewValues()), "values")
	kit := tridenttest.Start(t, topology)
	for _, batch := range [][]rowChange[int]{{put(1, 100)}, {put(1, 30)}, {put(1, 5), put(1, 30), gone[int](2)}, {gone[int](1)}} {
		feed.Add(batch...)
		kit.Commit()
	}
	equal(t, changes.Records(), []ops.Change[int]{ops.Upsert(100), {Old: 100, New: 30, HasOld: true, HasNew: true}, {Old: 30, HasOld: true}})
	equal(t, values.Records(), []int{100, 30})
	equal(t, tridenttest.Rows(kit, sums), map[string]int{})
}

func TestAFloatSumHasNoTraceOfRowsThatAreGone(t *testing.T) {
	t.Parallel()
	topology, feed, table := fedTable[float64]()
	sums := trident.AggregateRows(table, "sums", oneGroup, ops.Sum[float64]())
	kit := tridenttest.Start(t, topology)
	for key := range 2000 {
		feed.Add(put(key, 0.25))
	}
	for _, change := range []rowChange[float64]{put(-1, 1e30), put(7, 0.1), gone[float64](-1), put(7, 0.25)} {
		feed.Add(change)
		kit.Commit()
	}
	equal(t, tridenttest.Rows(kit, sums), map[string]float64{"all": 500})
}

func TestNothingIsStoredOnceAllRowsAreGone(t *testing.T) {
	t.Parallel()
	topology, feed, table := fedTable[int]()
	trident.AggregateRows(table, "sums", oneGroup, ops.Sum[int]())
	trident.TopRows(table, "top", 3, func(key, _ int) int { return key % 2 }, cmp.Compare[int])
	trident.CountDistinctRows(table, "distinct", oneGroup)
	trident.JoinRowsOn(table, table, "parents", func(key, _ int) (int, bool) { return key / 1000, true })
	for key := range 3000 {
		feed.Add(put(key, key))
	}
	for key := range 3000 {
		feed.Add(gone[int](key))
	}
	store := newStore(t)
	drain(t, topology, store, trident.WithBatchSize(700))
	catalog := succeeds[state.Catalog](t)(state.ReadCatalog(succeeds[state.Head](t)(store.Ledger("test").Head(t.Context()))))
	equal(t, len(catalog.Tables), 17)
	for _, kind := range []state.Kind{state.Values, state.Pages} {
		for _, name := range catalog.Names(kind) {
			if n := len(storedRows(t, store, kind, name)); n > 0 {
				t.Errorf("%s %s has %d rows", kind, name, n)
			}
		}
	}
}

func TestRowsThatExpireOrAreDeletedLeaveWhatIsDerived(t *testing.T) {
	t.Parallel()
	topology, feed, words := fed[string]()
	counts := countBySelf(words.Filter(func(w string) bool { return w[0] != '-' }), "counts")
	longest := trident.TopRows(counts, "top", 2, func(string, int64) trident.All { return trident.All{} }, cmp.Compare[int64])
	counts.ExpireAfter(time.Hour)
	trident.Delete(counts, trident.GroupBy(words, func(w string) string { return w[1:] }))
	kit := tridenttest.Start(t, topology)
	top := func() []trident.Pair[string, int64] {
		kit.Commit()
		return tridenttest.Rows(kit, longest)[trident.All{}]
	}
	feed.Add(strings.Fields("a a a b b c")...)
	equal(t, top(), []trident.Pair[string, int64]{{Key: "a", Value: 3}, {Key: "b", Value: 2}})
	kit.Advance(40 * time.Minute)
	feed.Add("-a", "c")
	equal(t, top(), []trident.Pair[string, int64]{{Key: "b", Value: 2}, {Key: "c", Value: 2}})
	kit.Advance(40 * time.Minute)
	equal(t, top(), []trident.Pair[string, int64]{{Key: "c", Value: 2}})
}

func TestTablesOfWindowsAndSessionsCanBeDerivedFrom(t *testing.T) {
	t.Parallel()
	topology, feed, minutes := fed[int]()
	clock := trident.EventTime(func(m int) time.Time {
		return time.Unix(1e9, 0).Truncate(time.Hour).Add(time.Duration(m) * time.Minute)
	})
	byParity := trident.GroupBy(minutes, func(m int) int { return m % 2 })
	windows := trident.Window(byParity, "windows", clock, ops.Tumbling(time.Hour), trident.KeepForever(), ops.Count[int]())
	all := trident.AggregateRows(windows.Table, "all", func(key trident.WindowKey[int], n int64) (int, int64) { return key.Key, n }, ops.Sum[int64]())
	sessions := trident.SessionWindow(byParity, "sessions", clock, time.Minute, trident.KeepForever(), ops.Count[int]())
	lengths := trident.MapRows(sessions.Table, "lengths", func(_ int, all []ops.Session[int64]) int64 { return int64(len(all)) })
	kit := tridenttest.Start(t, topology)
	for m := range 300 {
		if feed.Add(3 * m); m%70 == 0 || m == 299 {
			kit.Commit()
		}
	}
	equal(t, tridenttest.Rows(kit, all), map[int]int64{0: 150, 1: 150})
	equal(t, tridenttest.Rows(kit, lengths), map[int]int64{0: 150, 1: 150})
}

func TestARowThatAFunctionOrAnAggregatorFailsOnIsLeftOutUntilItChanges(t *testing.T) {
	t.Parallel()
	topology, feed, table := fedTable[int64]()
	inverses := trident.MapRows(table, "inverses", func(_ int, n int64) int64 { return 100 / n })
	sums := trident.AggregateRows(table, "sums", oneGroup, ops.Sum[int64]())
	roots := trident.AggregateRows(table, "roots", func(_ int, n int64) (string, float64) { return "all", math.Sqrt(float64(n)) }, ops.Min[float64]())
	letters := collect(trident.Map(topology.DeadLetters(), func(l trident.DeadLetter) string { return l.Step + ", " + l.Key + ", " + l.Record }), "letters")
	kit := tridenttest.Start(t, topology)
	commit := func(changes ...rowChange[int64]) {
		feed.Add(changes...)
		kit.Commit()
	}
	commit(put[int64](1, 4), put[int64](2, 25))
	commit(put[int64](2, 0), put[int64](3, math.MaxInt64), put[int64](4, -1))
	sameRows(t, letters.Records(), []string{"table inverses, 2, 0", "table sums, all, 9223372036854775807", "table roots, all, NaN"})
	equal(t, tridenttest.Rows(kit, inverses), map[int]int64{1: 25, 3: 0, 4: -100})
	equal(t, tridenttest.Rows(kit, sums), map[string]int64{"all": 3})

	commit(put[int64](2, 1), put[int64](3, 9), gone[int64](4))
	equal(t, tridenttest.Rows(kit, inverses), map[int]int64{1: 25, 2: 100, 3: 11})
	equal(t, tridenttest.Rows(kit, sums), map[string]int64{"all": 14})
	equal(t, tridenttest.Rows(kit, roots), map[string]float64{"all": 1})

	topology, _, table = fedTable(put[int64](7, 0))
	trident.MapRows(table, "inverses", func(_ int, n int64) int64 { return 100 / n })
	failsWith(t, start(t.Context(), t, topology, newStore(t), trident.WithDrain()).Wait(), nil, "table inverses", "at key 7", "divide by zero")
}

func TestAGroupGivesBackWhatItGotThoughTheFunctionHasChanged(t *testing.T) {
	t.Parallel()
	topology, feed, table := fedTable[int]()
	counts := trident.AggregateRows(table, "counts", func(_, n int) (int, int) { return rand.IntN(5), n }, ops.Count[int]())
	for n := range 400 {
		feed.Add(put(n%20, n))
	}
	sum := int64(0)
	for _, n := range rows(t, drain(t, topology, newStore(t), trident.WithBatchSize(15)), counts) {
		sum += n
	}
	equal(t, sum, 20)
}

func TestMistakesWithDerivedTablesAreReported(t *testing.T) {
	t.Parallel()
	topology, _, in := fed[rowChange[int]]()
	table := trident.TableOf(in, "rows")
	trident.AggregateRows(table, "last", oneGroup, ops.Last[int]())
	trident.TopRows(table, "top", 0, func(int, int) int { return 0 }, cmp.Compare[int])
	trident.MapRows(table, "funcs", func(int, int) func() { return nil })
	trident.JoinRowsOn(table, table, "rows", nil)
	some := trident.FilterRows(table, "some", nil).ExpireAfter(time.Hour)
	trident.Delete(some, in)
	_, err := topology.Plan()
	failsWith(t, err, batch.ErrInvalid, "derived_test.go", "needs Remove or Merge", "Top needs a positive number", "func() cannot be stored",
		`a table "rows" already`, "the function of JoinRowsOn is nil", "the function of FilterRows is nil",
		"follow from those of rows: use ExpireAfter on that", "use Delete on that")
}

// summed is a table of 1,000 ones and, unless it has no name, their sum.
type summed struct {
	topology *trident.Topology
	sums     trident.Table[string, int]
}

func newSummed(feed batch.Source[rowChange[int]], base, name string, more func(summed, trident.Stream[rowChange[int]])) summed {
	s := summed{topology: trident.New("test")}
	in := trident.From(s.topology, "in", feed)
	if table := trident.TableOf(in, base); name != "" {
		s.sums = trident.AggregateRows(table, name, oneGroup, ops.Sum[int]())
	}
	if more != nil {
		more(s, in)
	}
	return s
}

func storeOfOnes(t *testing.T) (state.Store, *tridenttest.Feed[rowChange[int]]) {
	store, feed := newStore(t), tridenttest.NewFeed[rowChange[int]]()
	for key := range 1000 {
		feed.Add(put(key, 1))
	}
	drain(t, newSummed(feed, "rows", "", nil).topology, store)
	return store, feed
}

func TestNobodySeesATableThatIsHalfFilled(t *testing.T) {
	t.Parallel()
	store, feed := storeOfOnes(t)
	feed.Add(put(1000, 1))
	var changes *tridenttest.Sink[ops.Change[int]]
	var found *tridenttest.Sink[int]
	var ask trident.Query[string, int]
	s := newSummed(feed, "rows", "sums", func(s summed, in trident.Stream[rowChange[int]]) {
		changes = collect(trident.Values(trident.Changes(s.sums)), "changes")
		found = collect(trident.FoundValues(trident.StateQuery(trident.GroupBy(in, func(rowChange[int]) string { return "all" }), s.sums)), "found")
		ask = trident.NewQuery(s.topology, "sum", func(groups trident.Stream[string]) trident.Stream[int] {
			return trident.FoundValues(trident.StateQuery(trident.GroupBy(groups, ops.Self), s.sums))
		})
	})

	halfway, goOn, commits := make(chan struct{}), make(chan struct{}), 0
	h := start(t.Context(), t, s.topology, hooked{store, func(op string, write func() error) error {
		if op == "commit" {
			if commits++; commits == 5 {
				close(halfway)
				<-goOn
			}
		}
		return write()
	}}, trident.WithBatchSize(100))
	<-halfway
	ctx := t.Context()
	_, _, getErr := s.sums.Get(ctx, h, "all")
	_, pageErr := s.sums.Page(ctx, h, query.Range[string]{})
	_, scanErr := s.sums.Scan(ctx, h, func(string, int) error { return nil })
	_, queryErr := ask.Call(ctx, h, "all")
	problems := []error{getErr, pageErr, scanErr, queryErr}
	for _, err := range s.sums.Watch(ctx, h) {
		problems = append(problems, err)
		break
	}
	close(goOn)
	for _, err := range problems {
		failsWith(t, err, batch.ErrTransient, "sums", "still being filled")
	}

	must(t, h.CatchUp(ctx))
	equal(t, rows(t, h, s.sums), map[string]int{"all": 1001})
	equal(t, changes.Records(), []ops.Change[int]{ops.Upsert(1000), {Old: 1000, New: 1001, HasOld: true, HasNew: true}})
	equal(t, found.Records(), []int{1001})
}

// alterTables returns a function that takes pairs of an old and a new name. An empty new name drops the table.
func alterTables(t *testing.T, store state.Store) func(pairs ...string) error {
	return func(pairs ...string) error {
		var moves []state.Move
		for i := 0; i < len(pairs); i += 2 {
			moves = append(moves, state.Move{From: state.TableID{Kind: state.Values, Name: pairs[i]}, To: pairs[i+1]})
		}
		return journal.Alter(t.Context(), store.Ledger("test"), 1, moves...)
	}
}

func TestATableNeverTakesTheRowsOfARefilledOneTwice(t *testing.T) {
	t.Parallel()
	store, feed := storeOfOnes(t)
	alter := alterTables(t, store)
	var copied trident.Table[string, int]
	build := func(name string) *trident.Topology {
		return newSummed(feed, "rows", name, func(s summed, _ trident.Stream[rowChange[int]]) {
			growth := trident.MapValues(trident.Changes(s.sums), func(c ops.Change[int]) int { return c.New - c.Old })
			copied = trident.PersistentAggregate(growth, "copied", ops.Sum[int]())
			trident.TableOf(trident.Changes(s.sums), "mirror")
		}).topology
	}
	run := func(name string) {
		t.Helper()
		h := drain(t, build(name), store)
		equal(t, rows(t, h, copied), map[string]int{"all": 1000})
	}
	run("sums")
	must(t, alter("sums", "total"))
	run("total")

	must(t, alter("total", ""))
	for _, name := range []string{"total", "other"} {
		_, err := trident.Start(t.Context(), build(name), store, quiet)
		failsWith(t, err, batch.ErrMismatch, `changes of "total"`, "drop --table copied", "drop --table mirror")
	}
	must(t, alter("copied", "", "mirror", ""))
	run("total")
}

func TestADerivedTableIsRenamedAndDroppedWithCare(t *testing.T) {
	t.Parallel()
	store, feed := storeOfOnes(t)
	alter := alterTables(t, store)
	sink := tridenttest.NewSink[int]()
	run := func(base, name string) {
		t.Helper()
		s := newSummed(feed, base, name, func(s summed, _ trident.Stream[rowChange[int]]) { trident.Values(s.sums.NewValues()).To("out", sink) })
		equal(t, rows(t, drain(t, s.topology, store), s.sums), map[string]int{"all": 1000})
	}
	run("rows", "sums")
	must(t, alter("rows", "ones", "sums", "total"))
	run("ones", "total")
	equal(t, sink.Records(), []int{1000})

	failsWith(t, alter("ones", ""), batch.ErrInvalid, "derived from what is to be dropped", "--table total")
	_, renamed := trident.Start(t.Context(), newSummed(feed, "units", "total", nil).topology, store, quiet)
	if failsWith(t, renamed, batch.ErrMismatch, "rename --table ones"); strings.Contains(renamed.Error(), "drop --table total") {
		t.Errorf("a rename would do, but: %v", renamed)
	}
	other := newSummed(feed, "ones", "", func(_ summed, in trident.Stream[rowChange[int]]) {
		trident.AggregateRows(trident.TableOf(in, "other"), "total", oneGroup, ops.Sum[int]())
	})
	_, err := trident.Start(t.Context(), other.topology, store, quiet)
	failsWith(t, err, batch.ErrMismatch, "from ones, and the program's is derived by AggregateRows with Remove from other", "drop --table total")

	must(t, alter("total", ""))
	run("ones", "total")
	equal(t, sink.Records(), []int{1000, 1000})
}

type remittance struct {
	ID, From, To int
	Cents        int64
	Cancels      bool
}

func TestBalancesAlwaysTotalZero(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(1, 1))
	topology, feed, in := fed[remittance]()
	for range 20_000 {
		feed.Add(remittance{ID: r.IntN(3000), From: r.IntN(500), To: r.IntN(500), Cents: r.Int64N(1e6), Cancels: r.IntN(5) == 0})
	}
	transfers := trident.TableOf(trident.MapValues(trident.GroupBy(in, func(tr remittance) int { return tr.ID }), func(tr remittance) ops.Change[remittance] {
		return ops.Change[remittance]{New: tr, HasNew: !tr.Cancels}
	}), "transfers")
	credits := trident.AggregateRows(transfers, "credits", func(_ int, tr remittance) (int, int64) { return tr.To, tr.Cents }, ops.Sum[int64]())
	debits := trident.AggregateRows(transfers, "debits", func(_ int, tr remittance) (int, int64) { return tr.From, tr.Cents }, ops.Sum[int64]())
	balances := trident.MapRows(trident.FullJoinRows(credits, debits, "accounts"), "balances",
		func(_ int, j ops.Joined[int64, int64]) int64 { return j.Left - j.Right })
	totals := trident.AggregateRows(balances, "totals", oneGroup, ops.Both(ops.Sum[int64](), ops.Count[int64]()))
	delivered := collect(trident.Values(totals.NewValues()), "totals")

	options := func() []trident.Option {
		return []trident.Option{trident.WithDrain(), trident.WithBatchSize(200), trident.WithParallelism(1 + r.IntN(4))}
	}
	seen := 0
	drainThroughFaults(t, r, topology, newStore(t), options, func(h *trident.Handle) {
		total, ok, _ := totals.Get(t.Context(), h, "all")
		sum := int64(0)
		_, err := balances.Scan(t.Context(), h, func(_ int, cents int64) error {
			sum += cents
			return nil
		})
		if total.First != 0 || err == nil && sum != 0 {
			t.Errorf("the total is %d, and the balances add up to %d", total.First, sum)
		}
		if ok {
			seen++
		}
	})
	if seen == 0 || len(delivered.Records()) < 2 {
		t.Errorf("queries saw %d totals, and the sink %d", seen, len(delivered.Records()))
	}
	for _, total := range delivered.Records() {
		equal(t, total.First, 0)
	}
}

func TestTheRowsOfANewTableComeOutOnceAllAreFullAndAreNotLate(t *testing.T) {
	t.Parallel()
	store, feed := storeOfOnes(t)
	topology := trident.New("test")
	table := trident.TableOf(trident.From(topology, "in", feed), "rows")
	minutes := trident.MapRows(table, "minutes", func(key, _ int) int { return key * 7919 % 1000 })
	copies := trident.MapRows(table, "copies", func(_, n int) int { return n })
	found := collect(trident.FoundValues(trident.StateQuery(trident.Changes(minutes), copies)), "found")
	clock := trident.EventTime(func(m int) time.Time { return time.Unix(1e9, 0).Add(time.Duration(m) * time.Minute) })
	hours := trident.Window(trident.GroupAll(trident.Values(minutes.NewValues())), "hours", clock, ops.Tumbling(time.Hour), trident.KeepFor(0), ops.Count[int]())
	counted := total(trident.Map(trident.Values(hours.Results), func(r ops.Result[int64]) int { return int(r.Value) }))
	h := drain(t, topology, store, trident.WithBatchSize(100))
	equal(t, len(found.Records()), 1000)
	equal(t, rows(t, h, counted), map[trident.All]int{{}: 1000})
}

func TestAStandbyRefusesToReadADerivedTableThatTheLeaderLacks(t *testing.T) {
	t.Parallel()
	s, feed := newSite(t), tridenttest.NewFeed(put(1, 5), put(2, 6))
	old := s.join(t, newSummed(feed, "rows", "", nil).topology)
	must(t, old.CatchUp(t.Context()))
	next := newSummed(feed, "rows", "sums", nil)
	standby := s.joinAs(t, "2", next.topology, s.store)
	_, _, err := next.sums.Get(t.Context(), standby.Handle, "all")
	failsWith(t, err, batch.ErrTransient, "still being filled")

	must(t, old.Close())
	eventually(t, "the new build has filled the table", func() bool {
		sum, _, _ := next.sums.Get(t.Context(), standby.Handle, "all")
		return sum == 11
	})
}

func TestASumMayOverflowWhileARowIsBetweenItsValues(t *testing.T) {
	t.Parallel()
	topology, _, table := fedTable(put[int8](1, -10), put[int8](2, 127), put[int8](3, 5), put[int8](1, -11))
	sums := trident.AggregateRows(table, "sums", oneGroup, ops.Sum[int8]())
	equal(t, rows(t, drain(t, topology, newStore(t), trident.WithBatchSize(1)), sums), map[string]int8{"all": 121})
}

func TestLargeAndEmptyRowsAreDerivedFrom(t *testing.T) {
	t.Parallel()
	topology, feed, table := fedTable[string]()
	for key := range 40 {
		feed.Add(put(key, strings.Repeat("x", key%8<<18)))
	}
	sizes := trident.AggregateRows(table, "sizes", func(_ int, s string) (string, int) { return "all", len(s) }, ops.Sum[int]())
	equal(t, rows(t, drain(t, topology, newStore(t)), sizes), map[string]int{"all": 5 * 28 << 18})
}
