// Package inbox stores the events that are appended to a topology, until a batch has committed them.
//
// The leader has one [Writer] for each inbox. Appends that arrive during a write share the next write. The writer
// drops events whose ids it remembers, and is also the source from which batches read the events. It writes only
// the inbox's own table, whose rows package inboxrow describes.
package inbox
