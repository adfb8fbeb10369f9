// Package cluster says which workers are alive, which of them leads, and which owns each shard.
//
// A [Registry] lists the members that are alive, and its [View] says who should lead. The leader's [Roster]
// has each of them vetted, and from those that are fit it makes a [Layout], which says who owns each shard.
// A follower's [Successor] evicts a leader whose process has died, so that the next need not wait for its lease.
//
// Nothing here writes to the store, and no result depends on it being right: the store says who may write.
package cluster
