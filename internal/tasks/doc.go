// Package tasks is the runtime of package storm. It runs a [Topology]: components, each of which is some
// tasks on the workers of a cluster. A bolt is a component that passes tuples, and a stage of a
// Trident plan is one that passes typed chunks.
//
// Each task is a goroutine with a bounded queue, and a sender waits while that
// queue is full. So the graph must have no cycle. Messages from one task to
// another arrive in order. Within a process they are passed as they are; only a
// [Transport] to another process sees bytes.
//
// The package knows nothing of txids or of acks.
package tasks
