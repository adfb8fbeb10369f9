package main

import (
	"context"
	"time"

	"github.com/tine/tine/examples/nexmark/auction"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// meanPriceByCategory is q4: the mean of the winning prices in each category.
func meanPriceByCategory(in input) trident.Table[int64, ops.Average] {
	sales := trident.Values(findSales[lot, offer](in))
	byCategory := trident.GroupBy(sales, func(s sale[lot, offer]) int64 { return s.Auction.Category })
	price := func(s sale[lot, offer]) int64 { return s.Bid.Price }
	return trident.PersistentAggregate(byCategory, "result", ops.On(price, ops.Mean[int64]()))
}

// closing orders sales by time, and those of one time by auction.
type closing struct{ Time, Auction int64 }

// meanPriceBySeller is q6: the mean of each seller's last 10 winning prices.
func meanPriceBySeller(in input) trident.Table[int64, ops.Average] {
	sales := trident.Values(findSales[lot, offer](in))
	bySeller := trident.GroupBy(sales, func(s sale[lot, offer]) int64 { return s.Auction.Seller })

	// The sales of one batch come in any order, so the prices are kept by time, and not in a list.
	lastPrices := trident.NewMapTable[int64, closing, int64](in.topology, "prices")
	add := func(_ context.Context, seller trident.State[int64, ops.Average], s sale[lot, offer], _ func(unused)) error {
		prices := lastPrices.Of(seller)
		prices.Set(closing{s.Auction.Expires, s.Auction.ID}, s.Bid.Price)
		mean, _ := seller.Get()
		mean.Sum += float64(s.Bid.Price)
		mean.Count++
		if mean.Count > 10 {
			oldest, price, _ := prices.First()
			prices.Delete(oldest)
			mean.Sum -= float64(price)
			mean.Count--
		}
		seller.Set(mean)
		return nil
	}
	_, means := trident.EachWithState(bySeller, "result", add, lastPrices)
	return means
}

// listing is all of an auction.
type listing auction.Auction

// winningBids is q9: each auction that was won, with the bid that won it.
func winningBids(in input) trident.Table[int64, sale[listing, bid]] {
	return trident.PersistentAggregate(findSales[listing, bid](in), "result", ops.Last[sale[listing, bid]]())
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

// findSales emits an auction's sale when the watermark has passed its expiry. So a drain
// leaves the auctions that are open, and those that expired within the lag of the last event.
func findSales[A anyAuction, B anyBid](in input) trident.Grouped[int64, sale[A, B]] {
	events := read[unused, A, B](in).Filter(func(e event[unused, A, B]) bool { return e.Auction != nil || e.Bid != nil })
	byAuction := trident.GroupBy(events, func(e event[unused, A, B]) int64 {
		if e.Bid != nil {
			return (*e.Bid).numbers().Auction
		}
		return (*e.Auction).numbers().ID
	})
	clock := eventTime(func(e event[unused, A, B]) int64 {
		if e.Bid != nil {
			return (*e.Bid).numbers().Time
		}
		return (*e.Auction).numbers().Time
	})
	sales, _ := trident.EachWithTimer(byAuction, "bidding", clock, onEvent[A, B], onExpiry[A, B])
	return sales
}

// bidding is the state of one auction.
type bidding[A anyAuction, B anyBid] struct {
	Auction *A
	Best    *B
	// Waiting has the bids that came while there was no auction. It may only be out of order.
	Waiting []B
}

// consider makes a bid the best if it is in time and beats the others, and reports whether it did.
func (s *bidding[A, B]) consider(candidate B) bool {
	a := (*s.Auction).numbers()
	b := candidate.numbers()
	if b.Time < a.Time || b.Time > a.Expires {
		return false
	}
	if s.Best != nil && !outbids(b, (*s.Best).numbers()) {
		return false
	}
	s.Best = new(candidate)
	return true
}

func outbids(b, other offer) bool {
	return b.Price > other.Price || b.Price == other.Price && b.Time < other.Time
}

func onEvent[A anyAuction, B anyBid](
	_ context.Context, state trident.TimedState[int64, bidding[A, B]], e event[unused, A, B], _ func(sale[A, B]),
) error {
	s, _ := state.Get()
	switch {
	case e.Auction != nil:
		opened := bidding[A, B]{Auction: e.Auction}
		for _, b := range s.Waiting {
			opened.consider(b)
		}
		state.Set(opened)
		state.SetTimer(time.UnixMilli((*e.Auction).numbers().Expires + 1))
	case s.Auction == nil:
		s.Waiting = append(s.Waiting, *e.Bid)
		state.Set(s)
		// Once the watermark has passed them all, no auction can come that began in time for them.
		if timer, _ := state.Timer(); !timer.After(state.Time()) {
			state.SetTimer(state.Time().Add(time.Millisecond))
		}
	case s.consider(*e.Bid):
		state.Set(s)
	}
	return nil
}

func onExpiry[A anyAuction, B anyBid](_ context.Context, state trident.TimedState[int64, bidding[A, B]], emit func(sale[A, B])) error {
	if s, _ := state.Get(); s.Best != nil {
		emit(sale[A, B]{*s.Auction, *s.Best})
	}
	state.Delete()
	return nil
}
