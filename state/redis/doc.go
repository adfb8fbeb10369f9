// Package redis is a [state.Store] in Redis 7.0 or later: one server, Sentinel or
// Cluster. Any client can read a table, whose rows are one hash.
//
// Redis may lose writes that it has acknowledged, and a client may send one twice.
// Neither does harm: every write compares and sets the head in one script, so the
// ledger only ever goes back to an earlier whole state, and the topology replays
// from there. docs/stores.md has the settings and the layout.
package redis
