package trident_test

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func allPages[K comparable, V any](t *testing.T, h *trident.Handle, table trident.Table[K, V], r query.Range[K]) (keys []K) {
	t.Helper()
	for {
		page, err := table.Page(t.Context(), h, r)
		must(t, err)
		for _, row := range page.Rows {
			keys = append(keys, row.Key)
		}
		if r.From = page.Next; r.From == "" {
			return keys
		}
	}
}

// deletable sums by key, and a zero deletes.
func deletable(in trident.Stream[keyed]) trident.Table[string, int] {
	sums := trident.PersistentAggregate(in.Filter(func(p keyed) bool { return p.Value != 0 }), "sums", ops.Sum[int]())
	trident.Delete(sums, in.Filter(func(p keyed) bool { return p.Value == 0 }))
	return sums
}

func TestPagesMergeFoldedAndUnfoldedRows(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, feed, in := fed(pair("", 1), pair("a", 1), pair("ab", 1), pair("ad", 1), pair("b", 1))
		sums := deletable(in)
		kit := tridenttest.Start(t, topology)
		time.Sleep(time.Minute)
		feed.Add(pair("ab", 0), pair("ac", 2), pair("a\xff", 2), pair("c", 2))
		kit.Commit()

		for limit := range 4 {
			equal(t, allPages(t, kit.Handle(), sums, query.Range[string]{Limit: limit}), []string{"", "a", "ac", "ad", "a\xff", "b", "c"})
			equal(t, allPages(t, kit.Handle(), sums, query.Range[string]{Prefix: "a", Limit: limit}), []string{"a", "ac", "ad", "a\xff"})
		}
		reply, err := sums.MultiGet(t.Context(), kit.Handle(), []string{"ab", "ac", "", "ac", "zz"})
		must(t, err)
		equal(t, reply, query.Reply[map[string]int]{TxID: 2, Result: map[string]int{"": 1, "ac": 2}})
	})
}

func TestPrefixOfAStructKeyIsItsFirstFields(t *testing.T) {
	type key struct {
		User  int
		Month string
	}
	topology, _, in := fed(key{0, "may"}, key{1, "june"}, key{1, "may"}, key{10, "may"})
	counts, numbers := countBySelf(in, "counts"), countBySelf(trident.Map(in, func(k key) int { return k.User }), "numbers")
	h := tridenttest.Start(t, topology).Handle()

	sameRows(t, allPages(t, h, counts, query.Range[key]{Prefix: key{User: 1}, Fields: 1}), []key{{1, "june"}, {1, "may"}})
	sameRows(t, allPages(t, h, counts, query.Range[key]{Fields: 1}), []key{{0, "may"}})
	for _, r := range []query.Range[key]{{Prefix: key{User: 1}}, {Prefix: key{Month: "may"}, Fields: 1}, {Fields: 3}, {From: "may"}, {Limit: -1}, {Limit: query.MaxLimit + 1}} {
		_, err := counts.Page(t.Context(), h, r)
		failsWith(t, err, query.ErrArgument)
	}
	equal(t, allPages(t, h, numbers, query.Range[int]{Prefix: 1}), []int{1})
}

func pull[T any](t *testing.T, all iter.Seq2[T, error]) func() (T, error) {
	next, stop := iter.Pull2(all)
	t.Cleanup(stop)
	return func() (T, error) {
		value, err, _ := next()
		return value, err
	}
}

func TestWatchedQuerySkipsToTheNewestResultThatDiffers(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, feed, in := fed("a")
		words := sumOfCounts(topology, wordCount(in))
		kit := tridenttest.Start(t, topology)
		results, ended := make(chan query.Reply[[]int64]), make(chan error)
		go func() {
			for reply, err := range words.Watch(t.Context(), kit.Handle(), "a") {
				if err != nil {
					ended <- err
				} else {
					results <- reply
				}
			}
		}()
		commit := func(lines ...string) {
			for _, line := range lines {
				feed.Add(line)
				kit.Commit()
				time.Sleep(time.Second)
			}
		}
		equal(t, <-results, query.Reply[[]int64]{TxID: 1, Result: []int64{1}})
		commit("b", "a", "a", "a")
		equal(t, <-results, query.Reply[[]int64]{TxID: 3, Result: []int64{2}})
		equal(t, <-results, query.Reply[[]int64]{TxID: 5, Result: []int64{4}})
		must(t, kit.Handle().Close())
		failsWith(t, <-ended, batch.ErrTransient, "stopped")
	})
}

