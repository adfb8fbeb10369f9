package main

import (
	"cmp"

	"github.com/tine/tine/examples/nexmark/auction"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// meanPriceByCategory is q4: the mean of the winning prices in each category.
func meanPriceByCategory(in input) trident.Table[int64, ops.Average] {
	price := func(_ int64, s sale[lot, offer]) (category, price int64) { return s.Auction.Category, s.Bid.Price }
	return trident.AggregateRows(findSales[lot, offer](in, "sales"), "result", price, ops.Mean[int64]())
}

// meanPriceBySeller is q6: the mean of the winning prices of each seller's 10 auctions that expire last.
func meanPriceBySeller(in input) trident.Table[int64, ops.Average] {
	seller := func(_ int64, s sale[lot, offer]) int64 { return s.Auction.Seller }
	later := func(a, b sale[lot, offer]) int {
		return cmp.Or(cmp.Compare(a.Auction.Expires, b.Auction.Expires), cmp.Compare(a.Auction.ID, b.Auction.ID))
	}
	latest := trident.TopRows(findSales[lot, offer](in, "sales"), "latest", 10, seller, later)
	return trident.MapRows(latest, "result", func(_ int64, sales []trident.Pair[int64, sale[lot, offer]]) (mean ops.Average) {
		for _, s := range sales {
			mean.Sum += float64(s.Value.Bid.Price)
			mean.Count++
		}
		return mean
	})
}

// listing is all of an auction.
type listing auction.Auction

// winningBids is q9: each auction that has a bid, with the bid that wins it so far.
func winningBids(in input) trident.Table[int64, sale[listing, bid]] {
	return findSales[listing, bid](in, "result")
}

// A query picks how much of an auction and a bid its sales carry. The winner depends only on their numbers.
type (
	anyAuction interface{ numbers() lot }
	anyBid     interface{ numbers() offer }
)

func (a lot) numbers() lot     { return a }
func (a listing) numbers() lot { return lot{a.ID, a.Seller, a.Category, a.Time, a.Expires} }
func (b offer) numbers() offer { return b }
func (b bid) numbers() offer   { return offer{b.Auction, b.Bidder, b.Price, b.Time} }

// sale is an auction with the highest bid that was made while it was open. Of equal bids the earlier wins.
type sale[A, B any] struct {
	Auction A `json:"auction"`
	Bid     B `json:"bid"`
}

// findSales keeps the sale of each auction. A bid may come at any time, even before its auction, and the sale then changes.
func findSales[A anyAuction, B anyBid](in input, table string) trident.Table[int64, sale[A, B]] {
	events := read[unused, A, B](in)
	auctions := trident.GroupBy(auctionsOf(events), func(a A) int64 { return a.numbers().ID })
	bids := trident.GroupBy(bidsOf(events), func(b B) int64 { return b.numbers().Auction })
	pairs := trident.JoinStreams(auctions, bids, "bidding", trident.KeepForever())
	inTime := trident.MapValues(pairs, func(j ops.Joined[A, B]) sale[A, B] { return sale[A, B]{j.Left, j.Right} }).
		Filter(func(s trident.Pair[int64, sale[A, B]]) bool {
			a, b := s.Value.Auction.numbers(), s.Value.Bid.numbers()
			return a.Time <= b.Time && b.Time <= a.Expires
		})
	return trident.PersistentAggregate(inTime, table, ops.MaxBy(func(x, y sale[A, B]) int {
		a, b := x.Bid.numbers(), y.Bid.numbers()
		return cmp.Or(cmp.Compare(a.Price, b.Price), cmp.Compare(b.Time, a.Time))
	}))
}
