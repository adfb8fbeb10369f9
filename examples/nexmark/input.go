package main

import (
	"context"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/format"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// lag is how far events may be out of order.
const lag = 4 * time.Second

// input is what a query starts from.
type input struct {
	topology *trident.Topology
	lines    batch.Source[string]
}

// event is an auction.Event with a query's own types for its members, so that it decodes only the fields that it needs.
type event[P, A, B any] struct {
	Person  *P `json:"person,omitempty"`
	Auction *A `json:"auction,omitempty"`
	Bid     *B `json:"bid,omitempty"`
}

// unused is a member of which a query needs nothing.
type unused struct{}

// offer is the numbers of a bid.
type offer struct {
	Auction int64 `json:"auction"`
	Bidder  int64 `json:"bidder"`
	Price   int64 `json:"price"`
	Time    int64 `json:"time"`
}

func (o offer) auction() int64 { return o.Auction }
func (o offer) bidder() int64  { return o.Bidder }
func (o offer) time() int64    { return o.Time }

// bid is a bid without its channel and URL.
type bid struct {
	Auction int64  `json:"auction"`
	Bidder  int64  `json:"bidder"`
	Price   int64  `json:"price"`
	Time    int64  `json:"time"`
	Extra   string `json:"extra"`
}

// lot is the numbers of an auction that the queries use.
type lot struct {
	ID       int64 `json:"id"`
	Seller   int64 `json:"seller"`
	Category int64 `json:"category"`
	Time     int64 `json:"time"`
	Expires  int64 `json:"expires"`
}

// read decodes the input, and counts it in the table "events". A query calls it once.
func read[P, A, B any](in input) trident.Stream[event[P, A, B]] {
	events := trident.From(in.topology, "lines", format.JSON[event[P, A, B]](in.lines))
	trident.PersistentAggregate(trident.GroupAll(events), "events", ops.Count[event[P, A, B]]())
	return events
}

// readBids is read for a query that needs only bids.
func readBids[B any](in input) trident.Stream[B] { return bidsOf(read[unused, unused, B](in)) }

func peopleOf[P, A, B any](events trident.Stream[event[P, A, B]]) trident.Stream[P] {
	return members(events, func(e event[P, A, B]) *P { return e.Person }).Named("people")
}

func auctionsOf[P, A, B any](events trident.Stream[event[P, A, B]]) trident.Stream[A] {
	return members(events, func(e event[P, A, B]) *A { return e.Auction }).Named("auctions")
}

func bidsOf[P, A, B any](events trident.Stream[event[P, A, B]]) trident.Stream[B] {
	return members(events, func(e event[P, A, B]) *B { return e.Bid }).Named("bids")
}

func members[E, M any](events trident.Stream[E], member func(E) *M) trident.Stream[M] {
	return trident.Each(events, func(_ context.Context, e E, emit func(M)) error {
		if m := member(e); m != nil {
			emit(*m)
		}
		return nil
	})
}

// eventTime is the clock of records that have a time in Unix milliseconds.
func eventTime[T any](millis func(T) int64) trident.Clock[T] {
	return trident.EventTime(func(record T) time.Time { return time.UnixMilli(millis(record)) }).Lag(lag)
}

func utc(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

func dayOf(millis int64) string { return utc(millis).Format(time.DateOnly) }

func minuteOf(millis int64) string { return utc(millis).Format("15:04") }
