package trident_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// hoarder puts each hit in its key's map, by N, and in its list.
type hoarder struct {
	topology *trident.Topology
	feed     *tridenttest.Feed[hit]
	in       trident.Grouped[string, hit]
	maps     trident.MapTable[string, int, int64]
	lists    trident.ListTable[string, int]
	counts   trident.Table[string, int]
}

func newHoarder() hoarder {
	topology, feed, in := fed[hit]()
	h := hoarder{topology: topology, feed: feed, in: byKey(in)}
	h.maps = trident.NewMapTable[string, int, int64](topology, "maps")
	h.lists = trident.NewListTable[string, int](topology, "lists")
	kept := h.in.Filter(func(p trident.Pair[string, hit]) bool { return p.Value.N >= 0 })
	_, h.counts = trident.EachWithState(kept, "counts", func(_ context.Context, s trident.State[string, int], r hit, _ func(int)) error {
		h.maps.Of(s).Set(r.N, r.At)
		h.lists.Of(s).Append(r.N)
		s.Set(h.maps.Of(s).Len())
		return nil
	}, h.maps, h.lists)
	return h
}

// numbered returns hits whose N and time count from one number up to another.
func numbered(key string, from, until int) (all []hit) {
	for n := from; n < until; n++ {
		all = append(all, hit{key, int64(n), n})
	}
	return all
}

// has checks how many entries a key's map and list have.
func (h hoarder) has(t *testing.T, running *trident.Handle, key string, inMap, inList int64) {
	t.Helper()
	entries := succeeds[query.EntryPage[int, int64]](t)(h.maps.Page(t.Context(), running, key, query.Entries[int]{}))
	elements := succeeds[query.EntryPage[int64, int]](t)(h.lists.Page(t.Context(), running, key, query.Entries[int64]{}))
	equal(t, [2]int64{entries.Len, elements.Len}, [2]int64{inMap, inList})
}

func TestEntriesExpireOneByOne(t *testing.T) {
	h := newHoarder()
	h.maps.ExpireAfter(time.Hour)
	h.lists.ExpireAfter(time.Hour)
	k := tridenttest.Start(t, h.topology)
	h.feed.Add(numbered("a", 0, 1000)...)
	k.Commit()
	k.Advance(40 * time.Minute)
	h.feed.Add(numbered("a", 900, 1100)...) // That renews a hundred entries of the map.
	k.Restart()
	h.has(t, k.Handle(), "a", 1100, 1200)

	k.Advance(30 * time.Minute)
	h.has(t, k.Handle(), "a", 200, 200)
	k.FailCommit()
	k.Advance(40 * time.Minute)
	h.has(t, k.Handle(), "a", 0, 0)
}

func TestExpiredEntriesLeaveNothingInTheStore(t *testing.T) {
	h, store := newHoarder(), newStore(t)
	h.maps.ExpireAfter(time.Millisecond)
	h.feed.Add(numbered("a", 0, 1000)...)
	running := start(t.Context(), t, h.topology, store)
	must(t, running.Await(t.Context(), 2))
	must(t, running.CatchUp(t.Context()))
	must(t, running.Close())
	for _, table := range []string{"maps", "maps~expiry"} {
		equal(t, stored(t, store, table)+len(storedRows(t, store, state.Pages, table)), 0)
	}
}

func TestAKeyThatIsDeletedOrExpiresLosesItsCollections(t *testing.T) {
	h := newHoarder()
	trident.Delete(h.counts, h.in.Filter(func(p trident.Pair[string, hit]) bool { return p.Value.N < 0 }))
	h.counts.ExpireAfter(time.Hour)
	k := tridenttest.Start(t, h.topology)
	h.feed.Add(numbered("a", 0, 500)...)
	h.feed.Add(numbered("b", 0, 500)...)
	k.Commit()
	k.Advance(40 * time.Minute)
	h.feed.Add(numbered("a", -1, 3)...)
	k.Commit()
	h.has(t, k.Handle(), "a", 3, 3)
	h.has(t, k.Handle(), "b", 500, 500)
	k.Advance(40 * time.Minute)
	h.has(t, k.Handle(), "a", 3, 3)
	h.has(t, k.Handle(), "b", 0, 0)
}

