// Package batch is the vocabulary that the rest of Tine shares: txids and attempts, chunks of records, shards, the
// kinds of error, and the contracts of a [Source] and a [Sink].
//
// A program needs it to mark an error, and to write a connector of its own.
package batch
