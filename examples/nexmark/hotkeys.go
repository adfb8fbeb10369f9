package main

import (
	"encoding/binary"
	"hash/fnv"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// These queries are not Nexmark's. Each makes the state of one key large, in another way.

// hotJoin is hot-join: each auction with the bids that are within a day of its start. A bid makes
// one pair, but the join cannot know that, and keeps it for a day in case another auction matches.
func hotJoin(in input) trident.Stream[sale[lot, offer]] {
	events := read[unused, lot, offer](in)
	auctions := trident.GroupBy(auctionsOf(events), func(a lot) int64 { return a.ID })
	bids := trident.GroupBy(bidsOf(events), offer.auction)

	left := trident.By(auctions, eventTime(func(a lot) int64 { return a.Time }))
	right := trident.By(bids, eventTime(offer.time))
	pairs := trident.IntervalJoin(left, right, "waiting", 24*time.Hour, 24*time.Hour)
	return trident.Map(trident.Values(pairs.Results), func(j ops.Joined[lot, offer]) sale[lot, offer] {
		return sale[lot, offer]{j.Left, j.Right}
	})
}

// streak depends on the order of its bids, so two of them cannot be merged.
type streak struct {
	Bids int64 `json:"bids"`
	// Raises counts the bids that were higher than the one before.
	Raises    int64 `json:"raises"`
	LastPrice int64 `json:"last_price"`
}

func (s streak) add(b offer) streak {
	if s.Bids > 0 && b.Price > s.LastPrice {
		s.Raises++
	}
	s.Bids++
	s.LastPrice = b.Price
	return s
}

type bidderSession struct {
	Bidder int64  `json:"bidder"`
	Start  int64  `json:"start"`
	End    int64  `json:"end"`
	Streak streak `json:"streak"`
}

// hotSession is hot-session: q11 with a reducer. A session then stores its bids, and that of the hot bidder never ends.
func hotSession(in input) trident.Stream[bidderSession] {
	bids := trident.GroupBy(readBids[offer](in), offer.bidder)
	sessions := trident.SessionWindow(bids, "sessions", eventTime(offer.time), sessionGap, untilClosed, ops.Reducer(streak.add))
	return trident.Map(sessions.Results, func(p trident.Pair[int64, ops.Result[streak]]) bidderSession {
		w := p.Value.Window
		return bidderSession{Bidder: p.Key, Start: w.Start.UnixMilli(), End: w.End.UnixMilli(), Streak: p.Value.Value}
	})
}

type click struct {
	Auction int64  `json:"auction"`
	Price   int64  `json:"price"`
	Time    int64  `json:"time"`
	URL     string `json:"url"`
}

func (c click) fingerprint() uint64 {
	data := binary.AppendVarint(nil, c.Price)
	data = binary.AppendVarint(data, c.Time)
	hash := fnv.New64a()
	hash.Write(append(data, c.URL...))
	return hash.Sum64()
}

// hotDistinct is hot-distinct: the different bids for each auction. Nearly every bid is a new member, at a random place in the set.
func hotDistinct(in input) trident.Table[int64, int64] {
	bids := trident.GroupBy(readBids[click](in), func(c click) int64 { return c.Auction })
	return trident.CountDistinct(trident.MapValues(bids, click.fingerprint), "result")
}

// histogram counts bids by the last four digits of their bidder.
type histogram map[int64]int64

func (h histogram) add(b offer) (histogram, error) {
	if h == nil {
		h = histogram{}
	}
	h[b.Bidder%10_000]++
	return h, nil
}

func (h histogram) merge(other histogram) (histogram, error) {
	for digits, bids := range other {
		h[digits] += bids
	}
	return h, nil
}

// bigValue is big-value: one Go map as one value, which is stored whole whenever it changes.
// It has its 10,000 entries after half a million events.
func bigValue(in input) trident.Table[trident.All, histogram] {
	bids := trident.GroupAll(readBids[offer](in))
	return trident.PersistentAggregate(bids, "result", ops.Aggregator[offer, histogram]{Add: histogram.add, Merge: histogram.merge})
}
