// Package debezium turns the change events of Debezium into the upserts and deletions that feed a table.
//
// [Decode] reads envelopes of JSON once, for any number of tables, and [Changes] takes the rows of one table from
// them. [TypedChanges] is for envelopes that are decoded already, as from Avro. docs/debezium.md has the rules.
package debezium
