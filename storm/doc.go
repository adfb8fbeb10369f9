// Package storm runs a graph of spouts and bolts. A spout makes tuples, a bolt
// takes them, and each runs as one or more tasks. A [Stream] joins two of them,
// and its [Grouping] says which task gets a tuple.
//
// Each task is a goroutine with a bounded queue, and a sender waits while that
// queue is full. So the graph must have no cycle. Tuples from one task to
// another arrive in order. Within a process they are passed as they are; only a
// [Transport] to another process sees bytes.
//
// The package knows nothing of batches. Trident plans run on it with whole
// chunks for tuples.
package storm