func TestTimersUseCollections(t *testing.T) {
	topology, feed, in := fed[hit]()
	queues := trident.NewListTable[string, int](topology, "queues")
	type keyState = trident.TimedState[string, int]
	released, _ := trident.EachWithTimer(byKey(in), "throttle", trident.ProcessingTime[hit](),
		func(_ context.Context, s keyState, r hit, _ func(int)) error {
			queues.Of(s).Append(r.N)
			s.SetTimer(s.Time().Add(time.Minute))
			return nil
		},
		func(_ context.Context, s keyState, emit func(int)) error {
			if n, ok := queues.Of(s).PopFirst(); ok {
				emit(n)
				s.SetTimer(s.Time().Add(time.Minute))
			}
			return nil
		}, queues)
	sink := collect(trident.Values(released), "out")
	k := tridenttest.Start(t, topology)
	feed.Add(numbered("a", 0, 500)...)
	k.Commit()
	k.Advance(time.Minute)
	k.FailCommit()
	k.Advance(2 * time.Minute)
	has(t, sink, 0, 1, 2)
}

func TestPagesOfEntriesInQueriesAndFromABackup(t *testing.T) {
	h, store := newHoarder(), newStore(t)
	between := trident.NewQuery(h.topology, "between", func(key trident.Stream[string]) trident.Stream[query.EntryPage[int, int64]] {
		asked := trident.MapValues(trident.GroupBy(key, ops.Self), func(string) query.Entries[int] {
			return query.Entries[int]{Since: new(700), Until: new(702), Backward: true}
		})
		return trident.Values(trident.PageQuery(asked, h.maps))
	})
	h.feed.Add(numbered("a", 0, 3000)...)
	var backup bytes.Buffer
	succeeds[state.BackupInfo](t)(drain(t, h.topology, store).Backup(t.Context(), &backup))
	restored := newStore(t)
	_, err := state.Restore(t.Context(), restored, "test", bytes.NewReader(backup.Bytes()), state.RestoreOptions{})
	must(t, err)

	h.feed.Add(numbered("a", 2999, 3001)...)
	running := drain(t, h.topology, restored, trident.WithParallelism(5))
	h.has(t, running, "a", 3001, 3002)
	reply, err := between.CallOne(t.Context(), running, "a")
	must(t, err)
	equal(t, reply.Result.Rows, []trident.Pair[int, int64]{{Key: 701, Value: 701}, {Key: 700, Value: 700}})
	value, ok, err := h.maps.Get(t.Context(), running, "a", 1234)
	equal(t, fmt.Sprint(value, ok, err), "1234 true <nil>")
}

func TestMistakesWithCollections(t *testing.T) {
	topology, _, in := fed(at("a", 1))
	scores := trident.NewMapTable[string, float64, int](topology, "scores")
	use := func(_ context.Context, s trident.State[string, int], _ hit, _ func(int)) error {
		scores.Of(s).Set(math.NaN(), 1)
		return nil
	}
	_, err := trident.Start(t.Context(), topology, newStore(t), quiet)
	failsWith(t, err, batch.ErrInvalid, "no step has table scores", "collection_test.go")

	trident.EachWithState(byKey(in), "first", use, scores)
	failsWith(t, start(t.Context(), t, topology, newStore(t)).Wait(), nil, "NaN has no place in an order", "feed:1")

	trident.EachWithState(byKey(in), "second", use, scores)
	_, err = trident.Start(t.Context(), topology, newStore(t), quiet)
	failsWith(t, err, batch.ErrInvalid, "only one step can write a table")
}

func TestAMapWithAnotherTypeOfEntryIsRefused(t *testing.T) {
	h := newHoarder()
	k := tridenttest.Start(t, h.topology)
	h.feed.Add(at("a", 1))
	k.Commit()
	topology, _, in := fed[hit]()
	maps, lists := trident.NewMapTable[string, string, int64](topology, "maps"), trident.NewListTable[string, int](topology, "lists")
	trident.EachWithState(byKey(in), "counts", func(context.Context, trident.State[string, int], hit, func(int)) error { return nil }, maps, lists)
	failsWith(t, k.Deploy(topology), batch.ErrMismatch, "entries with keys of type int64", "tine state drop --table maps")
}

