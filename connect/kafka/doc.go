// Package kafka reads and writes Kafka topics, exactly once.
//
// A source reads one topic, several, or those that match a pattern. It keeps its offsets in the
// topology's store and joins no consumer group. A sink writes each batch in a transaction,
// together with its mark. [ChangeSink] is one that writes a table's upserts and tombstones.
//
// Both are set up by a URL, kafka://HOST:PORT/TOPIC, and take franz-go's options for what that cannot
// say. docs/kafka.md has its parameters. Package registry has decoders and encoders for Avro and Protobuf.
package kafka
