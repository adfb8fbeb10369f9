// Package worker runs one worker's tasks, and holds its shards.
//
// For each epoch the leader has every worker join, itself included. That begins a [Session]: a cache of the
// worker's shards, and its tasks of the topology,
//
//	orders -> the readers of the sources -> the stages -> reports
//
// Orders come from the leader, and reports go to it. After each commit and each fold it sends an [Update],
// which moves the cache on. A follower is told to join, and gets its updates, in [Worker.Follow].
//
// A worker reads the store and never writes to it. It decides nothing: a failure is only reported.
package worker
