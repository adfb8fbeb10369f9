package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

const topSize = 10

type pathHits struct {
	Path string `json:"path"`
	Hits int64  `json:"hits"`
}

// best returns the paths with the most hits, and equal ones by name.
func best(paths tally[string]) []pathHits {
	all := make([]pathHits, 0, len(paths))
	for path, hits := range paths {
		all = append(all, pathHits{path, hits})
	}
	slices.SortFunc(all, func(a, b pathHits) int { return cmp.Or(cmp.Compare(b.Hits, a.Hits), cmp.Compare(a.Path, b.Path)) })
	return all[:min(len(all), topSize)]
}

// topQuery counts every path, and keeps the leaders as one value. That is exact because counts
// only grow: a path that has dropped out comes back with its whole count.
func topQuery(t *trident.Topology, hits trident.Stream[hit]) trident.Query[struct{}, []pathHits] {
	counts := trident.PersistentAggregate(trident.GroupBy(hits, hit.path), "paths", ops.Count[hit]())
	leaders := trident.PersistentAggregate(trident.GroupAll(counts.NewValues()), "top", ops.Combiner(
		func(p trident.Pair[string, int64]) []pathHits { return []pathHits{{p.Key, p.Value}} },
		func(a, b []pathHits) []pathHits {
			highest := tally[string]{}
			for _, p := range slices.Concat(a, b) {
				highest[p.Path] = max(highest[p.Path], p.Hits)
			}
			return best(highest)
		}))
	return trident.NewQuery(t, "top", func(args trident.Stream[struct{}]) trident.Stream[[]pathHits] { return only(args, leaders) })
}

// ranking is the top paths from one time on, and before another.
type ranking struct {
	From  time.Time  `json:"from"`
	Until time.Time  `json:"until"`
	Paths []pathHits `json:"paths"`
}

// recentQuery keeps the counts of all paths for each second, which is as fine as a log's times are.
// A query adds up 300 of those, and ranks only then. Older seconds expire.
func recentQuery(t *trident.Topology, hits trident.Stream[hit], clock trident.Clock[hit]) trident.Query[string, ranking] {
	all := trident.GroupAll(hits)
	// A line that is too late for these is too old to be recent.
	seconds := trident.Window(all, "seconds", clock.DropLate(), ops.Tumbling(time.Second),
		trident.KeepFor(recentSpan), ops.On(hit.path, tallyOf[string]()))
	newest := trident.PersistentAggregate(all, "newest", ops.On(hit.time, ops.MaxBy(time.Time.Compare)))

	return trident.NewQuery(t, "recent", func(arg trident.Stream[string]) trident.Stream[ranking] {
		span := trident.Each(trident.Values(trident.StateQuery(trident.GroupAll(arg), newest)), lastMinutes)
		found := trident.Values(trident.WindowQuery(trident.GroupAll(span), seconds))
		ranked := trident.Map(found, func(f ops.Found[ops.Window, tally[string]]) ranking {
			return ranking{From: f.Record.Start, Until: f.Record.End, Paths: best(f.Value)}
		})
		return trident.Aggregate(ranked, ops.Last[ranking]()) // So that the answer is one value, and not a list.
	})
}

// lastMinutes takes the query's argument, with the time of the newest line.
func lastMinutes(_ context.Context, newest ops.Found[string, time.Time], emit func(ops.Window)) error {
	last := newest.Value
	switch arg := newest.Record; {
	case arg != "" && arg != "now":
		return trident.BadRecord(fmt.Errorf(`want "now" or no argument, got %.40q`, arg))
	case arg == "now" || !newest.OK:
		last = time.Now()
	}
	end := last.UTC().Truncate(time.Second).Add(time.Second)
	emit(ops.Window{Start: end.Add(-recentSpan), End: end})
	return nil
}
