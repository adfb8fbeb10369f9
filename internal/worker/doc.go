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
// If the store has groups, a worker keeps the rows that its tasks make, and stores and folds them at the
// leader's orders (groups.go). Otherwise it only reads the store. It decides nothing: a failure is only reported.
package worker
