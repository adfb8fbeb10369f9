package main

import (
	"github.com/tine/tine/examples/nexmark/auction"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// chosenCategory is the one that both joins ask for.
const chosenCategory = 10

type resident struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	City  string `json:"city"`
	State string `json:"state"`
}

type localItem struct {
	Name    string `json:"name"`
	City    string `json:"city"`
	State   string `json:"state"`
	Auction int64  `json:"auction"`
}

// localItems is q3: the auctions of one category whose sellers live in Oregon, Idaho or California.
func localItems(in input) trident.Stream[localItem] {
	events := read[resident, lot, unused](in)
	people := peopleOf(events).Filter(func(p resident) bool { return p.State == "OR" || p.State == "ID" || p.State == "CA" })
	auctions := auctionsOf(events).Filter(func(a lot) bool { return a.Category == chosenCategory })

	byID := trident.GroupBy(people, func(p resident) int64 { return p.ID })
	bySeller := trident.GroupBy(auctions, func(a lot) int64 { return a.Seller })
	pairs := trident.JoinStreams(byID, bySeller, "sellers", trident.KeepForever())
	return trident.Map(trident.Values(pairs), func(j ops.Joined[resident, lot]) localItem {
		return localItem{j.Left.Name, j.Left.City, j.Left.State, j.Right.ID}
	})
}

type bidWithAuction struct {
	Bid     auction.Bid     `json:"bid"`
	Auction auction.Auction `json:"auction"`
}

// bidsWithAuctions is q20: the bids of one category, each with its auction. A bid does not
// say its category, and its auction may yet come, so all bids are kept.
func bidsWithAuctions(in input) trident.Stream[bidWithAuction] {
	events := read[unused, auction.Auction, auction.Bid](in)
	auctions := auctionsOf(events).Filter(func(a auction.Auction) bool { return a.Category == chosenCategory })

	byAuction := trident.GroupBy(bidsOf(events), func(b auction.Bid) int64 { return b.Auction })
	byID := trident.GroupBy(auctions, func(a auction.Auction) int64 { return a.ID })
	pairs := trident.JoinStreams(byAuction, byID, "auctions", trident.KeepForever())
	return trident.Map(trident.Values(pairs), func(j ops.Joined[auction.Bid, auction.Auction]) bidWithAuction {
		return bidWithAuction{j.Left, j.Right}
	})
}
