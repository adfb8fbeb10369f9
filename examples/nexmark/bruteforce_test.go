package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tine/tine/examples/nexmark/auction"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// These functions compute each query from the whole sample. They share the types of the rows with the queries, and no logic.

const tenSeconds = 10_000

func each[T, U any](records []T, f func(T) U) (results []U) {
	for _, r := range records {
		results = append(results, f(r))
	}
	return results
}

func where[T any](records []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(records), func(r T) bool { return !keep(r) })
}

func groups[K comparable, T any](records []T, key func(T) K) map[K][]T {
	byKey := map[K][]T{}
	for _, r := range records {
		byKey[key(r)] = append(byKey[key(r)], r)
	}
	return byKey
}

func eachGroup[K comparable, T, V any](records []T, key func(T) K, value func([]T) V) map[K]V {
	values := map[K]V{}
	for k, group := range groups(records, key) {
		values[k] = value(group)
	}
	return values
}

func distinct[K comparable, T any](records []T, key func(T) K) int64 {
	return int64(len(groups(records, key)))
}

func sum(numbers []int64) (total int64) {
	for _, n := range numbers {
		total += n
	}
	return total
}

func bidAuction(b auction.Bid) int64 { return b.Auction }
func bidBidder(b auction.Bid) int64  { return b.Bidder }
func bidPrice(b auction.Bid) int64   { return b.Price }
func bidTime(b auction.Bid) int64    { return b.Time }
func bidDay(b auction.Bid) string    { return stamp(b)[:10] }
func bidMinute(b auction.Bid) string { return stamp(b)[11:16] }
func stamp(b auction.Bid) string     { return time.UnixMilli(b.Time).UTC().Format(time.RFC3339) }
func asBid(b auction.Bid) bid        { return bid{b.Auction, b.Bidder, b.Price, b.Time, b.Extra} }

func highestFirst(bids []auction.Bid) []auction.Bid {
	return slices.SortedFunc(slices.Values(bids), func(a, b auction.Bid) int { return int(cmp.Or(b.Price-a.Price, a.Time-b.Time)) })
}

func wantQ0(s sample) []bid { return each(s.bids, asBid) }

func wantQ1(s sample) []euroBid {
	return each(s.bids, func(b auction.Bid) euroBid {
		return euroBid{b.Auction, b.Bidder, float64(b.Price) * 908 / 1000, b.Time, b.Extra}
	})
}

func wantQ2(s sample) []auctionPrice {
	chosen := where(s.bids, func(b auction.Bid) bool { return b.Auction%123 == 0 })
	return each(chosen, func(b auction.Bid) auctionPrice { return auctionPrice{b.Auction, b.Price} })
}

func wantQ3(s sample) map[int64]localItem {
	want := map[int64]localItem{}
	for _, a := range s.auctions {
		for _, p := range s.people {
			if a.Seller == p.ID && a.Category == 10 && slices.Contains([]string{"OR", "ID", "CA"}, p.State) {
				want[a.ID] = localItem{p.Name, p.City, p.State, a.ID}
			}
		}
	}
	return want
}

type won = sale[listing, bid]

// wins has the auctions that have a bid in time, in the order of their expiry.
func wins(s sample) (all []won) {
	byAuction := groups(s.bids, bidAuction)
	for _, a := range s.auctions {
		inTime := where(byAuction[a.ID], func(b auction.Bid) bool { return a.Time <= b.Time && b.Time <= a.Expires })
		if len(inTime) > 0 {
			all = append(all, won{listing(a), asBid(highestFirst(inTime)[0])})
		}
	}
	slices.SortFunc(all, func(a, b won) int { return int(cmp.Or(a.Auction.Expires-b.Auction.Expires, a.Auction.ID-b.Auction.ID)) })
	return all
}

func meanPrice(sales []won) ops.Average {
	return ops.Average{Sum: float64(sum(each(sales, func(w won) int64 { return w.Bid.Price }))), Count: int64(len(sales))}
}

func wantQ4(s sample) map[int64]ops.Average {
	return eachGroup(wins(s), func(w won) int64 { return w.Auction.Category }, meanPrice)
}

