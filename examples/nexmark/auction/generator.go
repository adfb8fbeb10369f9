package auction

import (
	"cmp"
	"fmt"
	"strconv"
	"time"
)

// Events come in rounds: one person, then the auctions, then the bids.
const (
	eventsPerRound   = 50
	auctionsPerRound = 3
)

const (
	firstID       = 1000 // Of people and of auctions.
	firstCategory = 10
	categories    = 5
	smallChannels = 10_000

	// A bid or an auction that is not hot picks among the newest auctions and people, and a few that are still to come.
	auctionsInFlight = 100
	activePeople     = 1000
	idsAhead         = 10

	// hotSpan is after how many new auctions, or people, another one becomes hot.
	hotSpan = 100

	// The average bytes of payload, with 8 for a number. As in Nexmark, a bid's channel and URL come on top.
	personSize  = 200
	auctionSize = 500
	bidSize     = 100

	defaultRate = 10_000
	century     = 100 * 365 * 24 * time.Hour
)

var (
	defaultStart = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

	firstNames  = []string{"Ada", "Boris", "Chen", "Dalia", "Emeka", "Freya", "Goran", "Hana", "Ines", "Jamal", "Kirsten"}
	lastNames   = []string{"Alvarez", "Brandt", "Costa", "Dubois", "Eriksen", "Fujita", "Gupta", "Haddad", "Ivanov"}
	cities      = []string{"Tucson", "Mesa", "Fresno", "San Diego", "Nampa", "Salem", "Eugene", "Tacoma", "Spokane", "Laramie"}
	states      = []string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	bigChannels = []string{"Apple", "Google", "Facebook", "Baidu"}
)

// Generator makes events. The zero value is ready for use.
//
// Half of the bids are for the hot auction, three in four come from the hot bidder, and three
// auctions in four are the hot seller's. Another auction becomes hot after every 100 auctions,
// and another bidder and seller after every 100 people.
type Generator struct {
	// Seed picks one of many streams with the same statistics.
	Seed uint64
	// Rate is the events in a second of event time. The default is 10,000.
	Rate int
	// Start is the time of event 0. The default is the start of 2025, in UTC.
	Start time.Time
	// HotKey keeps the first hot auction, bidder and seller hot for ever. That auction lasts for a century.
	// It is of category 10 and the seller lives in Oregon, so that both pass the filters of the benchmark's joins.
	HotKey bool
}

// Event returns the event with a number from 0 on. It depends on nothing else, so events can be made in any order.
func (g Generator) Event(n int64) Event {
	r := newRandom(g.Seed, n)
	switch place := n % eventsPerRound; {
	case place == 0:
		return Event{Person: g.person(r, n)}
	case place <= auctionsPerRound:
		return Event{Auction: g.auction(r, n)}
	default:
		return Event{Bid: g.bid(r, n)}
	}
}

func (g Generator) person(r *random, n int64) *Person {
	p := &Person{
		ID:         newestPerson(n),
		Name:       r.oneOf(firstNames) + " " + r.oneOf(lastNames),
		Email:      r.word(7) + "@" + r.word(5) + ".example",
		CreditCard: fmt.Sprintf("%04d %04d %04d %04d", r.between(0, 9999), r.between(0, 9999), r.between(0, 9999), r.between(0, 9999)),
		City:       r.oneOf(cities),
		State:      r.oneOf(states),
		Time:       g.timeOf(n),
	}
	if g.HotKey && p.ID == firstID {
		p.State = "OR"
	}
	p.Extra = r.padding(personSize - 2*8 - len(p.Name) - len(p.Email) - len(p.CreditCard) - len(p.City) - len(p.State))
	return p
}

func (g Generator) auction(r *random, n int64) *Auction {
	a := &Auction{
		ID:          newestAuction(n),
		Item:        r.word(20),
		Description: r.word(100),
		InitialBid:  r.price(),
		Time:        g.timeOf(n),
		Seller:      recent(r, newestPerson(n), activePeople),
		Category:    firstCategory + r.between(0, categories-1),
	}
	a.Reserve = a.InitialBid + r.price()
	if r.chance(75) {
		a.Seller = g.hot(newestPerson(n))
	}

	// On average an auction lasts until as many have begun as are to be in flight.
	meanLength := g.timeOf(n+auctionsInFlight*eventsPerRound/auctionsPerRound) - a.Time
	a.Expires = a.Time + r.between(1, max(1, 2*meanLength))
	if g.HotKey && a.ID == firstID {
		a.Expires = a.Time + century.Milliseconds()
		a.Category = firstCategory
	}
	a.Extra = r.padding(auctionSize - 7*8 - len(a.Item) - len(a.Description))
	return a
}

func (g Generator) bid(r *random, n int64) *Bid {
	b := &Bid{
		Auction: recent(r, newestAuction(n), auctionsInFlight),
		Bidder:  recent(r, newestPerson(n), activePeople),
		Price:   r.price(),
		Time:    g.timeOf(n),
		Extra:   r.padding(bidSize - 4*8),
	}
	if r.chance(50) {
		b.Auction = g.hot(newestAuction(n))
	}
	if r.chance(75) {
		b.Bidder = g.hot(newestPerson(n)) + 1 // Not the hot seller.
	}
	if r.chance(50) {
		b.Channel, b.URL = g.bigChannel(r.between(0, int64(len(bigChannels))-1))
	} else {
		b.Channel, b.URL = g.smallChannel(r.between(0, smallChannels-1))
	}
	return b
}

func (g Generator) bigChannel(i int64) (name, url string) {
	return bigChannels[i], g.page(smallChannels + i)
}

// smallChannel has an id in its URL, but for one channel in ten.
func (g Generator) smallChannel(i int64) (name, url string) {
	id := strconv.FormatInt(i, 10)
	if i%10 == 0 {
		return "channel-" + id, g.page(i)
	}
	return "channel-" + id, g.page(i) + "&channel_id=" + id
}

// page is always the same for a channel, and three directories deep.
func (g Generator) page(channel int64) string {
	r := newRandom(g.Seed, -1-channel) // No event has a number below 0.
	return "https://www.example.com/" + r.word(5) + "/" + r.word(5) + "/" + r.word(5) + "/item.htm?query=1"
}

func (g Generator) timeOf(n int64) int64 {
	start := g.Start
	if start.IsZero() {
		start = defaultStart
	}
	return start.UnixMilli() + n*1000/int64(cmp.Or(g.Rate, defaultRate))
}

// hot returns the id that is hot while another is the newest.
func (g Generator) hot(newest int64) int64 {
	if g.HotKey {
		return firstID
	}
	return newest - (newest-firstID)%hotSpan
}

// recent returns one of the last so many ids, or of the next few.
func recent(r *random, newest, many int64) int64 {
	return r.between(max(firstID, newest-many+1), newest+idsAhead)
}

func newestPerson(n int64) int64 { return firstID + n/eventsPerRound }

func newestAuction(n int64) int64 {
	return firstID + n/eventsPerRound*auctionsPerRound + min(n%eventsPerRound, auctionsPerRound) - 1
}
