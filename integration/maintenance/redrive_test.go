package maintenance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/integration/internal/cuttest"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// faulty has a branch for each kind of step. Until it is mended, each fails on the events of odd seconds.
type faulty struct {
	*trident.Topology
	mended  *atomic.Bool
	tables  map[string]trident.Table[string, int64]
	letters trident.Table[string, trident.KeptLetter]
	sent    *sync.Map
}

func newFaulty(feed *tridenttest.Feed[event]) faulty {
	f := faulty{Topology: trident.New("test"), mended: new(atomic.Bool), tables: map[string]trident.Table[string, int64]{}, sent: new(sync.Map)}
	check := func(e event) error {
		if e.Second%2 == 1 && !f.mended.Load() {
			return trident.BadRecord(errors.New("an odd second"))
		}
		return nil
	}
	counted := ops.Count[event]()
	checked := counted
	checked.Add = nil
	checked.Init = func(e event) (int64, error) { return 1, check(e) }
	source := trident.From(f.Topology, "in", feed)
	byCustomer := func(s trident.Stream[event]) trident.Grouped[string, event] {
		return trident.GroupBy(s, func(e event) string { return e.Customer })
	}
	in := byCustomer(source)
	count := func(name string, s trident.Grouped[string, event]) {
		f.tables[name] = trident.PersistentAggregate(s, name, counted)
	}

	count("sibling", in)
	count("each", byCustomer(trident.Each(source, func(_ context.Context, e event, emit func(event)) error {
		emit(e)
		return check(e)
	})))
	count("call", byCustomer(trident.Call(source, trident.Calls{}, func(_ context.Context, e event) (event, error) { return e, check(e) })))
	f.tables["combined"] = trident.PersistentAggregate(in, "combined", checked)
	step := func(fails bool) func(context.Context, trident.State[string, int64], event, func(event)) error {
		return func(_ context.Context, s trident.State[string, int64], e event, emit func(event)) error {
			n, _ := s.Get()
			s.Set(n + 1)
			emit(e)
			if fails {
				return check(e)
			}
			return nil
		}
	}
	_, f.tables["keyed"] = trident.EachWithState(in, "keyed", step(true))
	// These three are fused, so a letter must go back to the task that owns its key.
	placed, _ := trident.EachWithState(in, "placed", step(false))
	_, f.tables["fused"] = trident.EachWithState(placed.Filter(func(p trident.Pair[string, event]) bool {
		if check(p.Value) != nil {
			panic("an odd second")
		}
		return true
	}), "fused", step(false))
	windows := trident.Window(in, "windows", clock, ops.Tumbling(time.Hour), trident.KeepForever(), checked)
	f.tables["windows"] = trident.AggregateRows(windows.Table, "windowed", func(k trident.WindowKey[string], n int64) (string, int64) { return k.Key, n },
		ops.Sum[int64]())
	source.ToFunc("out", func(_ context.Context, _ string, e event) error {
		if check(e) == nil {
			f.sent.Store(e, true)
		}
		return check(e)
	})
	f.letters = f.KeepDeadLetters()
	return f
}

func (f faulty) kept(r running) (all []trident.KeptLetter) {
	_, err := f.letters.Scan(r.t.Context(), r.Handle, func(_ string, l trident.KeptLetter) error {
		all = append(all, l)
		return nil
	})
	must(r.t, err)
	return all
}

// Each of the customers has 6 events, 3 of them at odd seconds. 7 steps fail on those.
var tenants, oddLetters = []string{"ada", "bob", "cy", "di"}, int64(4 * 3 * 7)

func (f faulty) wantAllCounted(r running) {
	r.t.Helper()
	r.caughtUp()
	for name, table := range f.tables {
		for _, customer := range tenants {
			if got := value(r, table, customer); got != 6 {
				r.t.Errorf("%s has counted %d events of %s, want 6", name, got, customer)
			}
		}
	}
	for _, e := range events(0, 9, tenants...) {
		if _, ok := f.sent.Load(e); !ok {
			r.t.Errorf("the sink lacks %v", e)
		}
	}
	equal(r.t, len(f.kept(r)), 0)
}

