// Package reads answers look-ups, pages, scans, queries and watches from committed state.
//
// Reads belong to no epoch. Each runs on its caller's time, against the newest [View], and starts again
// if a fold or a recovery gets in its way. A look-up or a query is pinned to the last published txid
// (pin in read.go), and reads every table as of that txid, wherever its keys' shards are.
//
// It reads the caches, the journal and the store, here and on other workers. It never writes, and no batch waits for it.
package reads
