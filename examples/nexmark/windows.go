package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

const (
	windowSize = 10 * time.Second
	sessionGap = 10 * time.Second
)

// untilClosed drops a window when it closes, since no event is later than the lag.
var untilClosed = trident.KeepFor(0)

// bidCount is the bids of an auction or a bidder, from Start on and before End.
type bidCount struct {
	ID    int64 `json:"id"`
	Bids  int64 `json:"bids"`
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

func bidCounts(windows trident.Grouped[int64, ops.Result[int64]]) trident.Stream[bidCount] {
	return trident.Map(windows, func(p trident.Pair[int64, ops.Result[int64]]) bidCount {
		w := p.Value.Window
		return bidCount{ID: p.Key, Bids: p.Value.Value, Start: w.Start.UnixMilli(), End: w.End.UnixMilli()}
	})
}

// hotItems is q5: every 2 seconds, the auctions with the most bids in the last 10.
func hotItems(in input) trident.Stream[bidCount] {
	const slide = 2 * time.Second
	bids := trident.GroupBy(readBids[offer](in), offer.auction)
	counts := trident.Window(bids, "counts", eventTime(offer.time), ops.Sliding(windowSize, slide), untilClosed, ops.Count[offer]())

	// The counts of one window all end at the same time, so they meet again in the slide before that.
	lastMoment := trident.EventTime(func(c bidCount) time.Time { return time.UnixMilli(c.End - 1) }).Eager()
	most := greatest(func(c bidCount) int64 { return c.Bids })
	hottest := trident.Window(trident.GroupAll(bidCounts(counts.Results)), "hottest", lastMoment, ops.Tumbling(slide), untilClosed, most)
	return flatten(hottest.Results)
}

// highestBids is q7: the bids with the highest price of each 10 seconds.
func highestBids(in input) trident.Stream[bid] {
	bids := trident.GroupAll(readBids[bid](in))
	clock := eventTime(func(b bid) int64 { return b.Time })
	highest := greatest(func(b bid) int64 { return b.Price })
	return flatten(trident.Window(bids, "highest", clock, ops.Tumbling(windowSize), untilClosed, highest).Results)
}

// greatest keeps all the records that share the greatest score, where ops.MaxBy keeps one.
func greatest[T any](score func(T) int64) ops.Aggregator[T, []T] {
	add := func(best []T, record T) []T {
		switch {
		case len(best) == 0 || score(record) > score(best[0]):
			return []T{record}
		case score(record) == score(best[0]):
			return append(best, record)
		default:
			return best
		}
	}
	return ops.Aggregator[T, []T]{
		Add: func(best []T, record T) ([]T, error) { return add(best, record), nil },
		Merge: func(best, others []T) ([]T, error) {
			for _, record := range others {
				best = add(best, record)
			}
			return best, nil
		},
	}
}

func flatten[T any](windows trident.Grouped[trident.All, ops.Result[[]T]]) trident.Stream[T] {
	lists := trident.Map(trident.Values(windows), func(r ops.Result[[]T]) []T { return r.Value })
	return trident.FlatMap(lists, slices.Values)
}

type newcomer struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
	Time int64  `json:"time"`
}

// activity is what a person has done in a window.
type activity struct {
	Name   string
	Joined bool
	Sold   bool
}

func (a activity) plus(b activity) activity {
	return activity{Name: cmp.Or(a.Name, b.Name), Joined: a.Joined || b.Joined, Sold: a.Sold || b.Sold}
}

type newSeller struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	Start int64  `json:"start"`
}

// newSellers is q8: the people who joined and began an auction in the same window of 10 seconds.
func newSellers(in input) trident.Stream[newSeller] {
	type action struct {
		Person, Time int64
		Did          activity
	}
	events := read[newcomer, lot, unused](in)
	joined := trident.Map(peopleOf(events), func(p newcomer) action { return action{p.ID, p.Time, activity{Name: p.Name, Joined: true}} })
	sold := trident.Map(auctionsOf(events), func(a lot) action { return action{a.Seller, a.Time, activity{Sold: true}} })

	actions := trident.GroupBy(trident.Merge(joined, sold), func(a action) int64 { return a.Person })
	clock := eventTime(func(a action) int64 { return a.Time })
	all := ops.Combiner(func(a action) activity { return a.Did }, activity.plus)
	windows := trident.Window(actions, "activity", clock, ops.Tumbling(windowSize), untilClosed, all)

	return trident.Each(windows.Results, func(_ context.Context, p trident.Pair[int64, ops.Result[activity]], emit func(newSeller)) error {
		if did := p.Value.Value; did.Joined && did.Sold {
			emit(newSeller{ID: p.Key, Name: did.Name, Start: p.Value.Window.Start.UnixMilli()})
		}
		return nil
	})
}

// bidsBySession is q11: how many bids a bidder made before each pause of 10 seconds.
func bidsBySession(in input) trident.Stream[bidCount] {
	bids := trident.GroupBy(readBids[offer](in), offer.bidder)
	sessions := trident.SessionWindow(bids, "sessions", eventTime(offer.time), sessionGap, untilClosed, ops.Count[offer]())
	return bidCounts(sessions.Results)
}

// bidsByArrival is q12: how many bids of a bidder arrived in each 10 seconds of processing time.
func bidsByArrival(in input) trident.Stream[bidCount] {
	bids := trident.GroupBy(readBids[offer](in), offer.bidder)
	counts := trident.Window(bids, "counts", trident.ProcessingTime[offer](), ops.Tumbling(windowSize), untilClosed, ops.Count[offer]())
	return bidCounts(counts.Results)
}