func wantQ5(s sample) (want []bidCount) {
	times := each(s.bids, bidTime)
	for start := slices.Min(times)/2000*2000 - 8000; start <= slices.Max(times); start += 2000 {
		end := start + tenSeconds
		byAuction := groups(where(s.bids, func(b auction.Bid) bool { return start <= b.Time && b.Time < end }), bidAuction)
		var most int
		for _, bids := range byAuction {
			most = max(most, len(bids))
		}
		for id, bids := range byAuction {
			if len(bids) == most {
				want = append(want, bidCount{id, int64(most), start, end})
			}
		}
	}
	return want
}

func wantQ6(s sample) map[int64]ops.Average {
	return eachGroup(wins(s), func(w won) int64 { return w.Auction.Seller }, func(sales []won) ops.Average {
		return meanPrice(sales[max(0, len(sales)-10):])
	})
}

func wantQ7(s sample) (want []bid) {
	for _, bids := range groups(s.bids, func(b auction.Bid) int64 { return b.Time / tenSeconds }) {
		highest := slices.Max(each(bids, bidPrice))
		want = append(want, each(where(bids, func(b auction.Bid) bool { return b.Price == highest }), asBid)...)
	}
	return want
}

func wantQ8(s sample) (want []newSeller) {
	for _, p := range s.people {
		window := p.Time / tenSeconds
		if slices.ContainsFunc(s.auctions, func(a auction.Auction) bool { return a.Seller == p.ID && a.Time/tenSeconds == window }) {
			want = append(want, newSeller{p.ID, p.Name, window * tenSeconds})
		}
	}
	return want
}

func wantQ9(s sample) map[int64]won {
	return eachGroup(wins(s), func(w won) int64 { return w.Auction.ID }, func(only []won) won { return only[0] })
}

func wantQ10(s sample) []loggedBid {
	return each(s.bids, func(b auction.Bid) loggedBid {
		return loggedBid{b.Auction, b.Bidder, b.Price, b.Time, b.Extra, bidDay(b), bidMinute(b)}
	})
}

func wantQ11(s sample) []bidCount {
	return each(wantHotSession(s), func(b bidderSession) bidCount { return bidCount{b.Bidder, b.Streak.Bids, b.Start, b.End} })
}

func wantQ12(s sample) (want []bidCount) {
	var windows []bidCount
	for i, b := range s.bids {
		start := s.arrivals[i].UnixMilli() / tenSeconds * tenSeconds
		windows = append(windows, bidCount{ID: b.Bidder, Start: start, End: start + tenSeconds})
	}
	for window, bids := range occurrences(windows) {
		window.Bids = int64(bids)
		want = append(want, window)
	}
	return want
}

func wantQ13(s sample) []enrichedBid {
	return each(s.bids, func(b auction.Bid) enrichedBid {
		return enrichedBid{b.Auction, b.Bidder, b.Price, b.Time, fmt.Sprint(b.Auction % 10_000)}
	})
}

func wantQ14(s sample) (want []largeBid) {
	const hours = "nnnnnnnodddddddddddonnnn"
	names := map[byte]string{'n': "night", 'o': "other", 'd': "day"}
	for _, b := range wantQ1(s) {
		if 1e6 < b.Price && b.Price < 50e6 {
			cs := len(where([]byte(b.Extra), func(c byte) bool { return c == 'c' }))
			want = append(want, largeBid{b.Auction, b.Bidder, b.Price, names[hours[b.Time/3_600_000%24]], b.Time, b.Extra, cs})
		}
	}
	return want
}

// countByRank counts the different keys among the bids, and among those of each rank.
func countByRank[K comparable](bids []auction.Bid, key func(auction.Bid) K) counts {
	within := func(from, until int64) int64 {
		return distinct(where(bids, func(b auction.Bid) bool { return from <= b.Price && b.Price < until }), key)
	}
	return counts{Total: distinct(bids, key), Low: within(0, 1e4), Middle: within(1e4, 1e6), High: within(1e6, 1e18)}
}

func trafficOf(bids []auction.Bid) traffic {
	return traffic{Bids: countByRank(bids, ops.Self), Bidders: countByRank(bids, bidBidder), Auctions: countByRank(bids, bidAuction)}
}

func wantQ15(s sample) map[string]traffic { return eachGroup(s.bids, bidDay, trafficOf) }

