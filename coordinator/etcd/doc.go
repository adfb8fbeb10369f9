// Package etcd is a [cluster.Registry] in etcd.
//
//	PREFIX/TOPOLOGY/workers/ID   a worker, under its lease
//	PREFIX/TOPOLOGY/assignment   the build that runs, and the owner of each shard
//
// The workers' keys are also the election, by the recipe of etcd's own: the oldest key
// wins, here among those of the build that runs. Keys are written only when workers come
// and go, and nothing in them is needed for a right result. So etcd may be down, wiped or
// restored: the workers go on with the view that they have, and list themselves again.
package etcd
