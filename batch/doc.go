// Package batch is the vocabulary that the rest of Tine shares: txids, shards, the kinds of error, and the contracts
// of a [Source] and a [Sink]. A program needs it to test an error's kind, and to write a connector of its own.
//
// # Writing a source
//
// A source only has to resume from a position. [Source.Open] gets the committed position of each partition, and
// returns a [Reader]. Each [Reader.Read] emits the records of one batch as [Block] values, and returns a [Cut] with
// the new positions. connect/connecttest/example_test.go has a whole source in a few lines.
//
//   - Give each partition's records in order, and each once. A retry may be cut at other places.
//   - Leave parsing to a block's Decode, which runs in parallel, in any order, and perhaps after Close. So no later
//     read may reuse a block's bytes. For a record that does not parse, append a placeholder and return [Rejects].
//   - Positions are stored data, so let them say what kind of source wrote them. A partition that is missing for a
//     while keeps its position.
//   - Never wait in Read for new records. Return without More, and call the Wake of [Resume] when there may be some.
//   - Keep input for a while after its cut has committed, since a store can lose its newest commits. If records that
//     are needed have gone, fail with [ErrLostInput].
//
// In a cluster the leader reads a source, unless that has a method Sharing: see [Sharing].
//
// # Writing a sink
//
// A sink gets committed output only, in txid order. To be exactly-once it keeps a mark: the last [Commit] that it
// wrote. [Sink.Open] returns the stored mark. [Writer.Write] checks that the mark is the one expected, adds the
// records and moves the mark, all in one atomic step. Compare both the txid and the ID, which is what stops a writer
// that has been replaced. Output with no records moves the mark too. trident/tridenttest/sink.go is a short, complete
// sink.
//
// A sink that cannot keep a mark is at-least-once, and [Output.ID] lets its receiver drop repeats. To refuse records
// for good, write nothing and return [Refusals]. To gather many batches, be a [Buffer].
//
// # Errors
//
// Give an error a kind with [Errorf], say what to do about it, and leave passwords out. After an [ErrTransient] the
// topology waits, says why, and opens the connector again. [ErrInvalid] is for a wrong setting, and [ErrMismatch] for
// the positions of another kind of source. An error of no kind gets 4 attempts, and then stops the topology.
//
// Package connect/connecttest checks a connector against these contracts.
package batch
