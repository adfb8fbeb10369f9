// Package cluster is the members of a cluster, and the calls between them.
//
// A [Registry] lists the members that are alive, and its [View] says who should lead. The leader's [Roster]
// has each of them vetted, and from those that are fit it makes a [Layout], which says who owns each shard.
//
// The calls are the gRPC services of package clusterpb. [Peers] makes them, and a [Server] takes them, over
// a [Network]. Other packages implement all those services but Vetting.
//
// Nothing here writes to the store, and no result depends on it being right: the store says who may write.
package cluster
