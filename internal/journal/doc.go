// Package journal is the leader's side of a store, for one epoch.
//
// A commit appends one entry ([Journal.Commit]). Once the caches show it, it is published ([Journal.Publish]), and
// from then on sinks can get its output ([Journal.Output], [Journal.Mark]) and a fold can merge it into the
// tables. An entry is trimmed when it is both folded and delivered.
//
// If the store has groups of shards, that journal is the root's, and each worker writes its own [Groups].
//
// The journal decides nothing and calls nobody: package coordinator says when each of these happens.
// alter.go has the changes that the tine command makes to a topology that is not running.
package journal
