// Package cache holds one worker's shards of the tables in memory.
//
// A batch writes its new values here under its txid before they are committed, so that the next batch
// can build on them. A query pins the last committed txid (pin.go), and the cache keeps each key's value
// as of that txid until the pin is released. What the cache lacks is read from the store.
//
// It only reads the store. Values get there through the journal.
package cache
