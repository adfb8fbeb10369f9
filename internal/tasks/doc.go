// Package tasks is the runtime under Trident plans and Storm topologies: a graph of
// components, each of which runs as some tasks on the workers of a cluster.
//
// Each task is a goroutine with a bounded queue, and a sender waits while that
// queue is full. So the graph must have no cycle. Messages from one task to
// another arrive in order. Within a process they are passed as they are; only a
// [Transport] to another process sees bytes.
//
// The package knows nothing of batches or of acks.
package tasks
