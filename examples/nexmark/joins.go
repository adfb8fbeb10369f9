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
func localItems(in input) trident.Table[int64, localItem] {
	events := read[resident, lot, unused](in)
	people := peopleOf(events).Filter(func(p resident) bool { return p.State == "OR" || p.State == "ID" || p.State == "CA" })
	auctions := auctionsOf(events).Filter(func(a lot) bool { return a.Category == chosenCategory })

	sellers := tableOf(people, "people", func(p resident) int64 { return p.ID })
	lots := tableOf(auctions, "auctions", func(a lot) int64 { return a.ID })
	pairs := trident.JoinRowsOn(lots, sellers, "sellers", func(_ int64, a lot) (int64, bool) { return a.Seller, true })
	return trident.MapRows(pairs, "result", func(id int64, j ops.Joined[lot, resident]) localItem {
		return localItem{j.Right.Name, j.Right.City, j.Right.State, id}
	})
}

func tableOf[V any](rows trident.Stream[V], name string, id func(V) int64) trident.Table[int64, V] {
	return trident.TableOf(trident.MapValues(trident.GroupBy(rows, id), ops.Upsert), name)
}

type bidWithAuction struct {
	Bid     auction.Bid     `json:"bid"`
	Auction auction.Auction `json:"auction"`
}

// bidsWithAuctions is q20: the bids of one category, each with its auction. A bid does not
// say its category, and its auction may yet come, so all bids are kept. Bids have no ids and never change, so this joins streams.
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
