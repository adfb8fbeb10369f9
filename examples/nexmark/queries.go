package main

import "github.com/tine/tine/trident"

var queries = map[string]builder{
	"q0":  rows(passThrough),
	"q1":  rows(inEuros),
	"q2":  rows(chosenAuctions),
	"q3":  table(localItems),
	"q4":  table(meanPriceByCategory),
	"q5":  rows(hotItems),
	"q6":  table(meanPriceBySeller),
	"q7":  rows(highestBids),
	"q8":  rows(newSellers),
	"q9":  table(winningBids),
	"q10": rows(bidLog),
	"q11": rows(bidsBySession),
	"q12": rows(bidsByArrival),
	"q13": rows(withSideTable),
	"q14": rows(largeBids),
	"q15": table(dailyReport),
	"q16": table(channelReport),
	"q17": table(auctionReport),
	"q18": table(lastBids),
	"q19": table(topBids),
	"q20": rows(bidsWithAuctions),
	"q21": rows(channelIDs),
	"q22": rows(directories),

	"hot-join":     rows(hotJoin),
	"hot-session":  rows(hotSession),
	"hot-distinct": table(hotDistinct),
	"big-value":    table(bigValue),
}

// builder adds the steps of a query to the input's topology.
type builder interface {
	build(in input, out *output)
}

// rowQuery is a query whose rows are final.
type rowQuery[R any] func(input) trident.Stream[R]

func rows[R any](q rowQuery[R]) builder { return q }

func (q rowQuery[R]) build(in input, out *output) { write(q(in), out) }

// tableQuery is a query whose result keeps changing.
type tableQuery[K comparable, V any] func(input) trident.Table[K, V]

func table[K comparable, V any](q tableQuery[K, V]) builder { return q }

func (q tableQuery[K, V]) build(in input, out *output) { write(trident.Changes(q(in)), out) }