func wantQ16(s sample) map[channelDay]channelTraffic {
	key := func(b auction.Bid) channelDay { return channelDay{b.Channel, bidDay(b)} }
	return eachGroup(s.bids, key, func(bids []auction.Bid) channelTraffic {
		return channelTraffic{slices.Max(each(bids, bidMinute)), trafficOf(bids)}
	})
}

func wantQ17(s sample) map[auctionDay]prices {
	key := func(b auction.Bid) auctionDay { return auctionDay{b.Auction, bidDay(b)} }
	return eachGroup(s.bids, key, func(bids []auction.Bid) prices {
		all := each(bids, bidPrice)
		return prices{countByRank(bids, ops.Self), slices.Min(all), slices.Max(all), sum(all) / int64(len(all)), sum(all)}
	})
}

func wantQ18(s sample) map[bidderAndAuction]auction.Bid {
	key := func(b auction.Bid) bidderAndAuction { return bidderAndAuction{b.Bidder, b.Auction} }
	return eachGroup(s.bids, key, func(bids []auction.Bid) auction.Bid {
		times := each(bids, bidTime)
		return bids[slices.Index(times, slices.Max(times))]
	})
}

func wantQ19(s sample) map[int64][]auction.Bid {
	return eachGroup(s.bids, bidAuction, func(bids []auction.Bid) []auction.Bid { return highestFirst(bids)[:min(10, len(bids))] })
}

func wantQ20(s sample) (want []bidWithAuction) {
	for _, a := range s.auctions {
		for _, b := range s.bids {
			if b.Auction == a.ID && a.Category == 10 {
				want = append(want, bidWithAuction{b, a})
			}
		}
	}
	return want
}

func wantQ21(s sample) (want []channelBid) {
	known := map[string]string{"Apple": "0", "Google": "1", "Facebook": "2", "Baidu": "3"}
	parameter := regexp.MustCompile(`&channel_id=(\d+)`)
	for _, b := range s.bids {
		if id, ok := known[b.Channel]; ok {
			want = append(want, channelBid{b.Auction, b.Bidder, b.Price, b.Channel, id})
		} else if match := parameter.FindStringSubmatch(b.URL); match != nil {
			want = append(want, channelBid{b.Auction, b.Bidder, b.Price, b.Channel, match[1]})
		}
	}
	return want
}

func wantQ22(s sample) []directoryBid {
	return each(s.bids, func(b auction.Bid) directoryBid {
		return directoryBid{b.Auction, b.Bidder, b.Price, b.Channel, [3]string(strings.Split(b.URL, "/")[3:6])}
	})
}

// wantHotJoin needs no bound in time, since a sample is shorter than a day.
func wantHotJoin(s sample) (want []sale[lot, offer]) {
	for _, a := range s.auctions {
		for _, b := range s.bids {
			if b.Auction == a.ID {
				want = append(want, sale[lot, offer]{
					lot{a.ID, a.Seller, a.Category, a.Time, a.Expires},
					offer{b.Auction, b.Bidder, b.Price, b.Time},
				})
			}
		}
	}
	return want
}

func wantHotSession(s sample) (want []bidderSession) {
	for bidder, bids := range groups(s.bids, bidBidder) {
		times := slices.Sorted(slices.Values(each(bids, bidTime)))
		for len(times) > 0 {
			n := 1
			for n < len(times) && times[n]-times[n-1] < tenSeconds {
				n++
			}
			start, end := times[0], times[n-1]+tenSeconds
			times = times[n:]

			arrived := each(where(bids, func(b auction.Bid) bool { return start <= b.Time && b.Time < end }), bidPrice)
			var raises int64
			for i := 1; i < n; i++ {
				if arrived[i] > arrived[i-1] {
					raises++
				}
			}
			want = append(want, bidderSession{bidder, start, end, streak{int64(n), raises, arrived[n-1]}})
		}
	}
	return want
}

func wantHotDistinct(s sample) map[int64]int64 {
	return eachGroup(s.bids, bidAuction, func(bids []auction.Bid) int64 {
		return distinct(bids, func(b auction.Bid) string { return fmt.Sprintln(b.URL, b.Time, b.Price) })
	})
}

func wantBigValue(s sample) map[trident.All]histogram {
	digits := func(b auction.Bid) int64 { return b.Bidder % 10_000 }
	return map[trident.All]histogram{{}: eachGroup(s.bids, digits, func(bids []auction.Bid) int64 { return int64(len(bids)) })}
}
