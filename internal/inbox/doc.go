// Package inbox stores the events that are appended to a topology, as a log that can be read again.
//
// The leader has one [Writer] for each inbox. Appends that arrive during a write share the next write. The writer
// drops events whose ids it remembers (ids.go, prune.go), and deletes those that have been kept for long enough (sweep.go).
// Batches read the events from a [Log], which a [Follower] fills from the inbox of another topology.
//
// It writes only the inbox's own two tables, whose rows package inboxrow describes.
package inbox
