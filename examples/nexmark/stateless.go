package main

import (
	"context"
	"strconv"
	"strings"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// passThrough is q0: every bid as it is, which shows what reading and writing cost.
func passThrough(in input) trident.Stream[bid] {
	return readBids[bid](in)
}

type euroBid struct {
	Auction int64   `json:"auction"`
	Bidder  int64   `json:"bidder"`
	Price   float64 `json:"price"`
	Time    int64   `json:"time"`
	Extra   string  `json:"extra"`
}

// euros divides last, so that the result prints with at most three decimals.
func euros(dollars int64) float64 { return float64(dollars*908) / 1000 }

// inEuros is q1: every bid, with its price converted.
func inEuros(in input) trident.Stream[euroBid] {
	return trident.Map(readBids[bid](in), func(b bid) euroBid {
		return euroBid{b.Auction, b.Bidder, euros(b.Price), b.Time, b.Extra}
	})
}

type auctionPrice struct {
	Auction int64 `json:"auction"`
	Price   int64 `json:"price"`
}

// chosenAuctions is q2: the bids for one auction in 123.
func chosenAuctions(in input) trident.Stream[auctionPrice] {
	return readBids[auctionPrice](in).Filter(func(b auctionPrice) bool { return b.Auction%123 == 0 })
}

type loggedBid struct {
	Auction int64  `json:"auction"`
	Bidder  int64  `json:"bidder"`
	Price   int64  `json:"price"`
	Time    int64  `json:"time"`
	Extra   string `json:"extra"`
	Day     string `json:"day"`
	Minute  string `json:"minute"`
}

// bidLog is q10: every bid with its day and minute. It measures the file sink, so run it with --output.
func bidLog(in input) trident.Stream[loggedBid] {
	return trident.Map(readBids[bid](in), func(b bid) loggedBid {
		return loggedBid{b.Auction, b.Bidder, b.Price, b.Time, b.Extra, dayOf(b.Time), minuteOf(b.Time)}
	})
}

type enrichedBid struct {
	Auction int64  `json:"auction"`
	Bidder  int64  `json:"bidder"`
	Price   int64  `json:"price"`
	Time    int64  `json:"time"`
	Value   string `json:"value"`
}

// withSideTable is q13: every bid, with a value from a table that never changes.
func withSideTable(in input) trident.Stream[enrichedBid] {
	const size = 10_000
	side := make(map[int64]string, size)
	for key := range int64(size) {
		side[key] = strconv.FormatInt(key, 10)
	}

	bids := trident.GroupBy(readBids[offer](in), func(b offer) int64 { return b.Auction % size })
	found := trident.Values(trident.StateQuery(bids, trident.Static(side)))
	return trident.Map(found, func(f ops.Found[offer, string]) enrichedBid {
		b := f.Record
		return enrichedBid{b.Auction, b.Bidder, b.Price, b.Time, f.Value}
	})
}

type largeBid struct {
	Auction   int64   `json:"auction"`
	Bidder    int64   `json:"bidder"`
	Price     float64 `json:"price"`
	TimeOfDay string  `json:"time_of_day"`
	Time      int64   `json:"time"`
	Extra     string  `json:"extra"`
	Cs        int     `json:"c_count"`
}

// largeBids is q14: the bids in a range of prices, with some columns that take a little work.
func largeBids(in input) trident.Stream[largeBid] {
	large := readBids[bid](in).Filter(func(b bid) bool {
		price := euros(b.Price)
		return price > 1_000_000 && price < 50_000_000
	})
	return trident.Map(large, func(b bid) largeBid {
		return largeBid{b.Auction, b.Bidder, euros(b.Price), timeOfDay(b.Time), b.Time, b.Extra, strings.Count(b.Extra, "c")}
	})
}

func timeOfDay(millis int64) string {
	switch hour := utc(millis).Hour(); {
	case hour >= 8 && hour <= 18:
		return "day"
	case hour <= 6 || hour >= 20:
		return "night"
	default:
		return "other"
	}
}

// referral is a bid with where it came from.
type referral struct {
	Auction int64  `json:"auction"`
	Bidder  int64  `json:"bidder"`
	Price   int64  `json:"price"`
	Channel string `json:"channel"`
	URL     string `json:"url"`
}

type channelBid struct {
	Auction   int64  `json:"auction"`
	Bidder    int64  `json:"bidder"`
	Price     int64  `json:"price"`
	Channel   string `json:"channel"`
	ChannelID string `json:"channel_id"`
}

// channelIDs is q21: the bids whose channel has an id, with that id.
func channelIDs(in input) trident.Stream[channelBid] {
	return trident.Each(readBids[referral](in), func(_ context.Context, b referral, emit func(channelBid)) error {
		if id, ok := channelID(b); ok {
			emit(channelBid{b.Auction, b.Bidder, b.Price, b.Channel, id})
		}
		return nil
	})
}

// channelID knows the big channels by name. The others may have a parameter in their URL.
func channelID(b referral) (id string, ok bool) {
	for i, name := range []string{"apple", "google", "facebook", "baidu"} {
		if strings.EqualFold(b.Channel, name) {
			return strconv.Itoa(i), true
		}
	}
	for parameter := range strings.SplitSeq(b.URL, "&") {
		if id, ok := strings.CutPrefix(parameter, "channel_id="); ok {
			return id, true
		}
	}
	return "", false
}

type directoryBid struct {
	Auction     int64     `json:"auction"`
	Bidder      int64     `json:"bidder"`
	Price       int64     `json:"price"`
	Channel     string    `json:"channel"`
	Directories [3]string `json:"directories"`
}

// directories is q22: every bid, with the first three directories of its URL.
func directories(in input) trident.Stream[directoryBid] {
	return trident.Map(readBids[referral](in), func(b referral) directoryBid {
		row := directoryBid{Auction: b.Auction, Bidder: b.Bidder, Price: b.Price, Channel: b.Channel}
		_, address, _ := strings.Cut(b.URL, "//")
		_, path, _ := strings.Cut(address, "/")
		for i := range row.Directories {
			row.Directories[i], path, _ = strings.Cut(path, "/")
		}
		return row
	})
}