func TestLettersGoBackToTheirStepsAndNoOthers(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(*testing.T, faulty) running{
		"alone":                    func(t *testing.T, f faulty) running { return run(t, f.Topology, fileStore(t)) },
		"in a cluster with groups": func(t *testing.T, f faulty) running { return newSite(t).gather(t, 3, f.Topology)[1] },
	} {
		t.Run(name, func(t *testing.T) {
			feed := tridenttest.NewFeed[event]()
			f := newFaulty(feed)
			r := begin(t, f)
			feed.Add(events(0, 9, tenants...)...)
			places := func() (all []string) {
				for _, l := range f.kept(r.caughtUp()) {
					all = append(all, l.Step+" "+l.Place+" "+l.Record)
				}
				return all
			}
			first := places()
			equal(t, int64(len(first)), oddLetters)
			equal(t, succeeds[query.Redriven](t)(r.Redrive(t.Context(), query.Redrive{})).Letters, oddLetters)
			sameLines(t, places(), first) // They have failed again.

			f.mended.Store(true)
			equal(t, succeeds[query.Redriven](t)(r.Redrive(t.Context(), query.Redrive{Step: "table keyed", Key: "bob"})).Letters, 3)
			equal(t, value(r, f.tables["keyed"], "bob")-value(r, f.tables["keyed"], "ada"), 3)
			equal(t, succeeds[query.Redriven](t)(r.Redrive(t.Context(), query.Redrive{})).Letters, oddLetters-3)
			f.wantAllCounted(r)
		})
	}
}

func TestLettersAreRedrivenOnceWhereverACrashComes(t *testing.T) {
	onEachStore(t, func(t *testing.T, newStore func(*testing.T) state.Store) {
		cuts(t, func(t *testing.T, writes int) bool {
			store, f := cuttest.After(newStore(t), math.MaxInt), newFaulty(tridenttest.NewFeed(events(0, 9, tenants...)...))
			must(t, run(t, f.Topology, store.Store).Close())
			f.mended.Store(true)
			r := run(t, f.Topology, store, trident.WithBatchSize(30))
			store.CutAfter(writes)
			_, cut := r.Redrive(t.Context(), query.Redrive{})
			r.crash()
			r = run(t, f.Topology, store.Store)
			succeeds[query.Redriven](t)(r.Redrive(t.Context(), query.Redrive{}))
			f.wantAllCounted(r)
			return cut != nil
		})
	})
}

func TestALetterIsNotGivenToAStepThatMayBeAnother(t *testing.T) {
	feed, out := tridenttest.NewFeed(1, 2), tridenttest.NewSink[int]()
	old := trident.New("test")
	trident.Map(trident.From(old, "in", feed), func(n int) int { panic(n) }).To("out", out)
	letters := old.KeepDeadLetters()
	k := tridenttest.Start(t, old, trident.WithLogger(discard))
	ids := slices.Sorted(maps.Keys(tridenttest.Rows(k, letters)))

	next := trident.New("test")
	text := trident.Map(trident.Map(trident.From(next, "in", feed), func(n int) int { return 100 * n }), func(n int) string { return fmt.Sprint(n + 1) })
	trident.Map(text, func(s string) int { return len(s) }).Named("length").To("out", out)
	letters = next.KeepDeadLetters()
	must(t, k.Deploy(next))
	redrive := func(r query.Redrive, done, left int64, why string) {
		t.Helper()
		got := succeeds[query.Redriven](t)(k.Handle().Redrive(t.Context(), r))
		if got.Letters != done || got.Left != left || !strings.Contains(got.Why, why) {
			t.Errorf("%+v gives %+v", r, got)
		}
	}
	redrive(query.Redrive{}, 0, 2, "the graph has changed")
	redrive(query.Redrive{Step: "Map", Into: "length"}, 0, 2, "of type int64, and the step takes string")
	redrive(query.Redrive{Step: "Map", Into: "Map #2", IDs: []string{ids[1], ids[1], "none"}}, 1, 0, "")
	redrive(query.Redrive{Discard: true}, 1, 0, "")
	k.Commit()
	equal(t, fmt.Sprint(out.Records(), len(tridenttest.Rows(k, letters))), "[1] 0")
	_, err := k.Handle().Redrive(t.Context(), query.Redrive{Step: "Map", Into: "none"})
	failsWith(t, err, query.ErrArgument, "there is no step")
}

func TestALetterCannotReviveAWindowThatHasExpired(t *testing.T) {
	topology, feed, mended := trident.New("test"), tridenttest.NewFeed(events(0, 2, "ada")...), new(atomic.Bool)
	agg := ops.Count[event]()
	agg.Add = nil
	agg.Init = func(e event) (int64, error) {
		if e.Second == 1 && !mended.Load() {
			panic("a bug")
		}
		return 1, nil
	}
	out := tridenttest.NewSink[ops.Result[int64]]()
	in := trident.GroupBy(trident.From(topology, "in", feed), func(e event) string { return e.Customer })
	trident.Values(trident.Window(in, "windows", clock, ops.Tumbling(time.Minute), trident.KeepFor(0), agg).Results).To("out", out)
	letters := topology.KeepDeadLetters()
	k := tridenttest.Start(t, topology, trident.WithLogger(discard))
	feed.Add(events(90, 92, "ada")...)
	k.Commit()
	mended.Store(true)
	succeeds[query.Redriven](t)(k.Handle().Redrive(t.Context(), query.Redrive{}))
	k.Advance(time.Second)
	equal(t, len(out.Records()), 1)
	kept := slices.Collect(maps.Values(tridenttest.Rows(k, letters)))
	if len(kept) != 1 || !strings.Contains(kept[0].Error, "no longer kept") || kept[0].Place != "feed:2" {
		t.Errorf("the letters are %+v", kept)
	}
}

