package groups

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/connect/generate"
	"github.com/tine/tine/integration/internal/cuttest"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// The shop runs so many times, with so many new events each.
const runs, eventsPerRun, users = 5, 240, 12

var opening = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func userOf(n int64) string { return fmt.Sprint("u", n%users) }

func timeOf(n int64) time.Time { return opening.Add(time.Duration(n) * time.Second) }

// shop keeps every kind of state. Nothing in it depends on where batches are cut.
type shop struct {
	*trident.Topology
	notes  trident.Inbox[int64]
	tables map[string]trident.Table[int64, int64]
	lists  trident.ListTable[string, string]
	maps   trident.MapTable[string, int64, string]
}

func newShop(run int64, out *tridenttest.Sink[string]) *shop {
	s := &shop{Topology: trident.New(name), tables: map[string]trident.Table[int64, int64]{}}
	events := trident.From(s.Topology, "events", generate.Records(ops.Self[int64]).UpTo(run*eventsPerRun))
	byNumber, byUser := trident.GroupBy(events, ops.Self), trident.GroupBy(events, userOf)

	s.notes = trident.NewInbox[int64](s.Topology, "notes").Remember(24 * time.Hour)
	s.tables["noted"] = trident.PersistentAggregate(trident.GroupBy(s.notes.Events(), ops.Self), "noted", ops.Count[int64]())
	s.tables["recent"] = trident.PersistentAggregate(byNumber, "recent", ops.Count[int64]()).ExpireAfter(time.Hour)
	sums := trident.PersistentAggregate(trident.GroupBy(events, func(n int64) int64 { return n % 500 }), "sums", ops.Sum[int64]())
	s.tables["sums"] = sums
	if run > 2 { // By now it has rows to fill in from that no new event touches.
		s.tables["derived"] = trident.AggregateRows(sums, "derived", func(key, sum int64) (int64, int64) { return key % 30, sum }, ops.Sum[int64]())
	}

	s.lists = trident.NewListTable[string, string](s.Topology, "lists")
	s.maps = trident.NewMapTable[string, int64, string](s.Topology, "maps")
	trident.EachWithState(byUser, "users", func(_ context.Context, user trident.State[string, int], n int64, _ func(int)) error {
		long := fmt.Sprint(n, strings.Repeat(".", 400)) // So that each list and map takes several pages.
		list := s.lists.Of(user)
		list.Append(long)
		list.DropFirst(list.Len() - 70)
		s.maps.Of(user).Set(n*7919%1000, long)
		return nil
	}, s.lists, s.maps)

	clock := trident.EventTime(timeOf).Lag(5 * time.Second)
	windows := trident.Window(byUser, "windows", clock, ops.Tumbling(100*time.Second), trident.KeepFor(0), ops.Sum[int64]())
	rung, _ := trident.EachWithTimer(byNumber, "timers", clock,
		func(_ context.Context, s trident.TimedState[int64, int64], n int64, _ func(int64)) error {
			s.Set(n)
			s.SetTimer(timeOf(n + 300))
			return nil
		},
		func(_ context.Context, s trident.TimedState[int64, int64], emit func(int64)) error {
			n, _ := s.Get()
			s.Delete()
			emit(n)
			return nil
		})
	trident.Merge(printed("window", windows.Results), printed("timer", rung)).To("out", out)
	return s
}

func printed[T any](kind string, s trident.Stream[T]) trident.Stream[string] {
	return trident.Map(s, func(record T) string { return fmt.Sprint(kind, " ", record) })
}

// trade runs the shop, and crashes it after each run. place is asked before each where it is to run.
// The result has the rows and the output after each run.
func trade(t *testing.T, place func(run int64) (state.Store, string)) map[string]string {
	ctx, out, results := t.Context(), tridenttest.NewSink[string](), map[string]string{}
	for run := int64(1); run <= runs; run++ {
		s := newShop(run, out)
		store, topology := place(run)
		now := opening.Add(time.Duration(run) * 40 * time.Minute)
		h := start(t, s.Topology, store, trident.WithName(topology), trident.WithBatchSize(100), trident.WithClock(func() time.Time { return now }))
		for n := range 3 * run { // Most are repeats.
			must(s.notes.Append(ctx, h.Handle, fmt.Sprint("note-", n), n))(t)
		}
		check(t, h.CatchUp(ctx))

		note := func(kind string, key, value any) { results[fmt.Sprint(run, " ", kind, " ", key)] += fmt.Sprint(value) }
		for kind, table := range s.tables {
			for key, value := range rows(t, h, table) {
				note(kind, key, value)
			}
		}
		for n := range int64(users) {
			note("list", n, must(s.lists.Page(ctx, h.Handle, userOf(n), query.Entries[int64]{Limit: 100}))(t).Rows)
			note("map", n, must(s.maps.Page(ctx, h.Handle, userOf(n), query.Entries[int64]{Limit: 100}))(t).Rows)
		}
		for _, line := range out.Records() {
			note("output", line, "x")
		}
		if run%2 == 0 { // The next run then has its rows in the tables, and not in the journal.
			eventually(t, "all is folded", func() bool { return must(h.Status(ctx))(t).JournalBytes == 0 })
		}
		h.crash()
		isSound(t, store, topology)
	}
	return results
}

func TestEveryKindOfStateIsAsOnAFile(t *testing.T) {
	t.Parallel()
	file := openBolt(t)
	want := trade(t, func(int64) (state.Store, string) { return file, name })
	count := func(prefix string) (n int) {
		for key := range want {
			if strings.HasPrefix(key, prefix) {
				n++
			}
		}
		return n
	}
	for prefix, n := range map[string]int{"5 recent": 2 * eventsPerRun, "5 noted": 15, "3 derived": 30, "5 output window": 11 * users} {
		if count(prefix) != n {
			t.Errorf("on a file %q has %d rows, want %d", prefix, count(prefix), n)
		}
	}
	if count("5 output timer") < 3*eventsPerRun {
		t.Errorf("on a file only %d timers have rung", count("5 output timer"))
	}

	t.Run("across restarts", func(t *testing.T) {
		t.Parallel()
		store := open(t, redistest.Start(t), 16)
		same(t, trade(t, func(int64) (state.Store, string) { return store, name }), want)
	})
	for how, names := range map[string][runs]string{
		"across restores on a Cluster":    {name, name, name, name, name},
		"across restores under new names": {"a", "b", "c", "d", "e"},
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			var server *redistest.Server
			if strings.HasSuffix(how, "Cluster") {
				server = redistest.StartEvenCluster(t, 3).Nodes[0]
			} else {
				server = redistest.Start(t)
			}
			stores := [runs]state.Store{open(t, server, 16), open(t, server, 4), open(t, server, 1), openBolt(t), open(t, server, 16)}
			same(t, trade(t, func(run int64) (state.Store, string) {
				i := run - 1
				if i > 0 {
					backup := backUp(t, stores[i-1], names[i-1])
					failsWith(t, restore(t, cuttest.After(stores[i], 6), names[i], backup), cuttest.ErrCut, "")
					check(t, restore(t, stores[i], names[i], backup))
				}
				return stores[i], names[i]
			}), want)
		})
	}
}
