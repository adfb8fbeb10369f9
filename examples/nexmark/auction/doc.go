// Package auction makes up the input of the Nexmark benchmark: people join an auction site,
// put items up for sale, and bid for them.
//
// Of every 50 events one is a [Person], three are an [Auction] and 46 are a [Bid]. Times are
// Unix milliseconds, and prices are cents. The field Extra is padding, which brings the average
// line of JSON to about 275 bytes.
package auction
