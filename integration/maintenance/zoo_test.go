package maintenance

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

type event struct {
	Customer string
	Second   int
	Units    int64
}

var (
	start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	clock = trident.EventTime(func(e event) time.Time { return start.Add(time.Duration(e.Second) * time.Second) }).Lag(5 * time.Second)
)

// events has one for each customer and second of a range. Some seconds are left out, so that sessions end.
func events(from, until int, customers ...string) (all []event) {
	for second := from; second < until; second++ {
		for _, c := range customers {
			if second%3 != 2 {
				all = append(all, event{c, second, int64(second + len(c))})
			}
		}
	}
	return all
}

// zoo is a topology with every kind of stored state. All its results go to one sink, as text that begins with the customer.
type zoo[K comparable] struct {
	*trident.Topology
	out *tridenttest.Sink[string]
	// tables has the names of all that can be erased, and rekey the migration of each that has a handle.
	tables []string
	rekey  []func(func(string) (K, error))

	sums, total trident.Table[K, int64]
	history     trident.ListTable[K, string]
}

// newZoo leaves out the joins and the like unless all is set, since their keys cannot be migrated.
func newZoo[K comparable](feed *tridenttest.Feed[event], out *tridenttest.Sink[string], key func(string) K, all bool) *zoo[K] {
	z := &zoo[K]{Topology: trident.New("test"), out: out}
	in := trident.GroupBy(trident.From(z.Topology, "in", feed), func(e event) K { return key(e.Customer) })
	units := ops.On(func(e event) int64 { return e.Units }, ops.Sum[int64]())
	keep := trident.KeepFor(time.Minute)
	var results []trident.Stream[string]
	note := func(name string, s trident.Stream[string]) {
		z.tables = append(z.tables, name)
		results = append(results, s)
	}

	z.sums = trident.PersistentAggregate(in, "sums", units).ExpireAfter(time.Hour)
	note("sums", shown("sums", z.sums.NewValues()))
	rekeyed(z, z.sums)
	z.total = trident.AggregateRows(z.sums, "total", func(_ K, sum int64) (K, int64) { return key("all"), sum }, ops.Sum[int64]())

	z.history = trident.NewListTable[K, string](z.Topology, "history").ExpireAfter(time.Hour)
	lengths, states := trident.EachWithState(in, "states", func(_ context.Context, s trident.State[K, int], e event, emit func(int)) error {
		z.history.Of(s).Append(strings.Repeat(fmt.Sprint(s.Key()), 20))
		n, _ := s.Get()
		s.Set(n + 1)
		emit(1000*n + z.history.Of(s).Len())
		return nil
	}, z.history)
	note("states", shown("states", lengths))
	rekeyed(z, states)

	for name, windows := range map[string]ops.Windows{"tumbling": ops.Tumbling(20 * time.Second), "sliding": ops.Sliding(30*time.Second, 10*time.Second)} {
		w := trident.Window(in, name, clock, windows, keep, units)
		note(name, shown(name, w.Results))
		rekeyedWindows(z, w.Table)
	}
	distinct := trident.WindowDistinct(in, "distinct", clock, ops.Tumbling(time.Minute), keep, func(e event) int64 { return e.Units })
	note("distinct", shown("distinct", distinct.Results))
	rekeyedWindows(z, distinct.Table)

	sessions := trident.SessionWindow(in, "sessions", clock, 1500*time.Millisecond, trident.KeepForever(), units)
	note("sessions", shown("sessions", sessions.Results))
	rekeyed(z, sessions.Table)

	ordered := trident.EachInOrder(in, "ordered", clock,
		func(_ context.Context, s trident.TimedState[K, int], e event, emit func(int)) error {
			if _, set := s.Timer(); !set {
				s.SetTimer(s.Time().Add(25 * time.Second))
			}
			n, _ := s.Get()
			s.Set(n + 1)
			return nil
		},
		func(_ context.Context, s trident.TimedState[K, int], emit func(int)) error {
			n, _ := s.Get()
			emit(n)
			return nil
		})
	note("ordered", shown("ordered", ordered.Results))
	rekeyed(z, ordered.Table)

	if all {
		note("seen", shown("seen", trident.Dedup(in, "seen", clock, 50*time.Second)))
		note("join", shown("join", trident.IntervalJoin(trident.By(in, clock).Outer(), trident.By(in, clock), "join", 3*time.Second, 0).Results))
		rare := in.Filter(func(p trident.Pair[K, event]) bool { return p.Value.Second%30 == 0 })
		note("streams", shown("streams", trident.JoinStreams(rare, rare, "streams", trident.KeepFor(time.Hour))))
		note("records", shown("records", trident.WindowRecords(in, "records", clock, ops.Sliding(20*time.Second, 10*time.Second), keep,
			func(_ K, _ ops.Window, all iter.Seq[event]) (int, error) { return len(slices.Collect(all)), nil }).Results))
	}
	trident.Merge(results[0], results[1:]...).To("out", out)
	return z
}

func shown[K comparable, V any](name string, s trident.Grouped[K, V]) trident.Stream[string] {
	return trident.Map(s, func(p trident.Pair[K, V]) string { return fmt.Sprint(p.Key, " ", name, " ", p.Value) })
}

func rekeyed[K comparable, V any](z *zoo[K], table trident.Table[K, V]) {
	z.rekey = append(z.rekey, func(f func(string) (K, error)) { trident.MigrateKeys(table, 1, f) })
}

func rekeyedWindows[K comparable, V any](z *zoo[K], table trident.Table[trident.WindowKey[K], V]) {
	z.rekey = append(z.rekey, func(f func(string) (K, error)) {
		trident.MigrateKeys(table, 1, func(old trident.WindowKey[string]) (trident.WindowKey[K], error) {
			key, err := f(old.Key)
			return trident.WindowKey[K]{Key: key, Window: old.Window}, err
		})
	})
}

func itself(s string) string { return s }

// tenant is a key that prints as the string that it stands for.
type tenant struct {
	Region int
	Name   string
}

func (t tenant) String() string { return t.Name }

func toTenant(s string) tenant { return tenant{len(s), s} }