func TestRecordsOfAJoinOfStreamsExpire(t *testing.T) {
	topology, left, lefts := fed[hit]()
	right := tridenttest.NewFeed[hit]()
	joined := trident.JoinStreams(byKey(lefts), byKey(trident.From(topology, "right", right)), "join", trident.KeepFor(time.Hour))
	sink := collect(trident.Map(trident.Values(joined), func(j joinedHits) int64 { return j.Left.At }), "out")
	k := tridenttest.Start(t, topology)
	for n := range int64(3) {
		left.Add(at("a", n))
		k.Commit()
		k.Advance(25 * time.Minute)
	}
	right.Add(at("a", 9))
	k.Commit()
	has(t, sink, 1, 2)
}

func TestEveryReadOfAKeyHasAllItsSessions(t *testing.T) {
	topology, feed, in := fed[hit]()
	sessions := trident.SessionWindow(byKey(in), "sessions", hitTime, time.Second, trident.KeepForever(), ops.Count[hit]()).Table
	length := func(all []ops.Session[int64]) int { return len(all) }
	updated := collect(trident.Values(trident.MapValues(sessions.NewValues(), length)), "updated")
	asked := trident.NewQuery(topology, "asked", func(key trident.Stream[string]) trident.Stream[int] {
		return trident.Map(trident.FoundValues(trident.StateQuery(trident.GroupBy(key, ops.Self), sessions)), length)
	})
	k := tridenttest.Start(t, topology)
	next, stop := iter.Pull2(sessions.Watch(t.Context(), k.Handle()))
	defer stop()
	_, _, _ = next()
	feed.Add(numbered("a", 0, 100)...)
	k.Commit()

	changes, watchErr, _ := next()
	got, _, getErr := sessions.Get(t.Context(), k.Handle(), "a")
	page, pageErr := sessions.Page(t.Context(), k.Handle(), query.Range[string]{})
	reply, queryErr := asked.CallOne(t.Context(), k.Handle(), "a")
	must(t, errors.Join(watchErr, getErr, pageErr, queryErr))
	equal(t, []int{len(changes.Rows[0].Value), len(got), len(page.Rows[0].Value), reply.Result, updated.Records()[0]}, []int{100, 100, 100, 100, 100})
}

func TestEachKeyHasTheMonthsOfItsOwnZone(t *testing.T) {
	endOfMarch := time.Date(2020, 3, 31, 20, 0, 0, 0, time.UTC).Unix()
	topology, feed, in := fed(at("America/New_York", endOfMarch), at("Asia/Tokyo", endOfMarch), at("Nowhere", endOfMarch))
	months := trident.ZonedWindow(byKey(in), "months", hitTime, ops.Months, func(key string) (*time.Location, error) {
		zone, err := time.LoadLocation(key)
		return zone, trident.BadRecord(err)
	}, trident.KeepForever(), ops.Count[hit]())
	closed := collect(trident.Map(months.Results, func(p trident.Pair[string, ops.Result[int64]]) string {
		return fmt.Sprint(p.Key, " ", p.Value.Window.Start.Format(time.DateTime), " ", p.Value.Window.End.Format(time.DateTime))
	}), "closed")
	letters := collect(topology.DeadLetters(), "letters")
	k := tridenttest.Start(t, topology)
	feed.Add(at("UTC", endOfMarch+9*3600), at("UTC", endOfMarch+9*3600))
	k.Commit()
	has(t, closed, "America/New_York 2020-03-01 05:00:00 2020-04-01 04:00:00")
	equal(t, len(letters.Records()), 1)

	april := ops.Window{Start: time.Date(2020, 3, 31, 15, 0, 0, 0, time.UTC), End: time.Date(2020, 4, 30, 15, 0, 0, 0, time.UTC)}
	n, _, err := months.Over(t.Context(), k.Handle(), "Asia/Tokyo", april)
	equal(t, fmt.Sprint(n, err), "1 <nil>")
}
