// Package debezium turns the change events of Debezium into the upserts and deletions that feed a table. The guide
// docs/database-view.md goes through an example.
//
// [Decode] reads envelopes of JSON once, for any number of tables, and [Changes] takes the rows of one table from
// them. [TypedChanges] is for envelopes that are decoded already, as from Avro.
//
// # Tables and keys
//
// A table's name is as in the envelope's source.table, perhaps after its schema: orders or public.orders. For MySQL,
// the database stands for the schema. A name alone takes the table of that name from every schema. Make a column that
// may be null a pointer.
//
// The key function must point into the row. One that points anywhere else stops the topology at the first envelope.
//
// # Envelopes
//
//   - The ops c, r and u upsert the row in "after". If "before" has another key, that row is deleted too. It may be
//     null.
//   - The op d deletes a row, which is harmless if there is none.
//   - Envelopes of other tables, the op m, and tombstones (an empty value, null, or a null payload) are skipped.
//   - Malformed JSON, an unknown op, a missing source.table, and a row that is missing, lacks its key or does not fit
//     its type are bad records. After a dead letter, its row stays as it was until it changes again.
//   - __debezium_unavailable_value in a column that your type takes is a bad record too. PostgreSQL has not logged a
//     large value that stayed the same: set REPLICA IDENTITY FULL.
//
// The op t, a truncate, stops the topology even with dead letters, since it does not list the rows that are gone.
// Reset the topology's state and start from a new snapshot, or filter those envelopes out to keep the rows. By
// default Debezium sends no truncates, and the rows then stay without notice. Set skipped.operations=none to get
// them.
//
// # Avro
//
// Decode each value to a [Typed], and leave it zero for a tombstone. If the schema lets source.table be null, as
// MySQL's does, the decoder needs a pointer there: decode to a struct of your own, and copy its fields. A missing key
// or an unavailable value is for your decoder to notice.
//
// # Limits
//
//   - The changes of one key must come from one partition of one source, as they do when Debezium keys its messages
//     by primary key.
//   - A database transaction may be split over batches, so a reader can see a part of it.
//   - Debezium may send events again after a crash. The rows then go back for a moment, and end up right.
//   - Columns arrive as Debezium encodes them. By default a decimal is base64, and many times are numbers.
//   - MongoDB's envelopes, and events flattened by ExtractNewRecordState, are not read. Keep heartbeats and schema
//     changes in their own topics.
package debezium
