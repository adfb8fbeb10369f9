package auction_test

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/examples/nexmark/auction"
)

const sample = 50_000

func generate(g auction.Generator) (people []auction.Person, auctions []auction.Auction, bids []auction.Bid) {
	for n := range int64(sample) {
		e := g.Event(n)
		if e.Person != nil {
			people = append(people, *e.Person)
		}
		if e.Auction != nil {
			auctions = append(auctions, *e.Auction)
		}
		if e.Bid != nil {
			bids = append(bids, *e.Bid)
		}
	}
	return people, auctions, bids
}

func mean[T any](records []T, measure func(T) int) float64 {
	var sum int
	for _, r := range records {
		sum += measure(r)
	}
	return float64(sum) / float64(len(records))
}

func share[T any](records []T, has func(T) bool) float64 {
	return mean(records, func(r T) int {
		if has(r) {
			return 1
		}
		return 0
	})
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > want/20 {
		t.Errorf("%s: got %.3f, want %.3f within 5%%", what, got, want)
	}
}

func TestProportionsAndIDs(t *testing.T) {
	people, auctions, bids := generate(auction.Generator{})
	if len(people) != 1000 || len(auctions) != 3000 || len(bids) != 46_000 {
		t.Fatalf("got %d people, %d auctions and %d bids", len(people), len(auctions), len(bids))
	}
	for i, p := range people {
		if p.ID != int64(1000+i) {
			t.Fatalf("person %d has the id %d", i, p.ID)
		}
	}
	for i, a := range auctions {
		if a.ID != int64(1000+i) {
			t.Fatalf("auction %d has the id %d", i, a.ID)
		}
	}
	near(t, "mean category", mean(auctions, func(a auction.Auction) int { return int(a.Category) }), 12)
	near(t, "bids below 100 dollars", share(bids, func(b auction.Bid) bool { return b.Price < 10_000 }), 1.0/3)
	near(t, "bids from a small channel", share(bids, func(b auction.Bid) bool { return strings.HasPrefix(b.Channel, "channel-") }), 0.5)

	inFlight := mean(bids[len(bids)/2:], func(b auction.Bid) (open int) {
		for _, a := range auctions[b.Auction-1400 : min(b.Auction-800, 3000)] {
			if a.Time <= b.Time && b.Time <= a.Expires {
				open++
			}
		}
		return open
	})
	near(t, "auctions in flight", inFlight, 100)
}

func TestHotKeysMoveOn(t *testing.T) {
	_, auctions, bids := generate(auction.Generator{})
	near(t, "bids for a hot auction", share(bids, func(b auction.Bid) bool { return b.Auction%100 == 0 }), 0.5)
	near(t, "bids of a hot bidder", share(bids, func(b auction.Bid) bool { return b.Bidder%100 == 1 }), 0.75)
	near(t, "auctions of a hot seller", share(auctions, func(a auction.Auction) bool { return a.Seller%100 == 0 }), 0.75)

	// The sample has 30 hot auctions, and 10 hot bidders.
	near(t, "bids for one hot auction", share(bids, func(b auction.Bid) bool { return b.Auction == 2000 }), 0.5/30)
	near(t, "bids of one hot bidder", share(bids, func(b auction.Bid) bool { return b.Bidder == 1501 }), 0.75/10)
}

func TestHotKeysStay(t *testing.T) {
	_, auctions, bids := generate(auction.Generator{HotKey: true})
	near(t, "bids for the first auction", share(bids, func(b auction.Bid) bool { return b.Auction == 1000 }), 0.5)
	near(t, "bids of the second person", share(bids, func(b auction.Bid) bool { return b.Bidder == 1001 }), 0.75)
	near(t, "auctions of the first person", share(auctions, func(a auction.Auction) bool { return a.Seller == 1000 }), 0.75)
	if late := (auction.Generator{}).Event(1e12).Person.Time; auctions[0].Expires < late {
		t.Errorf("the hot auction expires at %s", time.UnixMilli(auctions[0].Expires))
	}
}

func TestSizes(t *testing.T) {
	people, auctions, bids := generate(auction.Generator{})
	near(t, "bytes of a person", mean(people, func(p auction.Person) int {
		return 2*8 + len(p.Name+p.Email+p.CreditCard+p.City+p.State+p.Extra)
	}), 200)
	near(t, "bytes of an auction", mean(auctions, func(a auction.Auction) int { return 7*8 + len(a.Item+a.Description+a.Extra) }), 500)
	near(t, "bytes of a bid", mean(bids, func(b auction.Bid) int { return 4*8 + len(b.Extra) }), 100)

	var size int
	for n := range int64(sample) {
		line, err := json.Marshal(auction.Generator{}.Event(n))
		if err != nil {
			t.Fatal(err)
		}
		size += len(line)
	}
	near(t, "bytes of JSON", float64(size)/sample, 275)
}

func TestTimeFollowsTheRate(t *testing.T) {
	start := time.Date(2020, time.March, 1, 12, 0, 0, 0, time.UTC)
	if got := (auction.Generator{Start: start}).Event(25_000).Person.Time - start.UnixMilli(); got != 2500 {
		t.Errorf("at the default rate: got %d ms, want 2500", got)
	}
	if got := (auction.Generator{Start: start, Rate: 20}).Event(50).Person.Time - start.UnixMilli(); got != 2500 {
		t.Errorf("at 20 a second: got %d ms, want 2500", got)
	}
}

func TestEventDependsOnlyOnSeedAndNumber(t *testing.T) {
	g := auction.Generator{Seed: 7}
	first := g.Event(12_345)
	g.Event(99)
	if again := g.Event(12_345); !reflect.DeepEqual(first, again) {
		t.Errorf("got %+v, and then %+v", first.Bid, again.Bid)
	}
	if other := (auction.Generator{Seed: 8}).Event(12_345); reflect.DeepEqual(first, other) {
		t.Errorf("two seeds give %+v", first.Bid)
	}
}
