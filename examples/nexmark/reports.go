package main

import (
	"context"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// ranks is a set of the three ranks of prices, with a bit for each.
type ranks uint8

const (
	low ranks = 1 << iota
	middle
	high
)

func rankOf(price int64) ranks {
	switch {
	case price < 10_000:
		return low
	case price < 1_000_000:
		return middle
	default:
		return high
	}
}

// counts counts something at any price, and in each rank.
type counts struct {
	Total  int64 `json:"total"`
	Low    int64 `json:"low"`
	Middle int64 `json:"middle"`
	High   int64 `json:"high"`
}

func (c counts) plus(d counts) counts {
	return counts{c.Total + d.Total, c.Low + d.Low, c.Middle + d.Middle, c.High + d.High}
}

func (c *counts) addToRank(rank ranks) {
	switch rank {
	case low:
		c.Low++
	case middle:
		c.Middle++
	case high:
		c.High++
	}
}

func (c *counts) add(rank ranks) {
	c.Total++
	c.addToRank(rank)
}

// addDistinct counts a member once in the total, and once in each rank. seen has the ranks in which each has counted.
func (c *counts) addDistinct(seen trident.OrderedMap[int64, ranks], member int64, rank ranks) {
	counted, known := seen.Get(member)
	if !known {
		c.Total++
	}
	if counted&rank == 0 {
		c.addToRank(rank)
		seen.Set(member, counted|rank)
	}
}

// traffic counts bids, and the different bidders and auctions among them.
type traffic struct {
	Bids     counts `json:"bids"`
	Bidders  counts `json:"bidders"`
	Auctions counts `json:"auctions"`
}

func (t *traffic) add(b offer, bidders, auctions trident.OrderedMap[int64, ranks]) {
	rank := rankOf(b.Price)
	t.Bids.add(rank)
	t.Bidders.addDistinct(bidders, b.Bidder, rank)
	t.Auctions.addDistinct(auctions, b.Auction, rank)
}

// dailyReport is q15: the traffic of each day.
func dailyReport(in input) trident.Table[string, traffic] {
	bids := trident.GroupBy(readBids[offer](in), func(b offer) string { return dayOf(b.Time) })

	bidders := trident.NewMapTable[string, int64, ranks](in.topology, "bidders")
	auctions := trident.NewMapTable[string, int64, ranks](in.topology, "auctions")
	add := func(_ context.Context, day trident.State[string, traffic], b offer, _ func(unused)) error {
		report, _ := day.Get()
		report.add(b, bidders.Of(day), auctions.Of(day))
		day.Set(report)
		return nil
	}
	_, reports := trident.EachWithState(bids, "result", add, bidders, auctions)
	return reports
}

type channelOffer struct {
	Auction int64  `json:"auction"`
	Bidder  int64  `json:"bidder"`
	Price   int64  `json:"price"`
	Time    int64  `json:"time"`
	Channel string `json:"channel"`
}

type channelDay struct {
	Channel string `json:"channel"`
	Day     string `json:"day"`
}

type channelTraffic struct {
	LastMinute string  `json:"last_minute"`
	Traffic    traffic `json:"traffic"`
}

// channelReport is q16: the traffic of each channel on each day, and the minute of its last bid.
func channelReport(in input) trident.Table[channelDay, channelTraffic] {
	bids := trident.GroupBy(readBids[channelOffer](in), func(b channelOffer) channelDay { return channelDay{b.Channel, dayOf(b.Time)} })

	bidders := trident.NewMapTable[channelDay, int64, ranks](in.topology, "bidders")
	auctions := trident.NewMapTable[channelDay, int64, ranks](in.topology, "auctions")
	add := func(_ context.Context, day trident.State[channelDay, channelTraffic], b channelOffer, _ func(unused)) error {
		report, _ := day.Get()
		report.LastMinute = max(report.LastMinute, minuteOf(b.Time))
		report.Traffic.add(offer{b.Auction, b.Bidder, b.Price, b.Time}, bidders.Of(day), auctions.Of(day))
		day.Set(report)
		return nil
	}
	_, reports := trident.EachWithState(bids, "result", add, bidders, auctions)
	return reports
}

type auctionDay struct {
	Auction int64  `json:"auction"`
	Day     string `json:"day"`
}

type prices struct {
	Bids counts `json:"bids"`
	Min  int64  `json:"min"`
	Max  int64  `json:"max"`
	Mean int64  `json:"mean"`
	Sum  int64  `json:"sum"`
}

func pricesOf(b offer) prices {
	p := prices{Min: b.Price, Max: b.Price, Mean: b.Price, Sum: b.Price}
	p.Bids.add(rankOf(b.Price))
	return p
}

func (p prices) plus(q prices) prices {
	both := prices{Bids: p.Bids.plus(q.Bids), Min: min(p.Min, q.Min), Max: max(p.Max, q.Max), Sum: p.Sum + q.Sum}
	both.Mean = both.Sum / both.Bids.Total
	return both
}

// auctionReport is q17: the prices that were bid for each auction on each day.
func auctionReport(in input) trident.Table[auctionDay, prices] {
	bids := trident.GroupBy(readBids[offer](in), func(b offer) auctionDay { return auctionDay{b.Auction, dayOf(b.Time)} })
	return trident.PersistentAggregate(bids, "result", ops.Combiner(pricesOf, prices.plus))
}
