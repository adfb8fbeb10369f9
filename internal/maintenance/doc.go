// Package maintenance changes what a topology has stored, other than by its input.
//
// An erasure (erase.go) and a re-drive of dead letters (redrive.go) are each a [Job]. The leader gives a job batches of its
// own, one at a time, in which no source is read and time stands still. The job reads the tables as of the last commit, and
// says which rows to delete and which records to give to which step. The tasks do that, so it commits as any batch does,
// and derived tables follow.
//
// A migration (migrate.go) rewrites whole tables, and so runs during a recovery, before any worker has read them.
package maintenance
