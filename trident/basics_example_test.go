package trident_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// A service starts its topology, appends events to an inbox, and reads its own writes.
func ExampleStart() {
	t := trident.New("votes")
	inbox := trident.NewInbox[string](t, "votes")
	counts := trident.PersistentAggregate(trident.GroupBy(inbox.Events(), ops.Self), "counts", ops.Count[string]())

	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "votes.db"))
	check(err)
	defer store.Close()

	ctx := context.Background()
	h, err := trident.Start(ctx, t, store)
	check(err)
	defer h.Close()

	for _, id := range []string{"ballot-1", "ballot-2", "ballot-1"} { // A repeated id adds nothing.
		receipt, err := inbox.Append(ctx, h, id, "tea")
		check(err)
		check(h.AwaitReceipt(ctx, receipt))
	}
	fmt.Println(counts.Get(ctx, h, "tea"))
	// Output: 2 true <nil>
}

func ExampleMap() {
	t := trident.New("shout")
	words := trident.From(t, "words", tridenttest.NewFeed("to", "", "be"))
	trident.Map(words.Filter(func(w string) bool { return w != "" }), strings.ToUpper).ToFunc("print", show)

	run(t)
	// Output:
	// TO
	// BE
}

func ExampleMapChunk() {
	t := trident.New("names")
	ids := trident.From(t, "ids", tridenttest.NewFeed(7, 8))
	trident.MapChunk(ids, func(_ context.Context, ids []int) (names []string, _ error) {
		for _, id := range ids { // A real function would make one request for all of them.
			names = append(names, fmt.Sprint("user-", id))
		}
		return names, nil
	}).ToFunc("print", show)

	run(t)
	// Output:
	// user-7
	// user-8
}

func ExampleTable_Page() {
	t := trident.New("pages")
	paths := trident.From(t, "paths", tridenttest.NewFeed("/docs/a", "/blog", "/docs/b", "/docs/a"))
	hits := trident.PersistentAggregate(trident.GroupBy(paths, ops.Self), "hits", ops.Count[string]())

	run(t, func(h *trident.Handle) {
		wanted := query.Range[string]{Prefix: "/docs/"}
		for more := true; more; {
			page, err := hits.Page(context.Background(), h, wanted)
			check(err)
			for _, row := range page.Rows {
				fmt.Println(row.Key, row.Value)
			}
			wanted.From, more = page.Next, page.Next != ""
		}
	})
	// Output:
	// /docs/a 2
	// /docs/b 1
}

// A key's updates and deletions from one source keep their order.
func ExampleDelete() {
	t := trident.New("visits")
	events := trident.From(t, "events", tridenttest.NewFeed("ada", "ada", "forget ada", "ada"))
	isForget := func(e string) bool { return strings.HasPrefix(e, "forget ") }
	user := func(e string) string { return strings.TrimPrefix(e, "forget ") }

	visits := events.Filter(func(e string) bool { return !isForget(e) })
	counts := trident.PersistentAggregate(trident.GroupBy(visits, user), "counts", ops.Count[string]())
	trident.Delete(counts, trident.GroupBy(events.Filter(isForget), user))

	run(t, func(h *trident.Handle) { fmt.Println(counts.Get(context.Background(), h, "ada")) })
	// Output: 1 true <nil>
}

// What a batch does to a row comes out as one change.
func ExampleChanges() {
	t := trident.New("addresses")
	moves := trident.From(t, "moves", tridenttest.NewFeed(pair(7, ops.Upsert("north")), pair(7, ops.Upsert("south"))))
	trident.Changes(trident.TableOf(moves, "regions")).ToFunc("print", show)

	run(t)
	// Output: {Key:7 Value:{Old: New:south HasOld:false HasNew:true}}
}

func ExampleDedup() {
	t := trident.New("alarms")
	alarms := trident.GroupBy(trident.From(t, "alarms", tridenttest.NewFeed("fire", "fire", "flood")), ops.Self)
	trident.Values(trident.Dedup(alarms, "seen", trident.ProcessingTime[string](), time.Minute)).ToFunc("print", show)

	run(t)
	// Unordered output:
	// fire
	// flood
}

// After each record, this emits the sum of the last three.
func ExampleCountWindow() {
	t := trident.New("readings")
	readings := trident.GroupAll(trident.From(t, "readings", tridenttest.NewFeed(1, 2, 3, 4)))
	sums, _ := trident.CountWindow(readings, "sums", 3, 1, ops.Sum[int]())
	trident.Values(sums).ToFunc("print", show)

	run(t)
	// Output:
	// 6
	// 9
}

// An order gets the price of its time, though a later one is known already.
func ExampleAsOfJoin() {
	type event struct{ Minute, Value int }
	t := trident.New("pricing")
	clock := trident.EventTime(func(e event) time.Time { return time.Date(2026, 3, 1, 12, e.Minute, 0, 0, time.UTC) })
	orders := trident.GroupAll(trident.From(t, "orders", tridenttest.NewFeed(event{Minute: 5})))
	prices := trident.GroupAll(trident.From(t, "prices", tridenttest.NewFeed(event{1, 100}, event{6, 120})))

	priced := trident.AsOfJoin(trident.By(orders, clock), trident.By(prices, clock), "priced").Results
	trident.Map(trident.Values(priced), func(j ops.Joined[event, event]) int { return j.Right.Value }).ToFunc("print", show)

	run(t)
	// Output: 100
}
