// Package etcd is a [cluster.Registry] in etcd.
//
//	PREFIX/TOPOLOGY/workers/ID   a worker, under its lease
//	PREFIX/TOPOLOGY/assignment   the build that runs, and the owner of each shard
//
// The workers' keys also elect the leader, as in etcd's own election recipe: the oldest key wins, here among the
// workers of the running build. Keys are written only when workers come and go, and correct results do not depend
// on them. So etcd may be down, wiped or restored: the workers continue with the view that they have, and register
// again.
package etcd
