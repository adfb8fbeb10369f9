package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// tally is a count for each of several things, as one value.
type tally[K comparable] map[K]int64

func (t tally[K]) plus(other tally[K]) tally[K] {
	if t == nil {
		t = tally[K]{}
	}
	for key, n := range other {
		t[key] += n
	}
	return t
}

func (t tally[K]) sum() (sum int64) {
	for _, n := range t {
		sum += n
	}
	return sum
}

func tallyOf[K comparable]() ops.Aggregator[K, tally[K]] {
	return ops.Combiner(func(key K) tally[K] { return tally[K]{key: 1} }, tally[K].plus)
}

// only reads a table that has one value, for a query that takes no argument.
func only[V any](args trident.Stream[struct{}], table trident.Table[trident.All, V]) trident.Stream[V] {
	found := trident.Values(trident.StateQuery(trident.GroupAll(args), table))
	value := func(f ops.Found[struct{}, V]) V { return f.Value }
	return trident.Aggregate(found, ops.On(value, ops.Last[V]()))
}

type totals struct {
	Statuses tally[int] `json:"statuses"`
	Visitors int64      `json:"visitors"`
	// Sessions counts those that have ended. A drain ends them all.
	Sessions int64 `json:"sessions"`
	BadLines int64 `json:"bad_lines"`
}

func (a totals) plus(b totals) totals {
	return totals{a.Statuses.plus(b.Statuses), a.Visitors + b.Visitors, a.Sessions + b.Sessions, a.BadLines + b.BadLines}
}

// totalsQuery turns each hit, ended session and bad line into what it adds to the totals.
func totalsQuery(
	t *trident.Topology,
	byVisitor trident.Grouped[string, hit],
	ended trident.Grouped[string, ops.Result[int64]],
	badLines trident.Stream[trident.DeadLetter],
) trident.Query[struct{}, totals] {
	ofHits, _ := trident.EachWithState(byVisitor, "visitors", countHit)
	ofSessions := trident.MapValues(ended, func(r ops.Result[int64]) totals {
		return totals{Sessions: ops.Net(r, func(int64) int64 { return 1 })} // A late hit may revise a session, or join two.
	})
	ofBadLines := trident.Map(badLines, func(trident.DeadLetter) totals { return totals{BadLines: 1} })

	added := trident.Merge(trident.Values(ofHits), trident.Values(ofSessions), ofBadLines)
	sum := ops.Combiner(func(first totals) totals { return totals{}.plus(first) }, totals.plus)
	table := trident.PersistentAggregate(trident.GroupAll(added), "totals", sum)
	return trident.NewQuery(t, "totals", func(args trident.Stream[struct{}]) trident.Stream[totals] { return only(args, table) })
}

func countHit(_ context.Context, visitor trident.State[string, int64], h hit, emit func(totals)) error {
	hits, seen := visitor.Get()
	visitor.Set(hits + 1)
	added := totals{Statuses: tally[int]{h.Status: 1}}
	if !seen {
		added.Visitors = 1
	}
	emit(added)
	return nil
}

type hour struct {
	Start    time.Time  `json:"start"`
	Statuses tally[int] `json:"statuses"`
}

func hoursQuery(t *trident.Topology, hourly trident.Windowed[trident.All, hit, tally[int]]) trident.Query[string, hour] {
	return trident.NewQuery(t, "hours", func(date trident.Stream[string]) trident.Stream[hour] {
		found := trident.Values(trident.WindowQuery(trident.GroupAll(trident.Each(date, hoursOf)), hourly))
		found = found.Filter(func(f ops.Found[ops.Window, tally[int]]) bool { return f.OK })
		return trident.Map(found, func(f ops.Found[ops.Window, tally[int]]) hour { return hour{f.Record.Start, f.Value} })
	})
}

func hoursOf(_ context.Context, date string, emit func(ops.Window)) error {
	midnight, err := time.Parse(time.DateOnly, date)
	if err != nil {
		return trident.BadRecord(fmt.Errorf("%.40q is not a date such as 2015-05-19", date))
	}
	for start := midnight; start.Before(midnight.Add(day)); start = start.Add(time.Hour) {
		emit(ops.Window{Start: start, End: start.Add(time.Hour)})
	}
	return nil
}

type session struct {
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	Hits  int64     `json:"hits"`
}

func sessionsQuery(t *trident.Topology, table trident.Table[string, []ops.Session[int64]]) trident.Query[string, session] {
	return trident.NewQuery(t, "sessions", func(visitor trident.Stream[string]) trident.Stream[session] {
		found := trident.FoundValues(trident.StateQuery(trident.GroupBy(visitor, ops.Self), table))
		return trident.Map(trident.FlatMap(found, slices.Values), func(s ops.Session[int64]) session {
			return session{First: s.Window.Start, Last: s.Window.End.Add(-sessionGap), Hits: s.Value}
		})
	})
}
