// Package storm is Storm's record-at-a-time model: at-least-once, with a latency of
// well under a millisecond. For exactly-once state, use package trident.
//
// A [Spout] makes tuples, and a [Bolt] takes them and may make more. Each runs as some
// tasks, and a grouping of a [Stream] says which task gets a tuple. A bolt's inputs exist
// before it does, so the graph has no cycle.
//
// A spout's message is the root of a tree: the tuples that are anchored to it, to those,
// and so on. The spout hears Ack once every one of them has been acked, and Fail if one
// fails or the tree takes too long. A tree of any size costs one word: see acker.go.
//
// Run a [Topology] with app.Main, or trident.Start of trident.Storm. The stages of a
// Trident plan are components on the same runtime, so both run alone or in a cluster, with the same commands.
package storm