func TestWatchedTableMissesNoCommitWhateverFails(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, feed, in := fed[keyed]()
		sums := deletable(in)
		var writes atomic.Int64
		h := start(t.Context(), t, topology, flaky(newStore(t), func() int { return int(writes.Add(1) % 5) }))
		next := pull(t, sums.Watch(t.Context(), h))
		first, err := next()
		must(t, err)
		equal(t, first, query.Changes[string, int]{})

		copied := map[string]int{}
		for txid := range batch.TxID(12) {
			for i := range 300 * int(txid+1) {
				feed.Add(pair(fmt.Sprint(i), (i+int(txid))%4))
			}
			must(t, h.CatchUp(t.Context()))
			for last := batch.TxID(0); last < h.Health().TxID; {
				changes, err := next()
				must(t, err)
				for _, c := range changes.Rows {
					if copied[c.Key] = c.Value; c.Deleted {
						delete(copied, c.Key)
					}
				}
				if !changes.More {
					last = changes.TxID
				}
			}
			if !maps.Equal(copied, rows(t, h, sums)) {
				t.Fatalf("the copy differs from the table at txid %d", h.Health().TxID)
			}
		}
	})
}

func TestSlowWatcherOfATableIsCutOff(t *testing.T) {
	topology, feed, in := fed[string]()
	large := ops.Reducer(func(_, letter string) string { return strings.Repeat(letter, 33<<20) })
	table := trident.PersistentAggregate(trident.GroupAll(in), "large", large)
	kit := tridenttest.Start(t, topology)
	next := pull(t, table.Watch(t.Context(), kit.Handle()))
	_, err := next()
	must(t, err)
	for _, letter := range []string{"a", "b", "c"} {
		feed.Add(letter)
		kit.Commit()
	}
	_, err = next()
	failsWith(t, err, query.ErrBehind, "read the table afresh")
}

func TestServiceRendersAndBoundsWhatJSONWouldNot(t *testing.T) {
	type account struct{ Org, User int }
	type key struct {
		Account account
		Month   [2]int
	}
	topology, _, in := fed(key{account{1, 2}, [2]int{3, 4}})
	trident.PersistentAggregate(trident.GroupBy(in, ops.Self), "peaks", ops.On(func(key) float64 { return math.Inf(1) }, ops.Max[float64]()))
	countBySelf(trident.Map(in, func(k key) [2]int { return k.Month }), "months")
	megabyte := strings.Repeat("x", 1<<20)
	trident.PersistentAggregate(trident.GroupBy(in, func(key) string { return "k" }), "large", ops.Reducer(func(string, key) string { return megabyte }))
	trident.NewQuery(topology, "repeat", func(text trident.Stream[string]) trident.Stream[string] {
		return trident.FlatMap(text, func(s string) iter.Seq[string] { return slices.Values(slices.Repeat([]string{s}, 70<<20/(len(s)+64))) })
	})
	service := tridenttest.Start(t, topology, trident.WithParallelism(1)).Handle().Service()

	a, err := service.Ask(t.Context(), query.Request{Op: query.Scan, Name: "peaks", Range: query.Range[string]{Prefix: `{"Account":{"Org":1}}`}})
	must(t, err)
	equal(t, string(a.Result), `[{"key":{"Account":{"Org":1,"User":2},"Month":[3,4]},"value":"+Inf"}]`)
	_, err = service.Ask(t.Context(), query.Request{Op: query.Get, Name: "months", Keys: []string{"[3,4,5]"}})
	failsWith(t, err, query.ErrArgument, "too long")
	for _, r := range []query.Request{
		{Op: query.Get, Name: "large", Keys: slices.Repeat([]string{"k"}, 10_000)},
		{Op: query.Call, Name: "repeat", Args: megabyte},
		{Op: query.Call, Name: "repeat"},
	} {
		_, err := service.Ask(t.Context(), r)
		failsWith(t, err, batch.ErrTooLarge)
	}
}
