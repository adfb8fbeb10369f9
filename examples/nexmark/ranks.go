package main

import (
	"cmp"

	"github.com/tine/tine/examples/nexmark/auction"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

type bidderAndAuction struct {
	Bidder  int64 `json:"bidder"`
	Auction int64 `json:"auction"`
}

// lastBids is q18: each bidder's latest bid for each auction. Of those of one millisecond it is the highest.
func lastBids(in input) trident.Table[bidderAndAuction, auction.Bid] {
	bids := trident.GroupBy(readBids[auction.Bid](in), func(b auction.Bid) bidderAndAuction {
		return bidderAndAuction{b.Bidder, b.Auction}
	})
	latest := ops.MaxBy(func(a, b auction.Bid) int { return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Price, b.Price)) })
	return trident.PersistentAggregate(bids, "result", latest)
}

// topBids is q19: each auction's 10 highest bids, the highest first. Of equal bids the earlier ranks higher.
func topBids(in input) trident.Table[int64, []auction.Bid] {
	bids := trident.GroupBy(readBids[auction.Bid](in), func(b auction.Bid) int64 { return b.Auction })
	top := ops.Top(10, func(a, b auction.Bid) int { return cmp.Or(cmp.Compare(a.Price, b.Price), cmp.Compare(b.Time, a.Time)) })
	return trident.PersistentAggregate(bids, "result", top)
}