func TestLettersKeepTheirRecordsWithoutLoss(t *testing.T) {
	type address struct{ city string }
	type client struct {
		sync.Mutex
		Secret string
	}
	type order struct {
		To     *address
		Note   any
		Client *client
	}
	type line struct{ Text string }
	topology, out := trident.New("test"), tridenttest.NewSink[trident.DeadLetter]()
	in := trident.From(topology, "in", tridenttest.NewFeed("caf\xe9"))
	in.Peek(func(string) { panic(1) }).Named("text")
	trident.Map(in, func(s string) line { return line{s} }).Peek(func(line) { panic(1) }).Named("line")
	trident.Map(in, func(string) order { return order{&address{"Oslo"}, new(7), &client{Secret: "x"}} }).Peek(func(order) { panic(1) }).Named("order")
	topology.DeadLetters().To("dead", out)
	topology.KeepDeadLetters()
	k := tridenttest.Start(t, topology, trident.WithLogger(discard))

	got := map[string]batch.DeadLetter{}
	for _, letter := range out.Records() {
		var sent batch.DeadLetter
		must(t, json.Unmarshal(succeeds[[]byte](t)(json.Marshal(letter)), &sent))
		got[sent.Step] = sent
	}
	equal(t, got["text"].RecordBase64, "Y2Fm6Q==")
	equal(t, got["line"].Record, `line{Text:"caf\xe9"}`)
	if text := got["order"].Record; !strings.Contains(text, `city:"Oslo"`) || !strings.Contains(text, "7") || strings.Contains(text, "Secret") {
		t.Errorf("the order is shown as %s", text)
	}
	done := succeeds[query.Redriven](t)(k.Handle().Redrive(t.Context(), query.Redrive{}))
	equal(t, fmt.Sprint(done.Letters, done.Left), "2 1") // An order cannot be stored.
}

// checking sets each event aside in its first version. In its second it looks the customer up in a derived table.
func checking(feed *tridenttest.Feed[event], out *tridenttest.Sink[string], version int) (*trident.Topology, trident.Table[string, int64]) {
	topology := trident.New("test")
	in := trident.GroupBy(trident.From(topology, "in", feed), func(e event) string { return e.Customer })
	counts := trident.PersistentAggregate(in, "counts", ops.Count[event]())
	checked := in.Peek(func(trident.Pair[string, event]) {
		if version == 1 {
			panic("a bug")
		}
	}).Named("check")
	if version == 2 {
		doubled := trident.MapRows(counts, "doubled", func(_ string, n int64) int64 { return 2 * n })
		shown("doubled", trident.MapValues(trident.StateQuery(checked, doubled), func(f ops.Found[event, int64]) int64 { return f.Value })).To("out", out)
	}
	topology.KeepDeadLetters()
	return topology, counts
}

func TestARedriveWaitsUntilADerivedTableIsFull(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		store, feed, out := fileStore(t), tridenttest.NewFeed(event{Customer: "ada"}), tridenttest.NewSink[string]()
		topology, _ := checking(feed, out, 1)
		r := run(t, topology, store)
		succeeds[query.Status](t)(r.Pause(t.Context()))
		r.crash()
		topology, _ = checking(feed, out, 2)
		r = succeeds[running](t)(tryRun(t, topology, store))
		time.AfterFunc(time.Second, func() { _, _ = r.Resume(t.Context()) })
		succeeds[query.Redriven](t)(r.Redrive(t.Context(), query.Redrive{}))
		must(t, r.Close())
		equal(t, fmt.Sprint(out.Records()), "[ada doubled 2]")
	})
}

func TestALetterFromBeforeAMigrationStays(t *testing.T) {
	topology, counts := checking(tridenttest.NewFeed(event{Customer: "ada"}), nil, 1)
	k := tridenttest.Start(t, topology, trident.WithLogger(discard))
	trident.MigrateKeys(counts, 1, func(key string) (string, error) { return strings.ToUpper(key), nil })
	k.Restart()
	done := succeeds[query.Redriven](t)(k.Handle().Redrive(t.Context(), query.Redrive{}))
	if done.Left != 1 || !strings.Contains(done.Why, "migrated") {
		t.Errorf("the re-drive gives %+v", done)
	}
	equal(t, succeeds[query.Redriven](t)(k.Handle().Redrive(t.Context(), query.Redrive{Step: "check", Into: "check"})).Letters, 1)
}
